package harness

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options says how to start a server.
type Options struct {
	// Config is HCL, in which $DIR stands for the server's directory. Empty means none.
	Config string
	// Plugins are built first. Bin, if set, is a directory of binaries to use instead.
	Plugins []string
	Bin     string
	// Dir is the server's directory; by default, a new one.
	Dir string
	// Kubeconfig names a cluster for the test and the client commands; empty means
	// standalone. ServeAs, if set, is the kubeconfig for the server itself.
	Kubeconfig, ServeAs string
	// Args and Env are added to the server's.
	Args, Env []string
	// NoWait starts the server without waiting for it to lead.
	NoWait bool
}

// Server is a `chandler serve` process, which can be ended and started again.
type Server struct {
	Client
	// Dir holds chandler.hcl, the data directory "data", and the log.
	Dir string

	opts   Options
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a server and waits until it is ready. It is stopped when the test ends.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	if opts.Bin == "" {
		opts.Bin = Build(t, opts.Plugins...)
	}
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	s := &Server{Dir: opts.Dir, opts: opts, Client: Client{T: t, Bin: opts.Bin, Kubeconfig: opts.Kubeconfig, Namespace: "default"}}
	if opts.Kubeconfig == "" {
		s.Kubeconfig = filepath.Join(s.DataDir(), "kubeconfig")
	}
	if opts.Config != "" {
		s.Configure(opts.Config)
	}
	t.Cleanup(func() {
		s.Stop()
		log := s.Log()
		if strings.Contains(log, "DATA RACE") {
			t.Errorf("the race detector fired:\n%s", log[strings.Index(log, "DATA RACE"):])
		} else if t.Failed() {
			t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	s.Start()
	return s
}

// DataDir returns the data directory of a standalone server.
func (s *Server) DataDir() string { return filepath.Join(s.Dir, "data") }

// ConfigPath returns the configuration file.
func (s *Server) ConfigPath() string { return filepath.Join(s.Dir, "chandler.hcl") }

// Configure replaces the configuration file, in one step.
func (s *Server) Configure(hcl string) {
	s.T.Helper()
	next := s.ConfigPath() + ".next"
	if err := errors.Join(os.WriteFile(next, []byte(strings.ReplaceAll(hcl, "$DIR", s.Dir)), 0o600), os.Rename(next, s.ConfigPath())); err != nil {
		s.T.Fatal(err)
	}
}

// Start starts the server again after Stop or Kill.
func (s *Server) Start() {
	s.T.Helper()
	args := []string{"serve", "--data-dir", s.DataDir()}
	if s.opts.Kubeconfig != "" {
		args = []string{"serve", "--kubeconfig", cmp.Or(s.opts.ServeAs, s.opts.Kubeconfig)}
	}
	if s.opts.Config != "" {
		args = append(args, "-c", s.ConfigPath())
	}
	log, err := os.OpenFile(filepath.Join(s.Dir, "server.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		s.T.Fatal(err)
	}
	defer log.Close()
	earlier := len(s.Log())
	cmd, exited := exec.Command(filepath.Join(s.Bin, "chandler"), append(args, s.opts.Args...)...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(os.Environ(), s.opts.Env...)
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Stop looks at the state
	}()
	if !s.opts.NoWait {
		Eventually(s.T, "the server to be ready", func() bool {
			if !s.Running() {
				s.T.Fatalf("the server has exited: %v", cmd.ProcessState)
			}
			since := s.Log()[earlier:]
			return strings.Contains(since, "chandler: ready:") || strings.Contains(since, `"@message":"ready"`)
		})
	}
	if !s.opts.NoWait || s.opts.Kubeconfig != "" {
		s.API = Connect(s.T, s.Kubeconfig)
	}
}

// Connect returns a client with no rate limit.
func Connect(t testing.TB, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	api, err := kubernetes.NewForConfig(config)
	if err != nil {
		t.Fatal(err)
	}
	return api
}

// Running reports whether the process is alive.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.cmd != nil
	}
}

// PID returns the process's ID.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Stop ends the server with SIGTERM, and fails the test unless it exits with 0.
func (s *Server) Stop() {
	s.T.Helper()
	if s.end(syscall.SIGTERM) && !s.cmd.ProcessState.Success() {
		s.T.Errorf("after SIGTERM the server ended with %v", s.cmd.ProcessState)
	}
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() { s.end(syscall.SIGKILL) }

func (s *Server) end(signal syscall.Signal) bool {
	if !s.Running() {
		return false
	}
	_ = s.cmd.Process.Signal(signal) // it may have exited this instant
	<-s.exited
	return true
}

// Plugins returns the IDs of the server's child processes. It needs Linux's /proc.
func (s *Server) Plugins() []int {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	var pids []int
	for _, path := range statuses {
		if status, err := os.ReadFile(path); err == nil && bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", s.PID())) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// Log returns all that the server has logged, across restarts.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "server.log")) // empty before the first start
	return string(text)
}

var metricsAddress = regexp.MustCompile(`serving health and metrics: address=(\S+)`)

// MetricsURL returns where the latest start serves its metrics. It needs --metrics-listen.
func (s *Server) MetricsURL() string {
	starts := metricsAddress.FindAllStringSubmatch(s.Log(), -1)
	return "http://" + starts[len(starts)-1][1] + "/metrics"
}
