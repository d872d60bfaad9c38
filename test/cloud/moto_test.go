//go:build e2e

package cloud

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/sdk/sdktest"
	"github.com/chandler-storage/chandler/test/cloud/faults"
	"github.com/chandler-storage/chandler/test/cloud/standin"
	"github.com/chandler-storage/chandler/test/lab/moto"
)

func TestAgainstMoto(t *testing.T) {
	t.Parallel()
	server := moto.Start(t)
	call := func(action string, arguments url.Values) string {
		reply, err := server.EC2(action, arguments)
		must(t, err)
		return reply
	}
	a := &account{plugin: ebsPlugin, t: t, zones: standin.EC2Zones, proxy: faults.Start(t, server.URL, standin.ThrottleEC2)}
	a.settings = awsSettings(a.proxy.URL)
	bootDisks := 0
	a.count = func() int { return strings.Count(call("DescribeVolumes", nil), "<createTime>") - bootDisks }
	for range 2 {
		reply := call("RunInstances", url.Values{
			"ImageId": {"ami-12345678"}, "InstanceType": {"m5.large"}, "MinCount": {"1"}, "MaxCount": {"1"}, "Placement.AvailabilityZone": {a.zones[0]},
		})
		id := regexp.MustCompile(`<instanceId>(.*?)<`).FindStringSubmatch(reply)[1]
		a.nodes = append(a.nodes, sdk.Node{Name: id, ProviderID: "aws:///" + a.zones[0] + "/" + id})
	}
	bootDisks = a.count()

	t.Run("conformance", func(t *testing.T) { a.conform(t, sdktest.Options{Settings: a.settings, Nodes: a.nodes}) })
	a.wantDisks(0)

	d := a.start(values{"role_arn": "arn:aws:iam::123456789012:role/chandler"})
	if got, want := locate(t, d), locate(t, a.start(nil)); got != want {
		t.Errorf("under a role the location is %q; want %q", got, want)
	}
	req := a.request(nil)
	req.Node = sdk.Node{}
	_, spread := a.create(d, req)
	must(t, a.delete(d, spread))
	_, ref := a.create(d, a.request(nil))
	_, err := a.attach(d, ref, 0)
	must(t, err)
	call("TerminateInstances", url.Values{"InstanceId.1": {a.nodes[0].Name}})
	must(t, a.detach(d, ref, 0))
	must(t, a.delete(d, ref))
	bootDisks--

	a.settings["poll"], a.settings["lag"] = "100ms", "1s"
	s := a.serve(t, a.settings)
	checkLifecycle(t, a, s)
	checkStorm(t, a, s)
}
