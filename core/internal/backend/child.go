package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/chandler-storage/chandler/core/internal/backend/procgroup"
	"github.com/chandler-storage/chandler/internal/protocol"
)

// maxTempDirLength leaves room, in the 103 bytes of a socket's path on macOS,
// for our directory, go-plugin's, and the socket's name.
const maxTempDirLength = 103 - 22 - 21 - 17

// child is a plugin's operating-system process, and go-plugin's runner for it.
// Ours, unlike the stock one, lets go-plugin see only the handshake, so that no
// other line can fail the launch or crash its log parser, and sees the process
// end even while a child of it holds its output open.
type child struct {
	cmd    *exec.Cmd
	group  *procgroup.Group
	output *output

	handshake     *io.PipeReader
	sendHandshake *io.PipeWriter
	// These three are final once the handshake pipe has been written to or closed.
	shookHands, offersTLS bool
	refusal               error

	exited chan struct{}
}

func newChild(path string, env []string, out *output) (*child, error) {
	temp := os.TempDir()
	if len(temp) > maxTempDirLength || !filepath.IsAbs(temp) {
		temp = "/tmp"
	}
	group, err := procgroup.New(temp)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(path), group: group, output: out, exited: make(chan struct{})}
	c.cmd.Env = slices.Concat(env, []string{
		protocol.EnvLifeline + "=" + strconv.Itoa(procgroup.LifelineFD),
		protocol.EnvLogLevel + "=" + out.log.GetLevel().String(),
	})
	c.handshake, c.sendHandshake = io.Pipe()
	return c, nil
}

func (c *child) runner(_ hclog.Logger, spec *exec.Cmd, _ string) (runner.Runner, error) {
	c.cmd.Env = append(c.cmd.Env, spec.Env...)
	return c, nil
}

func (c *child) Start(context.Context) error {
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdout.Close())
	}
	defer stderrEnd.Close()
	c.cmd.Stdout, c.cmd.Stderr = stdoutEnd, stderrEnd
	if err := c.group.Start(c.cmd); err != nil {
		return errors.Join(err, stdout.Close(), stderr.Close())
	}

	var readers sync.WaitGroup
	readers.Go(func() { c.output.stream(c.takeHandshake).drain(stdout) })
	readers.Go(func() { c.output.stream(nil).drain(stderr) })
	go func() {
		_ = c.cmd.Wait()
		c.group.Kill()
		// A process that has left the group may still hold the pipes.
		deadline := time.Now().Add(time.Second)
		_ = stdout.SetReadDeadline(deadline)
		_ = stderr.SetReadDeadline(deadline)
		readers.Wait()
		c.output.reportDropped()
		_ = c.sendHandshake.Close()
		close(c.exited)
	}()
	return nil
}

// The handshake may follow other text that lacked a newline.
var handshakeLine = regexp.MustCompile(`1\|(\d{1,6})\|(unix|tcp)\|[^|]+(?:\|[a-z]*(\|[^|]+)?.*)?$`)

func (c *child) takeHandshake(line []byte) (taken bool) {
	if c.shookHands {
		return false
	}
	match := handshakeLine.FindSubmatch(line)
	if match == nil {
		return false
	}
	c.shookHands, c.offersTLS = true, len(match[3]) > 0
	const mismatch = "it speaks protocol version %d and this chandler speaks version %d; upgrade %s"
	switch version, _ := strconv.Atoi(string(match[1])); {
	case version > protocol.Version:
		c.refusal = fmt.Errorf(mismatch, version, protocol.Version, "chandler")
	case version < protocol.Version:
		c.refusal = fmt.Errorf(mismatch, version, protocol.Version, "the plugin")
	case string(match[2]) != "unix":
		c.refusal = errors.New("it listens on TCP; a plugin must listen on a Unix socket in PLUGIN_UNIX_SOCKET_DIR")
	default:
		_, _ = fmt.Fprintf(c.sendHandshake, "%s\n", match[0])
	}
	_ = c.sendHandshake.Close()
	return true
}

// explain replaces go-plugin's account of a failed start where we know better.
func (c *child) explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("it printed no handshake in time (%w); is it a chandler plugin?", ctx.Err())
	case c.cmd.Process == nil || !c.kill():
		return err
	case c.refusal != nil:
		return c.refusal
	case !c.shookHands:
		return fmt.Errorf("it ended (%s) before its handshake", c.cmd.ProcessState)
	}
	return err
}

// kill reports whether the process is seen to end. One stuck in the kernel may not be.
func (c *child) kill() bool {
	c.group.Kill()
	if c.cmd.Process == nil {
		return true
	}
	_ = c.cmd.Process.Kill() // in case it has left the group
	select {
	case <-c.exited:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

func (c *child) Kill(context.Context) error {
	c.group.Kill()
	return nil
}

func (c *child) Wait(context.Context) error {
	<-c.exited
	return nil
}

func (c *child) Stdout() io.ReadCloser           { return c.handshake }
func (c *child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (c *child) Name() string                    { return c.cmd.Path }
func (c *child) ID() string                      { return c.group.Dir }
func (c *child) Diagnose(context.Context) string { return "" }

func (c *child) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
