//go:build e2e

package manual_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chandler-storage/chandler/test/lab"
)

func TestAlertsFireUnderPrometheus(t *testing.T) {
	lab.Output(t, exec.Command(filepath.Join(lab.Tools(t, "prometheus"), "promtool"), "test", "rules", "testdata/alerts_test.yaml"))
}
