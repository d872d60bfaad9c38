package sim_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
)

// TestEveryPairOfStates puts one claim c and one retained volume v in every pair of states.
func TestEveryPairOfStates(t *testing.T) {
	lost := func(claim *kube.Claim) { claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost} }
	deleted := func(claim *kube.Claim) { claim.DeletionTimestamp = new(metav1.Now()) }
	claims := []struct {
		name  string
		given func(*scene)
	}{
		{"absent", func(*scene) {}},
		{"pending", func(s *scene) { s.claim("c", "", 1) }},
		{"naming v", func(s *scene) { s.claim("c", "", 1, naming("v")) }},
		{"naming another", func(s *scene) { s.claim("c", "", 1, naming("x")) }},
		{"bound", func(s *scene) { s.claim("c", "", 1, boundTo("v")) }},
		{"lost", func(s *scene) { s.claim("c", "", 1, boundTo("v"), lost) }},
		{"being deleted", func(s *scene) { s.claim("c", "", 1, boundTo("v"), deleted) }},
	}

	volume := func(changes ...func(*kube.Volume)) func(*scene) {
		return func(s *scene) { s.static("v", 1, retain, changes...) }
	}
	terminating := func(v *kube.Volume) { v.DeletionTimestamp = new(metav1.Now()) }
	const (
		both    = "c=Bound:v v=Bound:c/C"
		waiting = "c=Pending"
		wantsV  = "c=Pending:v"
		wantsX  = "c=Pending:x"
		isLost  = "c=Lost:v"
	)
	// unmoved is the row of a volume that no state of the claim has a hold on.
	unmoved := func(v string) []string {
		return []string{v, waiting + " " + v, wantsV + " " + v, wantsX + " " + v, isLost + " " + v, isLost + " " + v, v}
	}
	volumes := []struct {
		name  string
		given func(*scene)
		want  []string // one for each of claims
	}{
		{"absent", func(*scene) {}, unmoved("")},
		{"new", volume(),
			[]string{"v=Available", both, both, wantsX + " v=Available", both, both, "v=Available"}},
		{"available", volume(inPhase(corev1.VolumeAvailable)),
			[]string{"v=Available", both, both, wantsX + " v=Available", both, both, "v=Available"}},
		{"reserved for c", volume(heldFor("c", "")),
			[]string{"v=Available:c", both, both, wantsX + " v=Available:c", both, both, "v=Available:c"}},
		{"reserved for another", volume(heldFor("d", "")), unmoved("v=Available:d")},
		{"half bound to c", volume(heldFor("c", "C"), noting(kube.BoundByController, "yes")),
			[]string{"v=Released:c/C", both, both, wantsX + " v=Available", both, both, "v=Released:c/C"}},
		{"bound to c by hand", volume(heldFor("c", "C"), inPhase(corev1.VolumeBound)),
			[]string{"v=Released:c/C", both, both, wantsX + " v=Available:c", both, both, "v=Released:c/C"}},
		{"bound to another", func(s *scene) {
			volume(heldFor("d", "D"), inPhase(corev1.VolumeBound))(s)
			s.claim("d", "", 1, boundTo("v"))
		}, unmoved("d=Bound:v v=Bound:d/D")},
		{"bound to an earlier c", volume(heldFor("c", "old"), inPhase(corev1.VolumeBound)), unmoved("v=Released:c/old")},
		{"released", volume(heldFor("c", "old"), inPhase(corev1.VolumeReleased)), unmoved("v=Released:c/old")},
		{"failed", volume(heldFor("c", "old"), inPhase(corev1.VolumeFailed)), unmoved("v=Failed:c/old")},
		{"half recycled", volume(heldFor("c", "old"), inPhase(corev1.VolumeReleased), record.Release{From: "old", Recycling: true}.Write),
			unmoved("v=Released:c/old")},
		{"deleted while free", volume(inPhase(corev1.VolumeAvailable), terminating, func(v *kube.Volume) { v.Finalizers = []string{"example.com/slow"} }),
			[]string{"v=Available†", waiting + " v=Available†", wantsV + " v=Available†", wantsX + " v=Available†", "c=Bound:v v=Bound†:c/C", isLost + " v=Available†", "v=Available†"}},
		{"deleted while bound", volume(heldFor("c", "C"), inPhase(corev1.VolumeBound), terminating),
			[]string{"", "c=Bound:v v=Bound†:c/C", "c=Bound:v v=Bound†:c/C", wantsX, "c=Bound:v v=Bound†:c/C", "c=Bound:v v=Bound†:c/C", ""}},
	}

	var stories []story
	for _, v := range volumes {
		if len(v.want) != len(claims) {
			t.Fatalf("the row %q is not complete", v.name)
		}
		for i, c := range claims {
			want := v.want[i]
			if v.name != "absent" {
				want += " a/v" // no state of a retained volume costs its storage
			}
			stories = append(stories, story{name: "claim " + c.name + ", volume " + v.name, want: want, given: func(s *scene) {
				v.given(s)
				c.given(s)
			}})
		}
	}
	tell(t, stories)
}
