// Package procgroup runs processes that cannot outlive this one, even after kill -9.
//
// Each [Group] is a process group led by a guard: this same executable, started
// again and caught by init before the program proper begins. The guard waits on
// a pipe that only we hold open, and when it closes removes the group's
// directory and kills the group. Pdeathsig would do less: it is Linux's alone,
// fires when a thread ends, and spares children and files.
package procgroup

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/chandler-storage/chandler/internal/protocol"
)

const guardName = "chandler-guard"

// LifelineFD is the descriptor, in a member, that reaches EOF when this process ends.
const LifelineFD = 3

func init() {
	if len(os.Args) == 2 && os.Args[0] == guardName && strings.HasPrefix(filepath.Base(os.Args[1]), protocol.SocketDirPrefix) {
		// A service manager signals every process at once, but the guard must go last.
		signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, os.Stdin)
		remove(os.Args[1])
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
		os.Exit(1)
	}
}

// remove tries again because a member may just be making a file.
func remove(dir string) {
	for range 3 {
		if os.RemoveAll(dir) == nil {
			return
		}
	}
}

// Group is a process group and a private directory.
type Group struct {
	// Dir is readable by this user alone, and goes with the group.
	Dir string

	guard             *exec.Cmd
	lifeline, holding *os.File

	mu     sync.Mutex
	killed bool
}

// New starts a group whose directory is in parent.
func New(parent string) (*Group, error) {
	self := "/proc/self/exe" // still runs after an upgrade has replaced the file
	if _, err := os.Stat(self); err != nil {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	lifeline, holding, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	g := &Group{Dir: filepath.Join(parent, protocol.SocketDirPrefix+rand.Text()[:12]), lifeline: lifeline, holding: holding}
	g.guard = &exec.Cmd{
		Path: self, Args: []string{guardName, g.Dir}, Env: []string{"GOMAXPROCS=1"},
		Stdin: lifeline, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	// The guard comes first, so that the directory never exists without one.
	if err := g.guard.Start(); err != nil {
		g.closePipe()
		return nil, fmt.Errorf("starting the guard process: %w", err)
	}
	if err := os.Mkdir(g.Dir, 0o700); err != nil {
		g.Kill()
		return nil, fmt.Errorf("%w; set TMPDIR to a writable directory", err)
	}
	return g, nil
}

// Start starts cmd as a member. The caller waits for it.
func (g *Group) Start(cmd *exec.Cmd) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.killed {
		return os.ErrProcessDone
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.guard.Process.Pid}
	cmd.ExtraFiles = []*os.File{g.lifeline}
	return cmd.Start()
}

// Kill ends every member and removes the directory. It may be repeated.
func (g *Group) Kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.killed {
		return
	}
	g.killed = true
	remove(g.Dir) // while the guard is still there to finish the job
	// Until the guard is waited for, its ID cannot pass to a stranger's group.
	_ = syscall.Kill(-g.guard.Process.Pid, syscall.SIGKILL)
	g.closePipe()
	_ = g.guard.Wait()
	remove(g.Dir)
}

func (g *Group) closePipe() {
	_ = g.lifeline.Close()
	_ = g.holding.Close()
}
