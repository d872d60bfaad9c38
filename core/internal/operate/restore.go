// Package operate is what an operator can do to a volume by hand: restore,
// reclaim, forget and import it.
//
// Each is a plan, made from fresh reads and shown before it is carried out. Its
// first write is conditional on what the plan saw, so against the server it wins
// whole or changes nothing.
package operate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-storage/chandler/core/internal/bind"
	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/world"
)

// tries bounds the repeats of a write that keeps losing to the server's own.
const tries = 8

// Restore gives the volume to the claim, which it makes if need be. The zero
// target means the claim that the volume had. It returns the claim.
func Restore(ctx context.Context, view *world.View, name string, target types.NamespacedName) (*kube.Claim, error) {
	var volume *kube.Volume
	err := untilUncontested(func() (err error) {
		if volume, err = existing(ctx, view, name); err != nil {
			return err
		}
		if ref := volume.Spec.ClaimRef; target.Name == "" && ref != nil {
			target = types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
		}
		if err := checkRestore(ctx, view, volume, target); err != nil {
			return err
		}
		// Reclaim commits with a conditional write too, so only one of the two can
		// land. A volume that is reserved for a name is never reclaimed.
		volume, err = view.Volumes.Update(ctx, volume, func(volume *kube.Volume) {
			volume.Spec.ClaimRef = kube.ClaimRef(target.Namespace, target.Name, "")
			kube.Annotate(volume, kube.BoundByController, "") // or a binder could free it, data and all
			record.Release{}.Write(volume)
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	claim, err := claimFor(ctx, view, volume)
	if err != nil {
		return nil, fmt.Errorf("volume %s is safe, and reserved for %s, but has no claim yet; run `chandler restore %[1]s` again: %[3]w", name, target, err)
	}
	return claim, nil
}

func checkRestore(ctx context.Context, view *world.View, volume *kube.Volume, target types.NamespacedName) error {
	switch {
	case kube.Terminating(volume):
		return fmt.Errorf("volume %s is being deleted, and can never be bound again; if its storage is still there, set its policy to Retain and use `chandler import`", volume.Name)
	case record.BeingRecycled(volume):
		return fmt.Errorf("volume %s cannot be restored: recycling has begun, so its data is gone in part or whole", volume.Name)
	case volume.Spec.ClaimRef == nil:
		return fmt.Errorf("volume %s is free, so there is nothing to restore; a claim can ask for it with spec.volumeName", volume.Name)
	case view.Identity.Foreign(volume) && record.Policy(volume) != corev1.PersistentVolumeReclaimRetain:
		return fmt.Errorf("volume %s belongs to %s, which may be deleting it now; set its policy to Retain first", volume.Name, volume.Annotations[kube.ProvisionedBy])
	}
	if err := unowned(ctx, view, volume); err != nil {
		return err
	}
	claim, err := view.Claims.Fresh(ctx, target.String())
	switch {
	case err != nil || claim == nil:
		return err
	case kube.Terminating(claim):
		return fmt.Errorf("claim %s is being deleted; wait until it is gone, or choose another name with --as", target)
	case claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume.Name:
		return fmt.Errorf("claim %s exists and has volume %s; choose another name with --as", target, claim.Spec.VolumeName)
	}
	if misfits := bind.PromisedMisfits(claim, volume); len(misfits) > 0 && !kube.WasBound(claim) {
		return fmt.Errorf("claim %s exists, and volume %s does not fit it: %s; choose another name with --as", target, volume.Name, strings.Join(misfits, "; "))
	}
	return nil
}

// claimFor makes the claim that the volume is reserved for name that volume.
func claimFor(ctx context.Context, view *world.View, volume *kube.Volume) (claim *kube.Claim, err error) {
	name, key := volume.Name, kube.ClaimKey(volume)
	err = untilUncontested(func() (err error) {
		switch claim, err = view.Claims.Fresh(ctx, key); {
		case err != nil:
		case claim == nil:
			claim, err = view.Claims.Create(ctx, newClaim(volume))
		case claim.Spec.VolumeName == "":
			claim, err = view.Claims.Update(ctx, claim, func(claim *kube.Claim) { claim.Spec.VolumeName = name })
		case claim.Spec.VolumeName != name:
			err = fmt.Errorf("claim %s has just been bound to %s; choose another name with --as", key, claim.Spec.VolumeName)
		case kube.WasBound(claim): // Kubernetes does not give a Lost claim a volume that is only reserved
			if volume, err = existing(ctx, view, name); err == nil && kube.ClaimKey(volume) == key && kube.ClaimUID(volume) == "" && !kube.Terminating(volume) {
				_, err = view.Volumes.Update(ctx, volume, func(volume *kube.Volume) { volume.Spec.ClaimRef.UID = claim.UID })
			}
		}
		return err
	})
	return claim, err
}

func newClaim(volume *kube.Volume) *kube.Claim {
	return &kube.Claim{
		ObjectMeta: metav1.ObjectMeta{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName:                volume.Name,
			StorageClassName:          new(kube.ClassOfVolume(volume)),
			AccessModes:               volume.Spec.AccessModes,
			VolumeMode:                volume.Spec.VolumeMode,
			VolumeAttributesClassName: volume.Spec.VolumeAttributesClassName,
			Resources:                 corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
		},
	}
}

// Unpaired returns the volumes that a restored cluster has parted from their
// claims: each names the other, but the claim has a new UID.
func Unpaired(view *world.View) []*kube.Volume {
	var volumes []*kube.Volume
	for _, volume := range view.Volumes.All() {
		claim := view.Claims.Cached(kube.ClaimKey(volume))
		if claim != nil && claim.Spec.VolumeName == volume.Name && claim.UID != kube.ClaimUID(volume) &&
			(kube.ClaimUID(volume) != "" || kube.WasBound(claim)) && !view.Identity.Foreign(volume) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

func existing(ctx context.Context, view *world.View, name string) (*kube.Volume, error) {
	volume, err := view.Volumes.Fresh(ctx, name)
	if err == nil && volume == nil {
		err = fmt.Errorf("there is no volume %s; `chandler get pv` lists them, and one that has been deleted is gone for good", name)
	}
	return volume, err
}

// unowned fails if the claim in the volume's claimRef still lives.
func unowned(ctx context.Context, view *world.View, volume *kube.Volume) error {
	if kube.ClaimUID(volume) == "" {
		return nil
	}
	claim, err := view.Claims.Fresh(ctx, kube.ClaimKey(volume))
	if err == nil && kube.Holds(claim, volume) {
		err = fmt.Errorf("volume %s belongs to claim %s, which still exists", volume.Name, kube.Key(claim))
	}
	return err
}

var errContested = errors.New("it keeps changing; try again")

func untilUncontested(try func() error) error {
	for range tries {
		if err := try(); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return errContested
}
