// Package cli is the chandler command. Each command lives in a file of its own
// and adds itself with [register].
//
// Results go to stdout and everything else to stderr. The exit status is 0 on
// success, 1 on failure and 2 on misuse.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// app is what a command knows of the process that runs it.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
}

var commands []func(*app) *cobra.Command

// register adds a top-level command. Call it from init.
func register(build func(*app) *cobra.Command) { commands = append(commands, build) }

// Main runs the process's command line and returns its exit status. The first
// SIGINT or SIGTERM cancels the command's context; a second ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return a.run(ctx, os.Args[1:])
}

func (a *app) run(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use:           "chandler",
		Short:         "Turn claims for storage into volumes, and take them back safely",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// cobra's own flag prints another line, unless given a template, and those make the program much larger.
	showVersion := root.Flags().BoolP("version", "v", false, "version for chandler")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*showVersion {
			return cmd.Help()
		}
		_, err := fmt.Fprintln(a.stdout, "chandler", version())
		return err
	}
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	for _, build := range commands {
		root.AddCommand(build(a))
	}
	root.InitDefaultCompletionCmd()
	started := false
	onStart(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	}
	fmt.Fprintf(a.stderr, "chandler: %s\n", strings.TrimSpace(err.Error()))
	if errors.Is(err, syscall.ECONNREFUSED) && cmd.Flags().Lookup("kubeconfig") != nil {
		fmt.Fprintln(a.stderr, "Is the server running? 'chandler serve' starts a local one, and --kubeconfig names another.")
	}
	// Whatever cobra refuses before a command starts is about flags or arguments.
	if !started || errors.As(err, new(usageError)) {
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", cmd.CommandPath())
		return 2
	}
	return 1
}

// onStart has every command under cmd call notify as it starts. It also makes
// a group refuse an unknown subcommand, where cobra prints help and succeeds.
func onStart(cmd *cobra.Command, notify func()) {
	switch run := cmd.RunE; {
	case run != nil:
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			notify()
			return run(cmd, args)
		}
	case cmd.Run == nil && cmd.HasParent():
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		onStart(sub, notify)
	}
}

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

// usageError is a mistake on the command line: exit status 2.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}
