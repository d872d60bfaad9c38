//go:build e2e

package chaos_test

import (
	"testing"
	"time"

	"github.com/chandler-storage/chandler/test/harness"
	"github.com/chandler-storage/chandler/test/lab"
)

func TestKillsBesideACluster(t *testing.T) {
	cluster := lab.Start(t, lab.Options{ManagerFlags: []string{lab.Unthrottled}})
	cluster.Kubectl(t, "create", "namespace", "chandler-system")
	// The API stays up while no leader does, so quicker tenants would only pile up a backlog.
	churnAndKill(t, harness.Options{Kubeconfig: cluster.Kubeconfig, Args: []string{"--lease-duration", "3s"}}, time.Second)
}
