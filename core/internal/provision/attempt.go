package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/chandler-storage/chandler/core/internal/backend"
	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/world"
	"github.com/chandler-storage/chandler/sdk"
)

// attempt is an intent and the ConfigMap that it was last read from or saved to.
// Every write is conditional on that, so if two leaders work on one intent, the
// one who wrote first finds out before it can conclude anything.
type attempt struct {
	env    *world.Env
	intent *record.Intent
	stored *corev1.ConfigMap // nil until the first save
	// savedAt is when the last save was sent: until then nobody had abandoned the intent.
	savedAt time.Time
}

func (a *attempt) name() string { return record.VolumeName(a.intent.Claim.UID) }

func (a *attempt) save(ctx context.Context) (err error) {
	a.savedAt = time.Now()
	if a.stored == nil {
		a.stored, err = a.env.ConfigMaps.Create(ctx, a.env.Identity.NewIntent(a.intent))
	} else {
		a.stored, err = a.env.ConfigMaps.Update(ctx, a.stored, a.intent.Write)
	}
	if err != nil {
		return fmt.Errorf("saving the intent: %w", err)
	}
	return nil
}

func (a *attempt) drop(ctx context.Context) error {
	if a.stored == nil {
		return nil
	}
	return a.env.ConfigMaps.Delete(ctx, a.stored)
}

// record stores the PersistentVolume for what the plugin made.
func (a *attempt) record(ctx context.Context, made sdk.Volume) (*kube.Volume, error) {
	volume, err := a.env.Identity.NewVolume(a.name(), a.intent, made)
	if err == nil {
		if other := a.env.Storage.Sharing(volume); other != nil {
			err = fmt.Errorf("it is the storage of volume %s", other.Name)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("backend %q returned a volume that cannot be used: %w; this is a fault in its plugin", a.intent.Backend, err)
	}
	if err := a.confirm(ctx); err != nil {
		return nil, err
	}
	if volume, err = a.env.Volumes.Create(ctx, volume); err != nil {
		return nil, fmt.Errorf("recording the volume: %w", err)
	}
	return volume, nil
}

// confirm checks, after a long call, that no other leader has abandoned the intent.
// After a short one it need not: the other's pause leaves us time to record.
func (a *attempt) confirm(ctx context.Context) error {
	if backend := a.env.Backend(a.intent.Backend); backend != nil && time.Since(a.savedAt) < backend.Pause()/2 {
		return nil
	}
	if err := a.save(ctx); !apierrors.IsNotFound(err) {
		return err
	}
	a.stored = nil // nothing else would lead to this volume, so it has to be recorded
	return nil
}

func (a *attempt) deleteByName(ctx context.Context) error {
	plugin, err := a.env.PluginAt(ctx, a.intent.Backend, a.intent.Location)
	if err != nil {
		return err
	}
	if _, err := plugin.Delete(ctx, sdk.DeleteRequest{Volume: sdk.Ref{Name: a.name(), Location: a.intent.Location}}); err != nil {
		return fmt.Errorf("backend %q: undoing an unfinished call: %w", a.intent.Backend, err)
	}
	return nil
}

// refusal returns the cause if the error promises that this call left nothing behind.
func refusal(err error) (cause string, ok bool) {
	switch {
	case sdk.KindOf(err) == sdk.Exhausted:
		return causeExhausted, true
	case sdk.KindOf(err) == sdk.Invalid:
		return causeInvalid, true
	}
	return causeDown, errors.Is(err, backend.ErrNotSent)
}
