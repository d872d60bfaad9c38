package cloud

import (
	"testing"
	"time"

	"github.com/chandler-storage/chandler/sdk/sdktest"
	"github.com/chandler-storage/chandler/test/cloud/standin"
)

func TestConformance(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		a.Set(func(r *standin.Rules) { r.PageSize, r.Lag = 2, 10*time.Millisecond })
		a.conform(t, sdktest.Options{Settings: a.settings, Nodes: a.nodes})
		a.wantDisks(0)
	})
}

func TestConformanceOfRegionalDisks(t *testing.T) {
	t.Parallel()
	a := startGCE(t)
	a.conform(t, sdktest.Options{Settings: a.settings, Nodes: a.nodes, Parameters: values{"replication-type": "regional-pd"}})
	a.wantDisks(0)
}
