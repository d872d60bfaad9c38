package reclaim

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/chandler-storage/chandler/core/internal/backend"
	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/sdk"
)

// reclaim carries out the steps that lead to lost data. The facts must be fresh.
func (c *Controller) reclaim(ctx context.Context, f Facts, action Action) error {
	volume := f.Volume
	ref, refErr := record.Ref(volume)
	release, releaseErr := record.ReleaseOf(volume)
	if err := errors.Join(refErr, releaseErr); err != nil {
		return err
	}
	// Even before committing: a volume that has to be held should stay restorable.
	plugin, err := c.env.PluginAt(ctx, f.Backend.Name, ref.Location)
	if err != nil {
		return err
	}
	switch action {
	case Commit:
		return c.env.Volumes.Delete(ctx, volume)
	case Destroy:
		return c.destroy(ctx, volume, plugin, ref)
	case Mark:
		release.Recycling = true
		_, err := c.env.Volumes.Update(ctx, volume, release.Write)
		return err
	default:
		return c.scrub(ctx, volume, plugin, ref, release)
	}
}

func (c *Controller) destroy(ctx context.Context, volume *kube.Volume, plugin backend.Backend, ref sdk.Ref) error {
	if _, err := plugin.Delete(ctx, sdk.DeleteRequest{Volume: ref}); err != nil {
		return c.callFailed(ctx, volume, "VolumeFailedDelete", err)
	}
	c.env.Log.Info("deleted", "volume", volume.Name, "claim", kube.ClaimKey(volume), "backend", plugin.Config().Name)

	// Other finalizers come off at the same time, and a conflict is no reason to delete again.
	for uid := volume.UID; volume != nil && volume.UID == uid; {
		if c.env.Identity.HoldsIntent(c.env.ConfigMaps.Cached(c.env.Identity.IntentKey(volume.Name))) {
			return nil // a stale Create may bring the storage back; once it has settled, we delete again
		}
		_, err := c.env.Volumes.Update(ctx, volume, func(volume *kube.Volume) { kube.RemoveFinalizer(volume, record.Finalizer) })
		if !apierrors.IsConflict(err) {
			return err
		}
		if volume, err = c.env.Volumes.Fresh(ctx, volume.Name); err != nil {
			return err
		}
	}
	return nil
}

func (c *Controller) scrub(ctx context.Context, volume *kube.Volume, plugin backend.Backend, ref sdk.Ref, release record.Release) error {
	if _, err := plugin.Recycle(ctx, sdk.RecycleRequest{Volume: ref, ClaimUID: c.env.Identity.Tenancy(volume)}); err != nil {
		// An outage says nothing about this volume, so it does not use up its tries.
		if kind := sdk.KindOf(err); kind != sdk.Unavailable && kind != sdk.Throttled && ctx.Err() == nil {
			release.Failures, release.LastError = release.Failures+1, err.Error()
			if _, err := c.env.Volumes.Update(ctx, volume, release.Write); err != nil {
				return err
			}
		}
		return c.callFailed(ctx, volume, "VolumeFailedRecycle", err)
	}
	freed, err := c.env.Volumes.Update(ctx, volume, func(volume *kube.Volume) {
		volume.Spec.ClaimRef = nil
		kube.Annotate(volume, kube.BoundByController, "")
		kube.Annotate(volume, record.Cluster, c.env.Identity.Cluster)
		kube.Annotate(volume, record.Restored, "")
		record.Release{}.Write(volume)
	})
	if err == nil {
		c.env.Log.Info("recycled", "volume", volume.Name, "claim", kube.ClaimKey(volume), "backend", plugin.Config().Name)
		c.env.Events.Event(freed, corev1.EventTypeNormal, "VolumeRecycled", "the volume is empty, and can be bound again")
	}
	return err
}

func (c *Controller) callFailed(ctx context.Context, volume *kube.Volume, reason string, err error) error {
	err = fmt.Errorf("backend %q: %w", volume.Annotations[record.Backend], err)
	if ctx.Err() == nil {
		c.env.Events.Event(volume, corev1.EventTypeWarning, reason, err.Error())
	}
	return err
}
