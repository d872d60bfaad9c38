package backend

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/chandler-storage/chandler/core/internal/backend/fakeplugin"
	"github.com/chandler-storage/chandler/core/internal/config"
	"github.com/chandler-storage/chandler/internal/pluginv1"
)

func (plainPlugin) Create(_ context.Context, in *pluginv1.CreateRequest) (*pluginv1.CreateResponse, error) {
	return &pluginv1.CreateResponse{Volume: &pluginv1.Volume{Id: in.GetName(), CapacityBytes: in.GetSizeBytes()}}, nil
}

// BenchmarkCall times a Create that does nothing, through the supervisor, TLS and
// the SDK, in turn with the same call by gRPC alone. Each crosses a Unix socket to another process.
func BenchmarkCall(b *testing.B) {
	h := newHarness(b)
	h.opts.OnCall = func(_, _, _ string, _ time.Duration) {}
	backend, req := h.up(), request("brief")
	req.Location = h.dir

	path := filepath.Join(b.TempDir(), "chandler-plugin-plain")
	must(b, os.Symlink(fakeplugin.Install(b), path))
	plain, err := Launch(b.Context(), config.Backend{Plugin: "plain", Path: path}, nil)
	must(b, err)
	defer plain.Kill()
	sockets, err := filepath.Glob(filepath.Join(plain.child.group.Dir, "*", "socket"))
	must(b, err)
	conn, err := grpc.NewClient("unix:"+sockets[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(b, err)
	defer conn.Close()
	rpc := pluginv1.NewPluginServiceClient(conn)
	in := &pluginv1.CreateRequest{Name: req.Name, SizeBytes: req.Size, Location: req.Location, AccessModes: []string{string(req.AccessModes[0])}}

	const calls = 100
	timed := func(call func() error) time.Duration {
		began := time.Now()
		for range calls {
			must(b, call())
		}
		return time.Since(began)
	}
	var ours, bare time.Duration
	for b.Loop() {
		ours += timed(func() error { _, err := backend.Create(b.Context(), req); return err })
		bare += timed(func() error { _, err := rpc.Create(b.Context(), in); return err })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ours)/float64(b.N*calls), "ns/plugin-call")
	b.ReportMetric(float64(bare)/float64(b.N*calls), "ns/bare-call")
	b.ReportMetric(float64(ours)/float64(bare), "ratio")
}
