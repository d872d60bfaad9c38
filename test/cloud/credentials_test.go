package cloud

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/test/cloud/standin"
	"github.com/chandler-storage/chandler/test/harness"
)

func locate(t testing.TB, d driver) string {
	t.Helper()
	at, err := d.Locate(t.Context(), sdk.LocateRequest{})
	must(t, err)
	return at.Location
}

// The core also has to pass these variables on to the plugin.
func TestAnEmptyBackendUsesTheUsualChain(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		settings, env, location := values{}, []string{}, ""
		switch a.name {
		case "ebs":
			profile := "[profile shop]\nregion = eu-west-1\naws_access_key_id = AKIA111122223333\naws_secret_access_key = hush-hush\n"
			env, location = []string{"AWS_PROFILE=shop", "AWS_CONFIG_FILE=" + writeFile(t, profile), "AWS_ENDPOINT_URL=" + a.proxy.URL}, "aws/111122223333/eu-west-1"
		case "gcepd":
			settings["endpoint"] = a.proxy.URL // Google has no variable for it
			env, location = []string{"GOOGLE_APPLICATION_CREDENTIALS=" + writeFile(t, a.settings["credentials"].(string))}, "gce/shop-prod"
		case "cinder":
			settings["lag"] = "100ms" // a new process waits that long before it makes a volume
			env, location = []string{"OS_CLOUD=lab", "OS_CLIENT_CONFIG_FILE=" + a.settings["clouds_file"].(string)}, "openstack/"+standin.CinderProject+"/RegionOne"
		}
		s := a.serve(t, settings, env...)
		s.Create(harness.NewClaim("data", "disks", "1Gi"))
		if got := s.Bound("data").Annotations["chandler.storage/location"]; got != location {
			t.Errorf("the location is %q; want %q", got, location)
		}
	})
}

func TestAWSLocationFollowsTheAccountAndNotTheKey(t *testing.T) {
	t.Parallel()
	a := startEC2(t)
	first := locate(t, a.start(nil))
	rotated, other := locate(t, a.start(values{"access_key_id": "ASIA111122223333"})), locate(t, a.start(values{"access_key_id": "AKIA999"}))
	if rotated != first || other == first {
		t.Errorf("the location is %q; with a new key %q; in another account %q", first, rotated, other)
	}
}

func TestCloudsYAMLAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	a := startOpenStack(t)
	clean := cloudsYAML(a.proxy.URL + "/v3")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	must(t, err)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": string(wide),
		"from Horizon": clean + "      user_domain_id: default\n      project_domain_id: default\n      user_id: \"0a1b\"\n",
	} {
		if got := locate(t, a.start(values{"clouds_file": writeFile(t, text)})); !strings.HasSuffix(got, "/RegionOne") {
			t.Errorf("%s: the location is %q", name, got)
		}
	}
	_, err = a.open(t, values{"cloud": "lab", "clouds_file": writeFile(t, "clouds:\n  lab:\n    region_name: RegionOne\n")})
	wantKind(t, err, sdk.Unknown, "no auth section")
	_, err = a.open(t, values{"cloud": "lab", "clouds_file": writeFile(t, "")})
	wantKind(t, err, sdk.Unknown, "is empty")
	_, err = a.open(t, values{})
	wantKind(t, err, sdk.Unknown, "OS_AUTH_URL")
}
