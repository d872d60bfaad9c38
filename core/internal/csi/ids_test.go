package csi

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/chandler-storage/chandler/internal/protocol"
	"github.com/chandler-storage/chandler/sdk"
)

func TestAnIDKeepsAllOfAReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ref := sdk.Ref{
			Name: volumeName(rapid.StringN(1, -1, 128).Draw(t, "name")), ID: rapid.StringN(1, -1, -1).Draw(t, "id"),
			Attributes: rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "attributes"),
		}
		parsed, ok := parseVolumeID(volumeID{ref, placeOf("here")}.String())
		if diff := cmp.Diff(ref, parsed.ref, cmpopts.EquateEmpty()); !ok || diff != "" || !protocol.IsDNSLabel(ref.Name) {
			t.Fatalf("%q, parsed: %v\n%s", ref.Name, ok, diff)
		}
	})
}

// Orchestrators store these.
func TestTheFormOfAnID(t *testing.T) {
	for want, ref := range map[string]sdk.Ref{
		"data/e3b0c442":                 {Name: "data", ID: "data"},
		"data/e3b0c442/a%2Fb?zone=eu+1": {Name: "data", ID: "a/b", Attributes: map[string]string{"zone": "eu 1"}},
	} {
		if got := (volumeID{ref, placeOf("")}).String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for _, text := range []string{"", "data", "../e3b0c442", "data/e3b0c442/", "data/e3b0c442/%zz", "data/e3b0c442?a=1&a=2"} {
		if _, ok := parseVolumeID(text); ok {
			t.Errorf("%q was taken for an ID", text)
		}
	}
}
