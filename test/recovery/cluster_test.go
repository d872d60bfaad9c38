//go:build e2e

package recovery_test

import (
	"testing"

	"github.com/chandler-storage/chandler/test/lab"
)

func TestBesideACluster(t *testing.T) {
	opts := lab.Options{ManagerFlags: []string{lab.Unthrottled, "--pvclaimbinder-sync-period=2s"}}
	place{cluster: lab.Start(t, opts).Kubeconfig, fresh: lab.Start(t, opts).Kubeconfig}.run(t)
}
