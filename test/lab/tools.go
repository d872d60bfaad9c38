//go:build e2e

package lab

import (
	"os"
	"path/filepath"
	"testing"
)

// Tools returns the directory that test/lab/install.sh filled for the named lab.
func Tools(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("CHANDLER_LAB_TOOLS")
	if root == "" {
		root = filepath.Join(os.Getenv("HOME"), ".cache", "chandler", "lab")
	}
	dir := filepath.Join(root, name)
	if _, err := os.Stat(filepath.Join(dir, ".installed")); err != nil {
		t.Fatalf("the %s lab is not installed in %s; run test/lab/install.sh %s", name, root, name)
	}
	return dir
}

// Program returns the path of kubectl, helm, etcd or one of Kubernetes' servers.
func Program(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Tools(t, "kubernetes"), "bin", name)
}
