//go:build e2e

package cloud

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/sdk/sdktest"
	"github.com/chandler-storage/chandler/test/cloud/faults"
	"github.com/chandler-storage/chandler/test/cloud/standin"
	"github.com/chandler-storage/chandler/test/lab/openstack"
)

// realCinder lets the stand-in for Nova attach its volumes.
type realCinder struct{ *openstack.Cloud }

func (c realCinder) Attach(volume, server string) error {
	return c.Demo.Call(http.MethodPost, c.Cinder+"/volumes/"+volume+"/action", `{"os-attach": {"instance_uuid": "`+server+`", "mountpoint": "/dev/vdb"}}`, nil)
}

func (c realCinder) Detach(volume, _ string) error {
	return c.Demo.Call(http.MethodPost, c.Cinder+"/volumes/"+volume+"/action", `{"os-detach": {}}`, nil)
}

func (c realCinder) On(server string) (ids []string, _ error) {
	var reply struct {
		Volumes []struct {
			ID          string
			Attachments [1]struct {
				Server string `json:"server_id"`
			}
		}
	}
	err := c.Demo.Call(http.MethodGet, c.Cinder+"/volumes/detail", "", &reply)
	for _, volume := range reply.Volumes {
		if volume.Attachments[0].Server == server {
			ids = append(ids, volume.ID)
		}
	}
	return ids, err
}

func startCinder(t *testing.T) (*account, *openstack.Cloud) {
	lab, a := openstack.Start(t), newOpenStackAccount(t)
	a.proxy = faults.Start(t, lab.Cinder, standin.ThrottleOpenStack)
	a.settings = values{
		"cloud": "lab", "clouds_file": writeFile(t, cloudsYAML(lab.Keystone)), "poll": "40ms", "lag": "300ms",
		"compute_endpoint": a.Nova(realCinder{lab}),
	}
	a.count = func() (n int) {
		for page := lab.Cinder + "/volumes"; page != ""; {
			var reply struct {
				Volumes []struct{}
				Next    [1]struct{ Href string } `json:"volumes_links"`
			}
			must(t, lab.Demo.Call(http.MethodGet, page, "", &reply))
			n, page = n+len(reply.Volumes), reply.Next[0].Href
		}
		return n
	}
	return a, lab
}

func TestAgainstCinder(t *testing.T) {
	t.Parallel()
	a, lab := startCinder(t)
	t.Run("conformance", func(t *testing.T) { a.conform(t, sdktest.Options{Settings: a.settings, Nodes: a.nodes}) })
	a.wantDisks(0)

	d := a.start(nil)
	_, err := d.Create(t.Context(), a.request(values{"type": "unschedulable"}))
	wantKind(t, err, sdk.Exhausted, "Could not find any available weighted backend")
	_, err = d.Create(t.Context(), a.request(values{"type": "absent"}))
	wantKind(t, err, sdk.Invalid, "absent")
	req := a.request(nil)
	req.Size = 20 * sdk.TiB
	_, err = d.Create(t.Context(), req)
	wantKind(t, err, sdk.Exhausted, "quota")
	a.wantDisks(0)

	req.Size, req.Node = sdk.GiB, sdk.Node{}
	_, ref := a.create(d, req)
	must(t, lab.Demo.Call(http.MethodPost, lab.Cinder+"/snapshots", `{"snapshot": {"volume_id": "`+ref.ID+`"}}`, nil))
	wantKind(t, a.delete(d, ref), sdk.InUse, "has the snapshots")

	var issued map[string]struct{ ID, Secret string }
	must(t, lab.Demo.Call(http.MethodPost, lab.Keystone+"/users/"+lab.UserID+"/application_credentials", `{"application_credential": {"name": "chandler"}}`, &issued))
	credential := issued["application_credential"]
	rotated := a.start(values{"region": "RegionOne", "clouds_file": writeFile(t, cloudsYAML(lab.Keystone)+
		"      application_credential_id: \""+credential.ID+"\"\n      application_credential_secret: \""+credential.Secret+"\"\n")})
	if got, want := locate(t, rotated), "openstack/"+lab.ProjectID+"/RegionOne"; got != want || locate(t, d) != want {
		t.Errorf("the location is %q, and with an application credential %q; want %q", locate(t, d), got, want)
	}
	_, err = a.open(t, values{"cloud": "lab", "clouds_file": writeFile(t, strings.Replace(cloudsYAML(lab.Keystone), "secret", "wrong", 1))})
	wantKind(t, err, sdk.Unknown, "signing in")
}

// This has a Cinder of its own, so that the two slowest tests run side by side.
func TestCinderThroughTheCore(t *testing.T) {
	t.Parallel()
	a, lab := startCinder(t)
	s := a.serve(t, values{"volume_endpoint": a.proxy.URL + "/v3/" + lab.ProjectID, "lag": "1s"},
		"OS_AUTH_URL="+lab.Keystone, "OS_USERNAME=demo", "OS_PASSWORD=secret", "OS_PROJECT_NAME=demo",
		"OS_USER_DOMAIN_NAME=Default", "OS_PROJECT_DOMAIN_ID=default")
	checkLifecycle(t, a, s)
	checkStorm(t, a, s)
}
