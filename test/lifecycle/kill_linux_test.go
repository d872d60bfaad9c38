package lifecycle_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/chandler-storage/chandler/test/harness"
)

// TestAThousandClaimsThroughKills kills by progress, not by the clock, so that
// each kill lands in the middle of the work however fast the machine is.
func TestAThousandClaimsThroughKills(t *testing.T) {
	s, root := start(t)
	killAt := func(marks []int, passed func(onDisk, mark int) bool) {
		for i, mark := range marks {
			harness.Eventually(t, "progress", func() bool { return passed(len(harness.Directories(t, root)), mark) })
			if i%2 == 0 {
				s.Kill()
				s.Start()
				continue
			}
			for _, pid := range s.Plugins() {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may be between two lives
			}
		}
	}
	// The backend is cordoned until every claim is in, so that all the work is still to do.
	s.Configure(cordoned)
	s.Stop()
	s.Start()
	if result := s.Try(manyClaims(t, 1000), "apply", "-f", "-"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	s.Configure(config)
	killAt([]int{100, 250, 400, 550, 700, 850}, func(onDisk, mark int) bool { return onDisk >= mark })
	awaitAllBound(t, s, root, 1000)

	s.Run("delete", "claims", "--all", "--yes")
	killAt([]int{900, 700, 500, 300, 100}, func(onDisk, mark int) bool { return onDisk <= mark })
	awaitNothingLeft(t, s, root)
}

var cordoned = strings.Replace(config, `core { settle = "1s" }`, `core { cordoned = true }`, 1)
