package deploy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/chandler-storage/chandler/test/harness"
)

func TestReleaseBuildsEveryPlugin(t *testing.T) {
	var release struct{ Builds []struct{ Main string } }
	if err := yaml.Unmarshal(harness.Must(os.ReadFile("../.goreleaser.yaml"))(t), &release); err != nil {
		t.Fatal(err)
	}
	var built []string
	for _, build := range release.Builds {
		built = append(built, build.Main)
	}
	want := []string{"./core/cmd/chandler"}
	for _, dir := range harness.Must(filepath.Glob("../plugins/*/cmd/chandler-plugin-*"))(t) {
		want = append(want, strings.TrimPrefix(dir, "."))
	}
	if diff := cmp.Diff(want, built, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("each plugin needs a line under builds in .goreleaser.yaml (-want +got):\n%s", diff)
	}
}
