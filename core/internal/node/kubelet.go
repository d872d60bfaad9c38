package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const (
	// DefaultKubeletDir is the kubelet's root directory on most machines.
	DefaultKubeletDir = "/var/lib/kubelet"
	// checkSocketsEvery is how soon a socket is missed. Some kubelets clear their directories as they start.
	checkSocketsEvery = 5 * time.Second
)

// Kubelet serves a node service to this machine's kubelet.
type Kubelet struct {
	// Dir is the kubelet's root directory, at the same path as the kubelet sees it.
	Dir             string
	Driver, Version string
	Service         *Service
	// Listening is called once no other agent can be at work here, and Registered
	// each time that the kubelet has taken us on.
	Listening, Registered func()
}

// Run serves until ctx ends. It fails if the kubelet refuses the driver, or a
// socket is removed: starting over is then the cure, and shows in the pod's status.
func (k Kubelet) Run(ctx context.Context) error {
	registry := filepath.Join(k.Dir, "plugins_registry")
	if _, err := os.Stat(registry); err != nil {
		return fmt.Errorf("%s is not the kubelet's directory; name the one in its --root-dir with --kubelet-dir: %w", k.Dir, err)
	}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	r := &registrar{kubelet: k, endpoint: filepath.Join(k.Dir, "plugins", k.Driver, "csi.sock"), refuse: refuse}
	announcement := filepath.Join(registry, k.Driver+"-reg.sock")
	log := k.Service.opts.Log

	driver, err := Listen(ctx, r.endpoint, log)
	if err != nil {
		return err
	}
	csi.RegisterIdentityServer(driver, &Identity{Name: k.Driver, Version: k.Version})
	csi.RegisterNodeServer(driver, k.Service)
	var group errgroup.Group
	serve := func(socket *Socket) {
		group.Go(func() error {
			defer refuse(nil)
			return socket.Run(ctx)
		})
	}
	serve(driver)
	if announcer, err := Listen(ctx, announcement, log); err != nil {
		refuse(err)
	} else {
		registration.RegisterRegistrationServer(announcer, r)
		serve(announcer)
		k.Listening()
	}

	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(checkSocketsEvery):
			for _, file := range []string{r.endpoint, announcement} {
				if _, err := os.Stat(file); err != nil {
					refuse(fmt.Errorf("the kubelet can no longer reach us: %w", err))
				}
			}
		}
	}
	if err := group.Wait(); err != nil || errors.Is(context.Cause(ctx), context.Canceled) {
		return err
	}
	return context.Cause(ctx)
}

type registrar struct {
	registration.UnimplementedRegistrationServer
	kubelet  Kubelet
	endpoint string
	refuse   context.CancelCauseFunc
}

func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: r.kubelet.Driver, Endpoint: r.endpoint, SupportedVersions: []string{"1.0.0"}}, nil
}

func (r *registrar) NotifyRegistrationStatus(_ context.Context, outcome *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if outcome.GetPluginRegistered() {
		r.kubelet.Registered()
	} else {
		r.refuse(fmt.Errorf("the kubelet refused the driver: %s", outcome.GetError()))
	}
	return &registration.RegistrationStatusResponse{}, nil
}
