package sim_test

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/sim"
)

// ledger is what the simulation knows of each disk, by backend and name. It is
// kept from what users see and do, and uses none of the controllers' rules.
type ledger struct {
	// rightful holds who an operator has given a disk's data to: a claim's UID or key.
	rightful map[string]string
	// retained holds the disks whose record said Retain while that could still be honoured.
	retained map[string]bool
	// letGo holds the disks that may outlive their record: retained and static ones.
	letGo map[string]bool
}

func diskOf(volume *kube.Volume) (backend, name string) {
	return volume.Spec.NFS.Server, strings.TrimPrefix(volume.Spec.NFS.Path, "/")
}

func placeOf(volume *kube.Volume) string { return volume.Spec.NFS.Server + volume.Spec.NFS.Path }

func (r *run) grant(volume *kube.Volume, to types.UID) { r.rightful[placeOf(volume)] = string(to) }

// watchBackends checks the first promise at the moment that data is destroyed.
func (r *run) watchBackends() {
	r.ledger = ledger{map[string]string{}, map[string]bool{}, map[string]bool{}}
	for _, b := range r.Backends {
		b.Destroying = func(name string, disk sim.Disk) {
			place := b.Block.Name + "/" + name
			r.note("destroyed", "%s is wiped, with the data of %q", place, disk.Data)
			volume := r.Volumes.Get(name)
			if volume != nil && placeOf(volume) != place {
				volume = nil
			}
			for _, claim := range r.Claims.All() {
				paired := volume != nil && claim.Spec.VolumeName == name && kube.ClaimUID(volume) == claim.UID
				if paired || disk.Data == string(claim.UID) {
					r.fail("%s was destroyed while claim %s/%s owned it", place, claim.Name, claim.UID)
				}
			}
			if r.retained[place] {
				r.fail("%s was destroyed although its policy was Retain", place)
			}
			if disk.Data != "" && volume != nil && !kube.Terminating(volume) && kube.ClaimUID(volume) == "" {
				r.fail("%s was destroyed while it was reserved for %q", place, kube.ClaimKey(volume))
			}
		}
	}
}

// inspect checks what must hold after every step, and has bound claims use their volumes.
func (r *run) inspect() string {
	for _, volume := range r.Volumes.All() {
		place, keeps := placeOf(volume), volume.Spec.PersistentVolumeReclaimPolicy == retain
		r.letGo[place] = r.letGo[place] || keeps || !record.Stamped(volume)
		if committed := kube.Terminating(volume) || record.BeingRecycled(volume); !committed || !keeps || volume.Annotations[record.Confirmed] != "" {
			r.retained[place] = keeps && volume.Annotations[record.Confirmed] == ""
		}
		if volume.Spec.ClaimRef != nil && kube.ClaimUID(volume) == "" {
			r.rightful[place] = kube.ClaimKey(volume)
		}
	}
	holders := map[string]string{}
	for _, claim := range r.Claims.All() {
		switch name := claim.Spec.VolumeName; {
		case claim.Status.Phase == corev1.ClaimLost:
			r.fail("claim %s is Lost", claim.Name)
		case claim.Status.Phase != corev1.ClaimBound:
		case holders[name] != "":
			r.fail("claims %s and %s both have %s", holders[name], claim.Name, name)
		default:
			holders[name] = claim.Name
			r.use(claim)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.broken
}

func (r *run) use(claim *kube.Claim) {
	volume := r.Volumes.Get(claim.Spec.VolumeName)
	if volume == nil || kube.ClaimUID(volume) != claim.UID {
		r.fail("claim %s is Bound to %s, which is not bound to it", claim.Name, claim.Spec.VolumeName)
		return
	}
	backend, name := diskOf(volume)
	disk, exists := r.Backend(backend).Disk(name)
	mine, rightful := string(claim.UID), r.rightful[placeOf(volume)]
	switch {
	case !exists:
		r.fail("claim %s is Bound to %s, which has no disk", claim.Name, name)
	case disk.Data == mine:
	case disk.Data != "" && rightful != mine && rightful != kube.Key(claim):
		r.fail("claim %s/%s sees the data of %s on %s", claim.Name, mine, disk.Data, name)
	default:
		r.note("bound", "claim %s/%s writes to %s", claim.Name, mine, placeOf(volume))
		disk.Data = mine
		r.Backend(backend).Put(name, disk)
		delete(r.rightful, placeOf(volume))
	}
}

// inspectAtRest checks the second promise, and that all the work got done.
func (r *run) inspectAtRest() {
	recorded := map[string]bool{}
	for _, volume := range r.Volumes.All() {
		backend, name := diskOf(volume)
		recorded[placeOf(volume)] = true
		if _, exists := r.Backend(backend).Disk(name); !exists {
			r.fail("%s has no disk", volume.Name)
		}
		if volume.Status.Phase == corev1.VolumeReleased && record.Policy(volume) != retain && r.unowned(volume) {
			r.fail("%s was never reclaimed: %s", volume.Name, volume.Status.Message)
		}
	}
	for _, b := range r.Backends {
		for _, name := range b.Names() {
			if place := b.Block.Name + "/" + name; !recorded[place] && !r.letGo[place] {
				r.fail("nothing records %s", place)
			}
		}
	}
	for _, stored := range r.ConfigMaps.All() {
		r.fail("intent %s was never dropped", stored.Name)
	}
	for _, claim := range r.Claims.All() {
		switch {
		case kube.Terminating(claim) || claim.Spec.VolumeName == "":
			r.fail("claim %s/%s was never bound or deleted", claim.Name, claim.UID)
		case claim.Status.Phase == corev1.ClaimBound && kube.Bytes(claim.Status.Capacity) < kube.Requested(claim) && record.Stamped(r.Volumes.Get(claim.Spec.VolumeName)):
			r.fail("claim %s never grew", claim.Name)
		}
	}
}
