//go:build e2e

// Package daemon runs a lab's HTTP server for the length of a test. Unlike
// package lab it imports no Kubernetes, so a plugin's tests can use it.
package daemon

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

// Installed returns the directory that test/lab/install.sh filled for the lab.
func Installed(t testing.TB, lab string) string {
	t.Helper()
	dir := filepath.Join(cmp.Or(os.Getenv("CHANDLER_LAB_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache", "chandler", "lab")), lab)
	if _, err := os.Stat(filepath.Join(dir, ".installed")); err != nil {
		t.Fatalf("%v; run test/lab/install.sh %s", err, lab)
	}
	return dir
}

// FreePort returns a port on 127.0.0.1 that nothing listens on.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Daemon is a running program.
type Daemon struct {
	t      testing.TB
	exited chan struct{}
}

// Start runs the command with only the given variables. The end of the test
// kills it, and shows the end of its output if the test failed.
func Start(t testing.TB, env []string, command ...string) *Daemon {
	t.Helper()
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = dir, log, log, append(env, "HOME="+dir, "PATH=/usr/bin:/bin")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no clean-up
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	d := &Daemon{t: t, exited: make(chan struct{})}
	go func() {
		defer close(d.exited)
		_ = cmd.Wait() // Await reports an early exit
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited
		<-d.exited
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%v ended with:\n%s", command, text[max(0, len(text)-3000):])
		}
	})
	return d
}

// Await repeats try until it succeeds. It fails the test if the program exits, or after minutes.
func (d *Daemon) Await(try func() error) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 4*time.Minute)
	defer cancel()
	var last error
	err := sdk.Wait(ctx, sdk.Backoff{Max: 500 * time.Millisecond}, func(context.Context) (bool, error) {
		select {
		case <-d.exited:
			return false, os.ErrProcessDone
		default:
			last = try()
			return last == nil, nil
		}
	})
	if err != nil {
		d.t.Fatalf("the server did not become ready: %v; the last answer was: %v", err, last)
	}
}
