package shares

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/test/harness"
)

func shipped(t *testing.T, path string) string {
	return string(harness.Must(os.ReadFile(filepath.Join(harness.Root(), path)))(t))
}

func TestPages(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"nfs", "ontap", "efs"} {
		cli, config := harness.Client{T: t, Bin: harness.Build(t, name)}, filepath.Join(t.TempDir(), "chandler.hcl")
		if cli.Run("plugin", "docs", name) != strings.TrimSpace(shipped(t, "docs/reference/"+name+".md")) {
			t.Errorf("docs/reference/%s.md is not what `chandler plugin docs %[1]s` prints", name)
		}
		example := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindStringSubmatch(shipped(t, "docs/plugins/"+name+".md"))[1]
		check(t, os.WriteFile(config, []byte(example), 0o600))
		cli.Run("validate", "-c", config)
	}
}
