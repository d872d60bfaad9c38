package sim_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/sim"
	"github.com/chandler-storage/chandler/sdk"
)

func TestGrowing(t *testing.T) {
	ask := func(gib int64) func(*scene) {
		return func(s *scene) {
			s.Claims.Edit(sim.Key("c"), func(claim *kube.Claim) { claim.Spec.Resources.Requests = kube.Storage(gib * sdk.GiB) })
		}
	}
	// sizes is a step, so that it is checked in the runs with faults too.
	sizes := func(want string) func(*scene) {
		return func(s *scene) {
			claim := s.Claims.Get(sim.Key("c"))
			disk, _ := s.a.Disk("pvc-C")
			got := fmt.Sprintf("disk %s, volume %s, claim %s", kube.FormatSize(disk.Size), s.Volumes.Get("pvc-C").Spec.Capacity.Storage(), claim.Status.Capacity.Storage())
			for _, condition := range claim.Status.Conditions {
				got += fmt.Sprintf(", %s (%s)", condition.Type, claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage])
			}
			equal(s, "sizes", got, want)
		}
	}
	mountedBy := func(driver string) func(*kube.Volume) {
		return func(v *kube.Volume) {
			v.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: "a/pvc-C"}}
		}
	}
	const (
		state   = onA + ":c"
		grown   = "disk 3Gi, volume 3Gi, claim 3Gi"
		asItWas = "disk 1Gi, volume 1Gi, claim 1Gi"
		refused = asItWas + ", ControllerResizeError (ControllerResizeInfeasible)"
	)
	tell(t, []story{{
		name: "a raised request grows the volume", given: func(s *scene) { s.bound(del) },
		then: steps(ask(3), sizes(grown)), want: state, quiet: true, events: []string{"VolumeResizeSuccessful"},
	}, {
		name: "a file system is left to the node", role: beside, given: func(s *scene) { s.bound(del, mountedBy(sim.Identity.Provisioner)) },
		then: steps(ask(3), sizes("disk 3Gi, volume 3Gi, claim 1Gi, FileSystemResizePending (NodeResizePending)")), want: state,
	}, {
		name: "another driver's volume is left to its resizer", role: beside, given: func(s *scene) { s.bound(del, mountedBy("ebs.csi.aws.com")) },
		then: steps(ask(3), sizes(asItWas)), want: state,
	}, {
		name: "a request that proved too large can be lowered", given: func(s *scene) { s.a.Refuse = refusing("Resize", errFull); s.bound(del) },
		then: steps(ask(900), sizes(refused), func(s *scene) { s.a.Refuse = nil; ask(3)(s) }, sizes(grown)), want: state, events: []string{"no room"},
	}, {
		name: "max_size holds for growth too", given: func(s *scene) { s.Configured[0].MaxSize = 3 * sdk.GiB; s.bound(del) },
		then: steps(ask(4), sizes(refused), ask(3), sizes(grown)), want: state, events: []string{"max_size is 3Gi"},
	}, {
		name: "an unknown outcome is repeated", given: func(s *scene) { s.a.Refuse = refusing("Resize", errOdd); s.bound(del) },
		then: steps(ask(3), sizes(asItWas+", Resizing (ControllerResizeInProgress)"), func(s *scene) { s.a.Refuse = nil }, sizes(grown)), want: state,
	}, {
		name: "a volume that is not ours is refused aloud", given: func(s *scene) { s.bound(del, noting(record.Installation, "other")) },
		then: steps(ask(3), sizes(refused)), want: state, events: []string{"did not make the volume"},
	}, {
		name: "a plugin that cannot resize says so", given: func(s *scene) { s.a.Health.Can.Resize = false; s.bound(del) },
		then: steps(ask(3), sizes(refused)), want: state, events: []string{"cannot resize"},
	}})
}
