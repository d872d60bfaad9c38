//go:build e2e

package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-storage/chandler/test/harness"
	"github.com/chandler-storage/chandler/test/lab"
)

const chandlerConfig = `
backend "hostpath" "local" {
  root       = "$DIR/volumes"
  overcommit = true
}
class "chandler" {
  use "local" {}
}
`

var unthrottled = []string{lab.Unthrottled, "--kube-api-burst=10000"}

// subject is something that serves claims of a class.
type subject struct {
	harness.Client
	class, root string
	// pids are its processes; onCluster says that a real API server counts its writes.
	pids      func() []int
	onCluster bool
	stop      func()
}

// arena is one cluster that every contender uses in turn.
type arena struct {
	*lab.Cluster
	peer       string
	namespaces int
}

func newArena(t *testing.T) *arena {
	a := &arena{Cluster: lab.Start(t, lab.Options{}), peer: filepath.Join(t.TempDir(), "peer")}
	lab.Output(t, exec.Command("go", "build", "-o", a.peer, "./peer"))
	a.Kubectl(t, "create", "namespace", "chandler-system")
	a.Apply(t, "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: peer}, provisioner: peer.test}")
	return a
}

func (a *arena) client(t *testing.T) harness.Client {
	a.namespaces++
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("run-", a.namespaces)}}
	harness.Must(a.API.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}))(t)
	return harness.Client{T: t, API: a.API, Namespace: namespace.Name}
}

func (a *arena) startPeer(t *testing.T, root string, args ...string) *exec.Cmd {
	cmd := exec.Command(a.peer, append([]string{"-kubeconfig", a.Kubeconfig, "-root", root}, args...)...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kill(cmd) })
	return cmd
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may have been killed before
	_ = cmd.Wait()
}

func (a *arena) withPeer(t *testing.T, manager []string, args ...string) subject {
	a.RestartManager(t, manager...)
	root := t.TempDir()
	cmd := a.startPeer(t, root, args...)
	return subject{Client: a.client(t), class: "peer", root: root, onCluster: true, pids: func() []int { return []int{cmd.Process.Pid} }, stop: func() { kill(cmd) }}
}

func (a *arena) withChandler(t *testing.T, manager []string, args ...string) subject {
	a.RestartManager(t, manager...)
	s := chandler(t, harness.Options{Kubeconfig: a.Kubeconfig, Args: args})
	s.Client, s.onCluster = a.client(t), true
	return s
}

func chandler(t *testing.T, opts harness.Options) subject {
	opts.Config, opts.Plugins = chandlerConfig+opts.Config, append(opts.Plugins, "hostpath")
	opts.Args = append(opts.Args, "--audit-every", "0")
	server := harness.Start(t, opts)
	return subject{Client: server.Client, class: "chandler", root: filepath.Join(server.Dir, "volumes"), stop: server.Stop,
		pids: func() []int { return append(server.Plugins(), server.PID()) }}
}

// TestLeaks kills each provisioner while its storage has acted and not answered,
// deletes the claims, starts it again, and counts what is left on the storage.
func TestLeaks(t *testing.T) {
	const inFlight = 32
	a := newArena(t)
	a.RestartManager(t, unthrottled...)
	interrupt := func(s subject, restart func()) int {
		for i := range inFlight {
			s.Create(harness.NewClaim(fmt.Sprint("c", i), s.class, "1Mi"))
		}
		harness.Eventually(t, "the storage to act", func() bool { return len(harness.Directories(t, s.root)) == inFlight })
		s.stop()
		for i := range inFlight {
			s.Release(fmt.Sprint("c", i))
		}
		restart()
		// Once it has served a new claim from start to end, and has no intent, it has done all it will.
		s.warmUp(t)
		harness.Eventually(t, "the intents to go", func() bool {
			return a.Kubectl(t, "get", "configmaps", "-A", "-l", "chandler.storage/intent-of", "-o", "name") == ""
		})
		return len(harness.Directories(t, s.root))
	}

	root := t.TempDir()
	peer := a.startPeer(t, root, "-tuned", "-delay", "1h")
	theirs := interrupt(subject{Client: a.client(t), class: "peer", root: root, stop: func() { kill(peer) }}, func() { a.startPeer(t, root, "-tuned") })

	dir := t.TempDir()
	mute := filepath.Join(dir, "volumes.mute")
	if err := os.WriteFile(mute, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	server := harness.Start(t, harness.Options{Dir: dir, Kubeconfig: a.Kubeconfig, Plugins: []string{"faulty"}, Args: []string{"--lease-duration", "5s"}, Config: `
		backend "faulty" "local" {
		  root = "$DIR/volumes"
		  core { parallel = 32 }
		}
		class "chandler" {
		  use "local" {}
		}`})
	ours := interrupt(subject{Client: a.client(t), class: "chandler", root: filepath.Join(dir, "volumes"), stop: server.Kill}, func() {
		_ = os.Remove(mute) // if it stayed, the claim below would say so
		server.Start()
	})
	if t.Logf("of %d volumes in flight, the peer leaked %d and chandler %d", inFlight, theirs, ours); ours > 0 {
		t.Error("chandler leaked")
	}
}
