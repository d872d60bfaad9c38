package sim_test

import (
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/sim"
)

// busyBinder makes the claim c, and has the cluster's binder hand over another a second later.
func busyBinder(meanwhile func(*scene), changes ...func(*kube.Claim)) []func(*scene) {
	return steps(func(s *scene) {
		s.claim("other", "theirs", 1)
		s.claim("c", "gold", 1, append(changes, func(c *kube.Claim) { c.CreationTimestamp = metav1.Now() })...)
		sim.Pass(time.Second)
		s.Claims.Edit(sim.Key("other"), saying(kube.StorageProvisioner, "example.com/other"))
		meanwhile(s)
	})
}

func TestABinderThatIsBehind(t *testing.T) {
	nothing := func(*scene) {}
	tell(t, []story{{
		name: "a volume that a claim could have is left to the binder",
		role: beside, given: nothing, then: busyBinder(func(s *scene) { s.static("v", 1, retain, ofClass("gold")) }),
		want: "c=Pending other=Pending v=Pending a/v",
	}, {
		name: "so is one that is reserved for the claim",
		role: beside, given: nothing, then: busyBinder(func(s *scene) { s.static("v", 1, retain, heldFor("c", "")) }),
		want: "c=Pending other=Pending v=Pending:c a/v",
	}, {
		name: "a claim that another provisioner has been given is left to it",
		role: beside, given: nothing, then: busyBinder(nothing, saying(kube.StorageProvisioner, "example.com/other")),
		want: "c=Pending other=Pending",
	}, {
		name: "a class that another provisioner has taken is left to it",
		role: beside, then: busyBinder(nothing),
		given: func(s *scene) {
			s.Classes.Put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "gold"}, Provisioner: "example.com/other"})
		},
		want: "c=Pending other=Pending",
	}, {
		name: "a binder that has long been silent is not behind",
		role: beside, given: func(s *scene) { s.claim("other", "theirs", 1) },
		then: steps(func(s *scene) { s.Claims.Edit(sim.Key("other"), saying(kube.StorageProvisioner, "example.com/other")) }, gold),
		want: "c=Pending other=Pending",
	}})

	// Only undisturbed: after a failed write the binder may have fallen silent, and is waited for.
	ahead := story{role: beside, given: nothing, quiet: true, then: busyBinder(func(s *scene) {
		s.static("v", 1, retain, ofClass("silver"))
		if sim.Pass(0); s.Volumes.Get("pvc-C") != nil {
			s.t.Error("the binder was given no time")
		}
	})}
	if got, want := ahead.run(t, (&saboteur{}).gate, true), "c=Pending other=Pending pvc-C=Pending:c/C v=Pending a/pvc-C a/v"; got != want {
		t.Errorf("ahead of the binder: got %q, want %q", got, want)
	}
}
