package reclaim

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/status"
	"github.com/chandler-storage/chandler/core/internal/world"
)

// Facts is all that a volume's next step depends on. Any pointer may be nil.
type Facts struct {
	Identity record.Identity
	// Binding says that chandler is the binder.
	Binding bool
	Now     time.Time
	Volume  *kube.Volume
	// Claim has the name in the volume's claimRef, whatever its UID.
	Claim *kube.Claim
	// Holder is a claim that believes itself bound to the volume.
	Holder *kube.Claim
	// Intent says that the volume's intent has not been dropped yet.
	Intent     bool
	Attachment *storagev1.VolumeAttachment
	// Sharing is another volume whose data would go with this one's.
	Sharing *kube.Volume
	Backend *status.Backend
}

// Observe gathers the facts for a volume and the claim that has the name in its claimRef.
func Observe(view *world.View, volume *kube.Volume, claim *kube.Claim) Facts {
	f := Facts{Identity: view.Identity, Binding: view.Binding.Load(), Now: time.Now(), Volume: volume, Claim: claim}
	if volume == nil {
		return f
	}
	f.Intent = view.Identity.HoldsIntent(view.ConfigMaps.Cached(view.Identity.IntentKey(volume.Name)))
	if name := volume.Annotations[record.Backend]; name != "" {
		f.Backend = view.Backend(name)
	}
	if !f.ended() || f.policy() == corev1.PersistentVolumeReclaimRetain {
		return f
	}
	// A claim from elsewhere that names a released volume proves nothing: anyone can write one.
	candidates := []*kube.Claim{claim}
	if volume.Spec.ClaimRef == nil {
		candidates = view.ClaimsOfVolume.Get(volume.Name)
	}
	for _, other := range candidates {
		if other != nil && other.Spec.VolumeName == volume.Name && kube.WasBound(other) {
			f.Holder = other
		}
	}
	for _, attachment := range view.AttachmentsOfVolume.Get(volume.Name) {
		f.Attachment = attachment
	}
	if f.assigned() {
		f.Sharing = view.Storage.Sharing(volume)
	}
	return f
}

// policy is the one that we act on. The cluster's own recycler is left to it.
func (f Facts) policy() corev1.PersistentVolumeReclaimPolicy {
	if !f.Binding && f.Volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		return corev1.PersistentVolumeReclaimRetain
	}
	return record.Policy(f.Volume)
}

// recycles is false for one of our own volumes that is being deleted: kept
// storage would have no record.
func (f Facts) recycles() bool {
	return f.policy() == corev1.PersistentVolumeReclaimRecycle && (!kube.Terminating(f.Volume) || !record.Stamped(f.Volume))
}

// assigned reports whether the volume's backend, and where that pointed, are on record.
func (f Facts) assigned() bool {
	_, located := f.Volume.Annotations[record.Location]
	return record.Stamped(f.Volume) || located && f.Volume.Annotations[record.Backend] != ""
}

// owned reports whether the claim in the claimRef lives. One that took another
// volume gives up only the empty one that was made for it.
func (f Facts) owned() bool {
	if f.Claim == nil || f.Claim.UID != kube.ClaimUID(f.Volume) {
		return false
	}
	elsewhere := f.Claim.Spec.VolumeName != "" && f.Claim.Spec.VolumeName != f.Volume.Name
	return !elsewhere || f.Volume.Name != record.VolumeName(f.Claim.UID)
}

// ended reports whether the time has come to apply the policy: the claim is gone
// and the binder agrees, or one of our own volumes was deleted while it had none.
func (f Facts) ended() bool {
	phase := f.Volume.Status.Phase
	if kube.ClaimUID(f.Volume) == "" {
		return kube.Terminating(f.Volume) && record.Stamped(f.Volume) && phase != corev1.VolumeBound
	}
	return !f.owned() && (phase == corev1.VolumeReleased || phase == corev1.VolumeFailed)
}

// intentMayComeUntil is the time until which a second intent for a new volume may
// still land, from a leader that saw its claim pending.
func (f Facts) intentMayComeUntil() time.Time {
	if f.Backend == nil || !record.Stamped(f.Volume) || !kube.HasFinalizer(f.Volume, record.Finalizer) {
		return time.Time{}
	}
	return f.Volume.CreationTimestamp.Add(f.Backend.Pause())
}

// tidy sets our finalizer and annotations on a copy of the volume.
func (f Facts) tidy(volume *kube.Volume) {
	unclaimed, retained := kube.ClaimUID(volume) == "", f.policy() == corev1.PersistentVolumeReclaimRetain
	static := !record.Stamped(volume)

	// An intent must go before the record does, or it would be taken for a leak and undone.
	needed := f.Intent || f.Now.Before(f.intentMayComeUntil()) || f.assigned() && !retained && (!static || !unclaimed || !kube.Terminating(volume))
	if !needed {
		kube.RemoveFinalizer(volume, record.Finalizer)
	} else if !kube.Terminating(volume) {
		kube.AddFinalizer(volume, record.Finalizer)
	}

	if volume.Annotations[record.Backend] != "" && (f.owned() || static && unclaimed) {
		if was := volume.Annotations[record.Cluster]; was != "" && was != f.Identity.Cluster {
			kube.Annotate(volume, record.Restored, f.Identity.Cluster)
		}
		kube.Annotate(volume, record.Cluster, f.Identity.Cluster)
	}

	from, noted := volume.Annotations[record.ReleasedFrom]
	outdated := noted && from != string(kube.ClaimUID(volume))
	// A half-scrubbed volume keeps its mark under Retain, so that nobody restores it unawares.
	if outdated || f.owned() || retained && !record.BeingRecycled(volume) || !noted && record.BeingRecycled(volume) {
		record.Release{}.Write(volume)
	}
}

func (f Facts) untidy() bool {
	// Every change to every volume comes through here, so copy only what tidy writes.
	tidied := *f.Volume
	tidied.Annotations, tidied.Finalizers = maps.Clone(tidied.Annotations), slices.Clone(tidied.Finalizers)
	f.tidy(&tidied)
	return !maps.Equal(tidied.Annotations, f.Volume.Annotations) || !slices.Equal(tidied.Finalizers, f.Volume.Finalizers)
}

// ForAgent returns the facts as the process that serves the volume sees them, for
// a command that speaks for all. It takes a node's plugin to be up and able.
func (f Facts) ForAgent() Facts {
	f.Identity.Agent = f.Volume.Annotations[record.Agent]
	if f.Backend != nil && f.Backend.PerNode {
		f.Backend = new(f.Backend.Presumed())
	}
	return f
}
