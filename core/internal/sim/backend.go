package sim

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chandler-storage/chandler/core/internal/backend"
	"github.com/chandler-storage/chandler/core/internal/config"
	"github.com/chandler-storage/chandler/sdk"
)

// Settle is the settling time of a model backend.
const Settle = time.Minute

// Disk is a volume on a model backend.
type Disk struct {
	Size int64
	// Data names who wrote to the disk. It is empty on a blank one.
	Data string
	// Installation is empty on a disk that was made by hand.
	Installation string
	recycledFor  []string
}

// Backend is a model of a storage system and a correct plugin for it. Change its
// fields only while the world is at rest, then call [World.Review].
type Backend struct {
	Block    config.Backend
	Health   backend.Status
	Location string
	// Refuse, if set, gives the error that a call is answered with, or nil.
	Refuse func(call string) error
	// Distort, if set, changes what Create returns.
	Distort func(*sdk.Volume)
	// Attacher serves Attach and Detach. It must not use the Backend's methods.
	Attacher sdk.Attacher
	// Destroying, if set, is told just before a disk's data goes.
	Destroying func(name string, disk Disk)

	mu    sync.Mutex
	disks map[string]*Disk
	calls []string
	late  sync.WaitGroup
}

// NewBackend returns an empty, healthy backend that can do everything but attach.
func NewBackend(name string) *Backend {
	return &Backend{
		Block:    config.Backend{Name: name, Plugin: "model", Parallel: 16, Settle: Settle, RecycleAttempts: 3},
		Health:   backend.Status{Up: true, Can: backend.Abilities{Delete: true, Recycle: true, Resize: true, List: true, Find: true}},
		Location: "at-" + name,
		disks:    map[string]*Disk{},
	}
}

// SetRefuse sets Refuse while calls may be about to act late.
func (b *Backend) SetRefuse(refuse func(call string) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Refuse = refuse
}

// Source returns how a node reaches the disk with that name.
func (b *Backend) Source(name string) sdk.NFS { return sdk.NFS{Server: b.Block.Name, Path: "/" + name} }

// Put stores a disk.
func (b *Backend) Put(name string, disk Disk) {
	b.mu.Lock()
	defer b.mu.Unlock()
	disk.recycledFor = b.disk(name).recycledFor
	b.disks[name] = &disk
}

func (b *Backend) disk(name string) Disk {
	if disk := b.disks[name]; disk != nil {
		return *disk
	}
	return Disk{}
}

// Disk returns the disk with that name.
func (b *Backend) Disk(name string) (disk Disk, exists bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.disk(name), b.disks[name] != nil
}

// Names returns the names of the disks, in order.
func (b *Backend) Names() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.disks))
}

// Calls returns the calls that have reached the backend, such as "Create pvc-u1".
func (b *Backend) Calls() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls)
}

// plugin is one process's connection to a backend.
type plugin struct {
	backend.Backend // the calls that the model lacks
	model           *Backend
	gate            Gate
}

func (p plugin) Config() config.Backend { return p.model.Block }
func (p plugin) Status() backend.Status { return p.model.Health }

func (p plugin) call(ctx context.Context, call, name string, act func() error) error {
	b := p.model
	fate := p.gate(ctx, Op{Call, call + " " + b.Block.Name, name})
	locked := func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.calls = append(b.calls, call+" "+name)
		if b.Refuse != nil {
			if err := b.Refuse(call); err != nil {
				return err
			}
		}
		return act()
	}
	switch {
	case !b.Health.Up:
		return sdk.Errorf(sdk.Unavailable, "the plugin is down: %w", backend.ErrNotSent)
	case fate == ActsLate: // whether or not the caller is still alive
		delay := Settle * time.Duration(1+len(b.Calls())%9) / 10
		b.late.Go(func() {
			time.Sleep(delay)
			_ = locked() // nobody hears the answer
		})
		return context.DeadlineExceeded
	case ctx.Err() != nil:
		return ctx.Err()
	case fate == Fails:
		return errInjected
	}
	err := locked()
	if p.gate(ctx, Op{Watch, "answer to " + call + " " + b.Block.Name, name}); fate == ActsAndFails || ctx.Err() != nil {
		return errInjected
	}
	return err
}

func (p plugin) Parameters(_ context.Context, text map[string]string) (sdk.Parameters, error) {
	for name := range text {
		return nil, sdk.Errorf(sdk.Invalid, "there is no parameter %q", name)
	}
	return nil, nil
}

func (p plugin) Locate(context.Context, sdk.LocateRequest) (sdk.LocateResponse, error) {
	if !p.model.Health.Up {
		return sdk.LocateResponse{}, sdk.Errorf(sdk.Unavailable, "the plugin is down: %w", backend.ErrNotSent)
	}
	return sdk.LocateResponse{Location: p.model.Location}, nil
}

func (p plugin) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Volume, error) {
	b := p.model
	volume := sdk.Volume{ID: req.Name, Capacity: req.Size, Source: b.Source(req.Name)}
	if zone := req.Node.Labels[sdk.LabelZone]; zone != "" {
		volume.Topologies = []sdk.Topology{{sdk.LabelZone: zone}}
	}
	if b.Distort != nil {
		b.Distort(&volume)
	}
	return volume, p.call(ctx, "Create", req.Name, func() error {
		if b.disks[req.Name] == nil {
			b.disks[req.Name] = &Disk{Size: req.Size, Installation: Identity.Installation}
		}
		return nil
	})
}

func diskName(ref sdk.Ref) string {
	if static, ok := ref.Static.(sdk.NFS); ok {
		return strings.TrimPrefix(static.Path, "/")
	}
	return ref.Name
}

func (b *Backend) wipe(name string) {
	if disk := b.disks[name]; disk != nil && b.Destroying != nil {
		b.Destroying(name, *disk)
	}
}

func (p plugin) Delete(ctx context.Context, req sdk.DeleteRequest) (sdk.DeleteResponse, error) {
	b, name := p.model, diskName(req.Volume)
	return sdk.DeleteResponse{}, p.call(ctx, "Delete", name, func() error {
		b.wipe(name)
		delete(b.disks, name)
		return nil
	})
}

func (p plugin) Recycle(ctx context.Context, req sdk.RecycleRequest) (sdk.RecycleResponse, error) {
	b, name := p.model, diskName(req.Volume)
	return sdk.RecycleResponse{}, p.call(ctx, "Recycle", name, func() error {
		disk := b.disks[name]
		if disk == nil {
			return sdk.Errorf(sdk.NotFound, "there is no disk %s", name)
		}
		if !slices.Contains(disk.recycledFor, req.ClaimUID) {
			b.wipe(name)
			disk.Data, disk.recycledFor = "", append(disk.recycledFor, req.ClaimUID)
		}
		return nil
	})
}

func (p plugin) Resize(ctx context.Context, req sdk.ResizeRequest) (sdk.ResizeResponse, error) {
	b, name := p.model, diskName(req.Volume)
	err := p.call(ctx, "Resize", name, func() error {
		if b.disks[name] == nil {
			return sdk.Errorf(sdk.NotFound, "there is no disk %s", name)
		}
		b.disks[name].Size = max(b.disks[name].Size, req.Size)
		return nil
	})
	disk, _ := b.Disk(name)
	return sdk.ResizeResponse{Capacity: disk.Size}, err
}

func (p plugin) Attach(ctx context.Context, req sdk.AttachRequest) (sdk.AttachResponse, error) {
	answer := make(chan sdk.AttachResponse, 1)
	if err := p.call(ctx, "Attach", req.Volume.Name+" "+req.Node.Name, func() error {
		device, err := p.model.Attacher.Attach(context.WithoutCancel(ctx), req)
		answer <- device
		return err
	}); err != nil {
		return sdk.AttachResponse{}, err
	}
	return <-answer, nil
}

func (p plugin) Detach(ctx context.Context, req sdk.DetachRequest) (sdk.DetachResponse, error) {
	return sdk.DetachResponse{}, p.call(ctx, "Detach", req.Volume.Name+" "+req.Node.Name, func() error {
		_, err := p.model.Attacher.Detach(context.WithoutCancel(ctx), req)
		return err
	})
}

func (p plugin) Find(ctx context.Context, req sdk.FindRequest) (sdk.Entry, error) {
	b := p.model
	source, _ := req.Source.(sdk.NFS)
	name := strings.TrimPrefix(path.Clean(source.Path), "/")
	err := p.call(ctx, "Find", name, func() error {
		switch {
		case source.Server == b.Block.Name && name == "":
			return sdk.Errorf(sdk.Invalid, "the export's root is never a volume")
		case source.Server != b.Block.Name || b.disks[name] == nil:
			return sdk.Errorf(sdk.NotFound, "%v is not on this backend", req.Source)
		}
		return nil
	})
	return b.entry(name), err
}

func (p plugin) List(ctx context.Context, _ sdk.ListRequest) (sdk.ListResponse, error) {
	var page sdk.ListResponse
	for _, name := range p.model.Names() {
		if entry := p.model.entry(name); entry.Installation != "" {
			page.Entries = append(page.Entries, entry)
		}
	}
	return page, p.call(ctx, "List", "", func() error { return nil })
}

func (b *Backend) entry(name string) sdk.Entry {
	disk, _ := b.Disk(name)
	return sdk.Entry{Name: name, Installation: disk.Installation, Volume: sdk.Volume{ID: name, Capacity: disk.Size, Source: b.Source(name)}}
}
