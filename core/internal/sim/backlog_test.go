package sim_test

import (
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/sim"
)

// behindOn makes the claim c. The cluster's binder passes it by, hands over
// another, and later a volume appears that shows our watch to be current.
func behindOn(meanwhile func(*scene), changes ...func(*kube.Claim)) []func(*scene) {
	return steps(func(s *scene) {
		passOver(s, changes...)
		meanwhile(s)
		sim.Pass(2 * time.Second)
		if s.Volumes.Get("pvc-C") != nil {
			s.t.Error("a volume was made before the cache was known to be current")
		}
		s.static("later", 1, retain, ofClass("silver"), func(v *kube.Volume) { v.CreationTimestamp = metav1.Now() })
	})
}

func passOver(s *scene, changes ...func(*kube.Claim)) {
	s.claim("other", "theirs", 1)
	s.claim("c", "gold", 1, append(changes, func(c *kube.Claim) { c.CreationTimestamp = metav1.Now() })...)
	sim.Pass(time.Second)
	s.Claims.Edit(sim.Key("other"), saying(kube.StorageProvisioner, "example.com/other"))
}

func TestABinderThatIsBehind(t *testing.T) {
	const claims, untouched = "c=Pending other=Pending ", "c=Pending other=Pending later=Pending a/later"
	nothing := func(*scene) {}
	tell(t, []story{{
		name: "a volume that the claim could have is left to the binder",
		role: beside, given: nothing, then: behindOn(func(s *scene) { s.static("v", 1, retain, ofClass("gold")) }),
		want: claims + "later=Pending v=Pending a/later a/v",
	}, {
		name: "so is one that is reserved for the claim",
		role: beside, given: nothing, then: behindOn(func(s *scene) { s.static("v", 1, retain, heldFor("c", "")) }),
		want: claims + "later=Pending v=Pending:c a/later a/v",
	}, {
		name: "a claim that another provisioner has been given is left to it",
		role: beside, given: nothing, then: behindOn(nothing, saying(kube.StorageProvisioner, "example.com/other")), want: untouched,
	}, {
		name: "a class that another provisioner has taken is left to it",
		role: beside, then: behindOn(nothing), want: untouched,
		given: func(s *scene) {
			s.Classes.Put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "gold"}, Provisioner: "example.com/other"})
		},
	}, {
		name: "a claim that waits for its pod is not refused",
		role: beside, then: behindOn(nothing, selecting("a", "b")), want: untouched, quiet: true,
		given: func(s *scene) { s.Configured[0].WaitForConsumer = true },
	}, {
		name: "a binder that has long been silent is not behind",
		role: beside, given: nothing, then: behindOn(func(*scene) { sim.Pass(time.Minute) }), want: untouched,
	}})

	// Only undisturbed: after a failed write the binder may have fallen silent, and is waited for.
	ahead := story{role: beside, given: nothing, quiet: true, then: behindOn(nothing)}
	if got, want := ahead.run(t, (&saboteur{}).gate, true), claims+"later=Pending pvc-C=Pending:c/C a/later a/pvc-C"; got != want {
		t.Errorf("ahead of the binder: got %q, want %q", got, want)
	}
}
