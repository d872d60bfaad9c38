//go:build e2e

package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/test/harness"
)

// Repository is the name of the images that [Image] builds. The chart's default tag finds them.
const Repository = "lab.test/chandler"

// Chart returns the directory of the Helm chart.
func Chart() string { return filepath.Join(harness.Root(), "deploy", "chart") }

// ImageOptions says which image to build.
type ImageOptions struct {
	Plugins []string
	// Node asks for the node agent's variant.
	Node bool
	// Static builds the binaries as a release does, which compiles everything once
	// more. By default they are those of [harness.Build], with their libraries.
	Static bool
}

// Image runs the image builder, and returns an archive for [Cluster.ImportImage].
func Image(t testing.TB, opts ImageOptions) string {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	cmd := exec.Command("go", "run", "./image", "-o", archive, "-repository", Repository,
		"-plugins", strings.Join(opts.Plugins, ","), fmt.Sprint("-node=", opts.Node))
	if !opts.Static {
		cmd.Args = append(cmd.Args, "-bin", harness.Build(t, opts.Plugins...))
	}
	cmd.Dir = filepath.Join(harness.Root(), "tools")
	Output(t, cmd)
	return archive
}

// ChartAccount makes the namespace, and in it the chart's service account and
// RBAC for the given `--set` values. It returns a kubeconfig with just those rights.
func (c *Cluster) ChartAccount(t testing.TB, namespace string, values ...string) string {
	t.Helper()
	args := []string{"template", "chandler", Chart(), "--namespace", namespace, "--show-only", "templates/rbac.yaml", "--set", "config=# none"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	c.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", namespace))
	c.Apply(t, c.Helm(t, args...))
	return c.KubeconfigFor(t, namespace, "chandler")
}
