package record_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-storage/chandler/core/internal/kube"
	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/sdk"
)

func TestAnInTreeGCEDiskKeepsItsZone(t *testing.T) {
	for zones, want := range map[string]string{"": "db", "z1": "projects/UNSPECIFIED/zones/z1/disks/db", "z1__z2": "db"} {
		volume := &kube.Volume{}
		volume.Labels = map[string]string{corev1.LabelFailureDomainBetaZone: zones}
		volume.Spec.GCEPersistentDisk = &corev1.GCEPersistentDiskVolumeSource{PDName: "db"}
		if got := record.Source(volume).(sdk.CSI).Handle; got != want {
			t.Errorf("in %q the handle is %q, want %q", zones, got, want)
		}
	}
}

func TestPlacesNestByWholeNames(t *testing.T) {
	for _, c := range []struct {
		outer, inner sdk.Source
		want         bool
	}{
		{sdk.HostPath{Path: "/a/"}, sdk.HostPath{Path: "/a/b/../c"}, true},
		{sdk.HostPath{Path: "/a"}, sdk.HostPath{Path: "/ab"}, false},
		{sdk.NFS{Server: "Filer", Path: "/"}, sdk.NFS{Server: "filer", Path: "/x"}, true},
		{sdk.NFS{Server: "filer", Path: "/"}, sdk.NFS{Server: "filer2", Path: "/x"}, false},
		{sdk.CSI{Driver: "d", Handle: "a"}, sdk.CSI{Driver: "d", Handle: "a/b"}, false},
		{sdk.CSI{Driver: "ebs.csi.aws.com", Handle: "aws://z1/vol-1"}, sdk.CSI{Driver: "ebs.csi.aws.com", Handle: "vol-1"}, true},
		{nil, nil, false},
	} {
		if got := record.PlaceOf(c.outer).Contains(record.PlaceOf(c.inner)); got != c.want {
			t.Errorf("%v contains %v: %t", c.outer, c.inner, got)
		}
	}
}
