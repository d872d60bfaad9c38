package sim_test

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/operate"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/sim"
	"github.com/chandler-storage/chandler/core/internal/world"
	"github.com/chandler-storage/chandler/sdk"
)

// actions is what users and operators do, each at the worst time sooner or later.
var actions = []func(*run){
	(*run).makeClaim, (*run).deleteClaim, (*run).preBind, (*run).grow, (*run).makeStatic, (*run).deleteVolume,
	(*run).retain, (*run).restore, (*run).restore, (*run).pairByHand, (*run).pairByHand, (*run).reclaimNow, (*run).reconfigure, (*run).upsetBackend,
}

// There are few names, so that claims are often made again under an old one.
func (r *run) claimName() string { return pick(r.random, "x", "y", "z") }

func (r *run) className() string {
	return pick(r.random, "delete", "delete", "recycle", "retain", "kept")
}

// withVolume acts on some volume, if there is one that suits.
func (r *run) withVolume(suits func(*kube.Volume) bool, act func(*kube.Volume)) {
	if volumes := slices.DeleteFunc(r.Volumes.All(), func(v *kube.Volume) bool { return !suits(v) }); len(volumes) > 0 {
		act(pick(r.random, volumes...))
	}
}

func anyVolume(*kube.Volume) bool { return true }

func (r *run) unowned(volume *kube.Volume) bool {
	claim := r.Claims.Get(kube.ClaimKey(volume))
	return kube.ClaimUID(volume) != "" && (claim == nil || claim.UID != kube.ClaimUID(volume))
}

func (r *run) add(claim *kube.Claim) *kube.Claim {
	if claim = r.Claims.Add(claim); claim != nil {
		r.note("", "user makes claim %s/%s of class %s for volume %q", claim.Name, claim.UID, kube.ClassOfClaim(claim), claim.Spec.VolumeName)
	}
	return claim
}

func (r *run) makeClaim() { r.add(sim.Claim(r.claimName(), r.className(), 1)) }

func (r *run) deleteClaim() {
	if claim := r.Claims.Get(sim.Key(r.claimName())); claim != nil {
		r.note("", "user deletes claim %s/%s", claim.Name, claim.UID)
		r.Claims.Remove(kube.Key(claim))
	}
}

// preBind names some volume, whoever's it is, in a new claim or one that is still waiting.
func (r *run) preBind() {
	r.withVolume(anyVolume, func(volume *kube.Volume) {
		claim := sim.Claim(r.claimName(), volume.Spec.StorageClassName, 1)
		claim.Spec.VolumeName = volume.Name
		if waiting := r.Claims.Get(kube.Key(claim)); r.add(claim) == nil && waiting.Spec.VolumeName == "" {
			r.note("", "user points claim %s at %s", claim.Name, volume.Name)
			r.Claims.Edit(kube.Key(claim), naming(volume.Name))
		}
	})
}

func (r *run) grow() {
	if claim := r.Claims.Get(sim.Key(r.claimName())); claim != nil && claim.Status.Phase == corev1.ClaimBound {
		r.note("", "user grows claim %s", claim.Name)
		r.Claims.Edit(kube.Key(claim), func(claim *kube.Claim) { claim.Spec.Resources.Requests = kube.Storage(kube.Requested(claim) + sdk.GiB) })
	}
}

func (r *run) makeStatic() {
	volume := r.Backend("a").Static(fmt.Sprint("static-", len(r.trace)), r.className(), 1, pick(r.random, del, recycle, retain))
	if r.random.IntN(3) == 0 {
		heldFor(r.claimName(), "")(volume)
	}
	r.note("", "operator makes %s with policy %s for claim %q", volume.Name, record.Policy(volume), kube.ClaimKey(volume))
	r.Volumes.Add(volume)
}

func (r *run) deleteVolume() {
	r.withVolume(anyVolume, func(volume *kube.Volume) {
		r.note("", "operator deletes %s", volume.Name)
		r.Volumes.Remove(volume.Name)
	})
}

func (r *run) retain() {
	r.withVolume(anyVolume, func(volume *kube.Volume) {
		r.note("", "operator sets %s to Retain", volume.Name)
		r.Volumes.Edit(volume.Name, withPolicy(retain))
	})
}

func (r *run) restore() {
	r.withVolume(r.unowned, func(volume *kube.Volume) {
		target := types.NamespacedName{Namespace: sim.Namespace, Name: pick(r.random, volume.Spec.ClaimRef.Name, r.claimName())}
		r.note("", "operator restores %s to %s", volume.Name, target.Name)
		r.command("restore", func(ctx context.Context, view *world.View) {
			if _, err := operate.Restore(ctx, view, volume.Name, target); err == nil {
				r.note("restored", "%s is restored", volume.Name)
			}
		})
	})
}

// pairByHand is a restore with kubectl: make a claim, and put its UID in the claimRef.
func (r *run) pairByHand() {
	r.withVolume(func(v *kube.Volume) bool { return r.unowned(v) && !kube.Terminating(v) && !record.BeingRecycled(v) }, func(volume *kube.Volume) {
		claim := sim.Claim(r.claimName(), volume.Spec.StorageClassName, 1)
		claim.Spec.VolumeName = volume.Name
		if claim = r.add(claim); claim != nil {
			r.note("restored", "operator pairs %s with %s/%s", volume.Name, claim.Name, claim.UID)
			r.grant(volume, claim.UID)
			r.Volumes.Edit(volume.Name, heldFor(claim.Name, claim.UID))
		}
	})
}

func (r *run) reclaimNow() {
	r.withVolume(r.unowned, func(volume *kube.Volume) {
		r.note("", "operator reclaims %s", volume.Name)
		r.command("reclaim", func(ctx context.Context, view *world.View) {
			if plan, err := operate.PlanReclaim(ctx, view, volume.Name, ""); err == nil {
				_ = plan.Apply(ctx) // it may lose a race, or meet a fault
			}
		})
	})
}

func (r *run) reconfigure() {
	backends := pick(r.random, []string{"a", "b"}, []string{"b", "a"}, []string{"b"})
	r.note("", "the classes now use %q", backends)
	r.configure(backends...)
}

func (r *run) upsetBackend() {
	b, state := pick(r.random, r.Backends...), pick(r.random, "well", "well", "full", "down", "cordoned")
	r.note("", "backend %s is %s", b.Block.Name, state)
	b.Health.Up, b.Block.Cordoned = state != "down", state == "cordoned"
	if b.SetRefuse(nil); state == "full" {
		b.SetRefuse(refusing("Create", errFull))
	}
	r.Review()
}
