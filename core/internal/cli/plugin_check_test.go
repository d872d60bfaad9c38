package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/chandler-storage/chandler/core/internal/backend/fakeplugin"
)

// What these commands do with good input is in test/scaffold.
func TestPluginTestAndNewRefuseBadInput(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(fakeplugin.Install(t)))
	t.Chdir(t.TempDir())
	hcl := "backend \"fake\" \"filer\" { dir = \"/data\" }\nclass \"gold\" {\n  use \"filer\" {}\n}\n"
	if err := os.WriteFile("c.hcl", []byte(hcl), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args   string
		status int
		stderr string
	}{
		{"test filer", 2, "-c PATH"},
		{"test -c c.hcl filer", 2, "pass --yes"},
		{"test -c c.hcl filr -y", 1, `did you mean "filer"`},
		{"test -c c.hcl filer -y --class golf", 1, `did you mean "gold"`},
		{"test -c c.hcl filer -y --size 10GB", 2, "--size"},
		{"test -c c.hcl filer -y --size 0", 2, "--size"},
		{"test -c c.hcl filer -y --run nothing", 2, "matches no rule"},
		{"test -c c.hcl filer -y --run (", 2, "--run"},
		{"test -c c.hcl filer -y --node =i-1", 2, "has no name"},
		{"test -c c.hcl filer -y --node-label a=b", 2, "needs a --node"},
		{"test -c c.hcl filer -y --junit absent/report.xml", 1, "no such file"},
		{"new Acme", 2, "lower-case"},
		{"new acme --module example.com/acme", 2, "must end in"},
		{"new acme --sdk-path .", 1, "not a copy of chandler"},
	} {
		invoke(t, "plugin "+c.args, "").gives(c.status, "", c.stderr)
	}
	if files, _ := os.ReadDir("."); len(files) != 1 {
		t.Errorf("refused commands left %v", files)
	}
}
