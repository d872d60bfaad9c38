package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// isTerminal reports whether one of the app's streams is a terminal.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// yesFlag adds --yes to a command that calls [app.confirm].
func yesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "go ahead without asking")
}

// confirm returns nil if yes is set or the user agrees to the question, such
// as "Delete 3 claims?". With no terminal to ask on, it refuses.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !isTerminal(a.stdin) {
		return usageErrorf("cannot ask %q without a terminal, so nothing was changed; pass --yes to go ahead", question)
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case got := <-answer:
		if got == "y" || got == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(a.stderr)
	}
	return errors.New("cancelled; nothing was changed")
}

// oneLine makes text from the API safe for a table cell or a terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// progress is a line on a terminal that says what is being waited for.
type progress struct {
	text atomic.Pointer[string]
	stop func() // erases the line
}

// startProgress shows nothing if stderr is not a terminal, or the wait is short.
func (a *app) startProgress() *progress {
	p := &progress{stop: func() {}}
	if !isTerminal(a.stderr) {
		return p
	}
	// With wrapping off, a line wider than the window can still be redrawn.
	const erase, noWrap, wrap = "\r\x1b[K", "\x1b[?7l", "\x1b[?7h"
	started, stop, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	p.stop = func() { close(stop); <-stopped }
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				fmt.Fprint(a.stderr, erase)
				return
			case <-time.After(200 * time.Millisecond):
				if text := p.text.Load(); text != nil {
					fmt.Fprintf(a.stderr, "%s%s%s (%s)%s", erase, noWrap, *text, time.Since(started).Truncate(time.Second), wrap)
				}
			}
		}
	}()
	return p
}

func (p *progress) show(text string) { p.text.Store(&text) }
