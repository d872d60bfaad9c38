package cloud

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/sdk"
)

func TestClassesCarryOver(t *testing.T) {
	t.Parallel()
	const key = "projects/p/locations/l/keyRings/r/cryptoKeys/k"
	for name, test := range map[string]struct {
		plugin     string
		parameters values
		gib        int64
		// request holds parts of what the cloud must be asked.
		request []string
	}{
		"gp3 by default":   {"ebs", nil, 1, []string{"VolumeType=gp3", "Size=1&"}},
		"any letter case":  {"ebs", values{"TYPE": "GP3", "Throughput": "250", "ENCRYPTED": "true", "kmskeyid": "alias/db"}, 1, []string{"Throughput=250", "Encrypted=true", "KmsKeyId=alias/db"}},
		"least size":       {"ebs", values{"type": "st1"}, 125, nil},
		"IOPS are capped":  {"ebs", values{"type": "io1", "iops": "9000"}, 4, []string{"Iops=200&"}},
		"IOPS are raised":  {"ebs", values{"type": "io2", "iopsPerGB": "10", "allowAutoIOPSPerGBIncrease": "true"}, 4, []string{"Iops=100&"}},
		"tag templates":    {"ebs", values{"tagSpecification_1": "owner={{ .PVCNamespace | toUpper }}={{ .PVCName }}"}, 1, []string{"Value=SHOP=data"}},
		"pd-standard":      {"gcepd", nil, 10, []string{"diskTypes/pd-standard"}},
		"regional":         {"gcepd", values{"Type": "PD-SSD", "Replication-Type": "regional-pd", "labels": "team=db"}, 10, []string{"regions/europe-west1/diskTypes/pd-ssd", "zones/europe-west1-b", `"team":"db"`}},
		"hyperdisk":        {"gcepd", values{"type": "hyperdisk-balanced", "provisioned-iops-on-create": "2000", "provisioned-throughput-on-create": "140Mi"}, 4, []string{`"provisionedIops":"2000"`, `"provisionedThroughput":"140"`}},
		"key and tags":     {"gcepd", values{"disk-encryption-kms-key": key, "resource-tags": "123/env/prod"}, 10, []string{key, `"123/env":"prod"`}},
		"type and zone":    {"cinder", values{"Type": "fast", "availability": "nova"}, 1, []string{`"volume_type":"fast"`, `"availability_zone":"nova"`}},
		"further metadata": {"cinder", values{"metadata": values{"team": "db"}}, 1, []string{`"team":"db"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := standIns[test.plugin](t)
			volume, _ := a.create(a.start(nil), a.request(test.parameters))
			disk := a.Disks()[0]
			if volume.Capacity != test.gib*sdk.GiB || disk.GiB != test.gib || len(volume.Topologies) != len(disk.Zones) {
				t.Errorf("got %+v for a disk of %d GiB in %q; want %d GiB", volume, disk.GiB, disk.Zones, test.gib)
			}
			request, err := url.QueryUnescape(strings.ReplaceAll(disk.Request, " ", ""))
			must(t, err)
			for _, part := range test.request {
				if !strings.Contains(request, part) {
					t.Errorf("the request lacks %s: %s", part, request)
				}
			}
		})
	}
}

func TestBadClassesAreRefusedWithoutACloud(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		plugin     plugin
		parameters values
		want       string
	}{
		{ebsPlugin, values{"type": "gp4"}, "not allowed"},
		{ebsPlugin, values{"type": "io2"}, "need iops"},
		{ebsPlugin, values{"type": "gp2", "iops": 3000}, "cannot be set"},
		{ebsPlugin, values{"iops": 3000, "iopsPerGB": 5}, "keep one"},
		{ebsPlugin, values{"throughput": 50}, "from 125"},
		{ebsPlugin, values{"kmsKeyId": "alias/db"}, "needs encrypted"},
		{ebsPlugin, values{"zones": "eu-west-1"}, "not a zone"},
		{ebsPlugin, values{"tagSpecification_1": "owner"}, "key=value"},
		{ebsPlugin, values{"tagSpecification_1": "a={{ .Claim }}"}, "Claim"},
		{ebsPlugin, values{"tags": "chandler-installation=other"}, "reserved"},
		{gcepdPlugin, values{"type": "ssd"}, "not a disk type"},
		{gcepdPlugin, values{"labels": "Team=db"}, "lower-case"},
		{gcepdPlugin, values{"labels": "chandler-volume=x"}, "reserved"},
		{gcepdPlugin, values{"type": "hyperdisk-balanced", "provisioned-throughput-on-create": "250"}, "give a unit"},
		{gcepdPlugin, values{"replication-type": "regional-pd", "zones": "europe-west1-b"}, "needs two"},
		{gcepdPlugin, values{"storage-pools": "fast"}, "storagePools/N"},
		{gcepdPlugin, values{"resource-tags": "env=prod"}, "PARENT/KEY/VALUE"},
		{cinderPlugin, values{"availability": "nova", "zones": "nova"}, "keep one"},
		{cinderPlugin, values{"metadata": "chandler-volume=x"}, "reserved"},
		{cinderPlugin, values{"metadata": "a'b=x"}, "only letters"},
	} {
		wantKind(t, test.plugin.check(test.parameters), sdk.Invalid, test.want)
	}
}

func TestEBSKeepsIOPSPerGiBAsItGrows(t *testing.T) {
	t.Parallel()
	a := startEC2(t)
	d := a.start(nil)
	_, ref := a.create(d, a.request(values{"type": "io2", "iopsPerGB": 50, "allowAutoIOPSIncreaseOnModify": true}))
	_, err := d.Resize(t.Context(), sdk.ResizeRequest{Volume: ref, Size: 100 * sdk.GiB})
	if request := a.Disks()[0].Request; err != nil || !strings.Contains(request, "Iops=5000&") {
		t.Errorf("got %v, after the request %s", err, request)
	}
}

func TestCinderZonesThatAreNotNovas(t *testing.T) {
	t.Parallel()
	a := startOpenStack(t)
	volume, _ := a.create(a.start(values{"ignore_volume_az": true}), a.request(values{"availability": "zone-b"}))
	if zones := a.Disks()[0].Zones; zones[0] != "zone-b" || volume.Topologies != nil {
		t.Errorf("the volume is in %q, with the affinity %v", zones, volume.Topologies)
	}
}
