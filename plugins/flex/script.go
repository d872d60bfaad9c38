package flex

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/chandler-storage/chandler/sdk"
)

const (
	// optionsVariable holds the options for the calls that have no JSON argument.
	optionsVariable = "CHANDLER_OPTIONS"
	// mostOutput is how much of each stream is kept, and longestQuote how much an error shows.
	mostOutput, longestQuote = 1 << 20, 300
	// pipePatience is how long a daemon that the script left behind may keep its output open.
	pipePatience = time.Second
)

var (
	errFailure      = errors.New("failed")
	errNotSupported = errors.New("is not supported")
)

// script runs the executable.
type script struct {
	path    string
	options options
	timeout time.Duration
	log     hclog.Logger
}

func newScript(setup sdk.Setup[Settings]) *script {
	s := setup.Settings
	return &script{path: s.Path, timeout: s.Timeout, log: setup.Log, options: options(s.Options).with(options{optionInstallation: setup.Installation})}
}

func (s *script) name() string { return filepath.Base(s.path) }

func (s *script) run(ctx context.Context, call string, args ...string) (reply, error) {
	return s.runWith(ctx, s.options, call, args...)
}

// runWith passes each argument as it is. No shell sees them.
func (s *script) runWith(ctx context.Context, opts options, call string, args ...string) (reply, error) {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var stdout, stderr capped
	cmd := exec.CommandContext(limited, s.path, append([]string{call}, args...)...)
	cmd.Env = append(os.Environ(), optionsVariable+"="+opts.String())
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = &stdout, &stderr, pipePatience, ownGroup()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	runtime.LockOSThread() // the signal for a parent's death follows the thread
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return reply{}, sdk.Errorf(sdk.Unavailable, "cannot run %s: %w%s", s.path, err, s.startHint(err))
	}
	ended := cmd.Wait()
	if len(stderr.kept) > 0 {
		s.log.Debug("the executable wrote to stderr", "call", call, "text", string(stderr.kept))
	}
	title := s.name() + " " + call
	switch {
	case errors.Is(ended, exec.ErrWaitDelay) || ended == nil:
		ended = nil
	case ctx.Err() != nil:
		return reply{}, fmt.Errorf("%s was killed before it had answered: %w", title, ctx.Err())
	case limited.Err() != nil:
		return reply{}, fmt.Errorf("%s did not finish within %s and was killed; find out what it waits for, or raise the backend's timeout%s", title, s.timeout, stderr.quote("stderr"))
	}

	answer, err := parseReply(stdout.kept)
	switch status := plain(answer.Status); {
	case err != nil:
		return reply{}, fmt.Errorf("%s (%s) %w%s%s", title, cmd.ProcessState, err, stdout.quote("stdout"), stderr.quote("stderr"))
	case status == "notsupported":
		return reply{}, sdk.Errorf(sdk.Invalid, "%s %w by the executable; add that call to it", title, errNotSupported)
	case status == "failure" || status == "failed":
		return reply{}, sdk.Errorf(answer.kind(), "%s %w: %.1000s", title, errFailure, cmp.Or(answer.Message, "it gave no message"+stderr.quote("stderr")))
	case status != "success":
		return reply{}, fmt.Errorf(`%s printed the status %.40q; print "Success", "Failure" or "Not supported"`, title, answer.Status)
	case ended != nil:
		return reply{}, fmt.Errorf("%s printed Success but ended with %w%s", title, ended, stderr.quote("stderr"))
	}
	return answer, nil
}

func parseReply(output []byte) (answer reply, _ error) {
	output, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), output)
	if err == nil {
		err = json.Unmarshal(output, &answer)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return answer, fmt.Errorf("printed a JSON %s for %q, which takes a %s", wrong.Value, wrong.Field, wrong.Type.Kind())
	} else if err != nil {
		return answer, errors.New(`did not print one JSON object, such as {"status": "Success"}; send all else to stderr`)
	}
	return answer, nil
}

// startHint explains the kernel's errors, which blame the file for its first line.
func (s *script) startHint(err error) string {
	text, unreadable := os.ReadFile(s.path)
	first, _, _ := bytes.Cut(text, []byte("\n"))
	switch {
	case unreadable != nil:
		return ""
	case errors.Is(err, fs.ErrPermission):
		return "; run chmod +x on it"
	case bytes.HasSuffix(first, []byte("\r")):
		return "; it has Windows line endings, so save it with Unix ones"
	case errors.Is(err, syscall.ENOEXEC):
		return "; a script must start with a line such as #!/bin/sh, with no byte order mark before it"
	case bytes.HasPrefix(first, []byte("#!")):
		return fmt.Sprintf("; is the interpreter in %.80q installed?", first)
	}
	return ""
}

// capped keeps the start of a stream, and lets the rest go by.
type capped struct{ kept []byte }

func (c *capped) Write(p []byte) (int, error) {
	c.kept = append(c.kept, p[:min(len(p), mostOutput-len(c.kept))]...)
	return len(p), nil
}

// quote returns the end of what was kept, as the end of a sentence.
func (c *capped) quote(stream string) string {
	text := strings.TrimSpace(string(c.kept))
	if text == "" {
		return ""
	}
	return fmt.Sprintf(" (%s: %q)", stream, text[max(0, len(text)-longestQuote):])
}
