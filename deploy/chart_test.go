//go:build e2e

package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/test/lab"
)

func render(t *testing.T, config string, args ...string) (string, error) {
	path := filepath.Join(t.TempDir(), "chandler.hcl")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(lab.Program(t, "helm"), append([]string{"template", "chandler", "chart", "--set-file", "config=" + path}, args...)...).CombinedOutput()
	return string(out), err
}

func TestChartFindsTheProvisioner(t *testing.T) {
	for config, want := range map[string]string{
		`provisioner = "a.test" # ours`:                             "a.test",
		"\ufeffProvisioner\u00a0= \"a.test\"\r\n":                   "a.test",
		"\xff\xfe" + utf16("provisioner = \"a.test\"\r\n"):          "a.test",
		"b \"x\" {\n url = \"a://{\"\n}\nprovisioner = \"a.test\"":  "a.test",
		"# provisioner = \"a.test\"\n/*\nprovisioner = \"b\"\n*/":   "chandler.storage",
		"backend \"x\" \"y\" {\n provisioner = \"a\"\n core {}\n}":  "chandler.storage",
		"backend \"x\" \"provisioner\" {}\ninstallation = \"prod\"": "chandler.storage",
	} {
		if out, err := render(t, config); err != nil || !strings.Contains(out, `resourceNames: ["`+want+`"]`) {
			t.Errorf("%q should give the Lease %s: %v\n%.300s", config, want, err, out)
		}
	}
}

func utf16(ascii string) string { return strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }

func TestChartRefusesMistakes(t *testing.T) {
	for _, test := range []struct{ config, value, want string }{
		{"\n", "replicas=2", "--set-file config="},
		{`provisioner = env("NAME")`, "replicas=2", "plain text"},
		{"#", "takeover.attach=true", "needs takeover.binder"},
		{"#", "replicaCount=3", "replicaCount"},
	} {
		if out, err := render(t, test.config, "--set", test.value); err == nil || !strings.Contains(out, test.want) {
			t.Errorf("%q with %s should be refused with %q: %v\n%.300s", test.config, test.value, test.want, err, out)
		}
	}
}
