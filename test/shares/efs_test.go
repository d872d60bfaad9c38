package shares

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-storage/chandler/plugins/efs"
	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/sdk/sdktest"
	"github.com/chandler-storage/chandler/test/shares/standin"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "",
		"FILER_PASSWORD": standin.Password,
	} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func efsConforms(t *testing.T, endpoint, fileSystem string) {
	sdktest.Run(t, efs.Plugin("test"), sdktest.Options{
		Settings:   sdktest.Values{"file_system_id": fileSystem, "region": "eu-west-1", "endpoint": endpoint, "access_key_id": "test", "secret_access_key": "test"},
		Parameters: sdktest.Values{"basePath": "k8s/prod/"},
	})
}

func TestEFSConformance(t *testing.T) {
	t.Parallel()
	efsConforms(t, standin.StartEFS(t).URL, standin.FileSystem)
}

func efsSettings(e *standin.EFS) efs.Settings {
	s := efs.Settings{FileSystemID: standin.FileSystem}
	s.Region, s.Endpoint, s.AccessKeyID, s.SecretAccessKey = "eu-west-1", e.URL, "test", sdk.NewSecret("test")
	return s
}

func elastic(t *testing.T) (*standin.EFS, driver) {
	t.Parallel()
	e := standin.StartEFS(t)
	return e, start(t, efs.Plugin("test"), efsSettings(e))
}

func TestEFSVolume(t *testing.T) {
	e, d := elastic(t)
	e.Do(func() { e.Zone, e.Limit = "eu-west-1a", 1 })
	v, _ := create(t, d, "pvc-1", `{"basePath":"/k8s","directoryPerms":"750","uid":0,"gid":7}`)
	if diff := cmp.Diff(sdk.Volume{
		ID: v.ID, Capacity: 100 * sdk.MiB, Topologies: []sdk.Topology{{sdk.LabelZone: "eu-west-1a"}},
		Source: sdk.CSI{Driver: "efs.csi.aws.com", Handle: standin.FileSystem + "::" + v.ID},
	}, v); diff != "" {
		t.Error(diff)
	}
	e.Do(func() {
		p := e.Points[0]
		if got, want := fmt.Sprintf("%s %s %s %s", p.LifeCycleState, p.RootDirectory.Path, p.PosixUser, p.RootDirectory.CreationInfo),
			`available /k8s/pvc-1 {"Gid":7,"Uid":0} {"OwnerGid":7,"OwnerUid":0,"Permissions":"0750"}`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
	req := request("pvc-2", "")
	refused(t, errOf(d.Create(t.Context(), req)), sdk.Exhausted, "AccessPointLimitExceeded")
	req.Node.Labels = map[string]string{sdk.LabelZone: "eu-west-1b"}
	refused(t, errOf(d.Create(t.Context(), req)), sdk.Exhausted, "One Zone")
	for _, base := range []string{"/a/../b", "/a/b/c/d", "/0123456789012345678901234567890123456"} {
		refused(t, errOf(d.Create(t.Context(), request("pvc-2", `{"basePath":"`+base+`"}`))), sdk.Invalid, "basePath")
	}
}

func TestEFSTokenFindsWhatAListingMisses(t *testing.T) {
	e, d := elastic(t)
	first, _ := create(t, d, "pvc-1", "")
	e.Do(func() { e.StaleListings = true })
	if again, _ := create(t, start(t, efs.Plugin("test"), efsSettings(e)), "pvc-1", ""); again.ID != first.ID {
		t.Errorf("got %s, then %s", first.ID, again.ID)
	}
}

func TestEFSGroupsAreDistinct(t *testing.T) {
	e, d := elastic(t)
	const five = `{"gidRangeStart":1,"gidRangeEnd":5}`
	var wg sync.WaitGroup
	for i := range 5 {
		wg.Go(func() {
			if _, err := d.Create(t.Context(), request(fmt.Sprint("pvc-", i), five)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	// Only if the five have a group each is there none left.
	refused(t, errOf(start(t, efs.Plugin("test"), efsSettings(e)).Create(t.Context(), request("pvc-5", five))), sdk.Exhausted, "gidRangeEnd")
	check(t, remove(t, d, sdk.Ref{Name: "pvc-4"}))
	create(t, d, "pvc-5", five)
}

func TestEFSHoldsWhatItCannotSafelyDelete(t *testing.T) {
	e, d := elastic(t)
	_, ref := create(t, d, "pvc-1", "")
	s := efsSettings(e)
	s.DeleteData, s.MountedAt = true, t.TempDir()
	d = start(t, efs.Plugin("test"), s)
	var whole string
	e.Do(func() { whole = e.Add("/").ID })
	refused(t, errOf(d.Adopt(t.Context(), sdk.AdoptRequest{ID: whole, Name: "pvc-2", Size: 1})), sdk.Invalid, "whole file system")
	refused(t, remove(t, d, ref), sdk.Unavailable, "nothing is mounted")
	e.Do(func() { e.Add("/pvc-1/inner") })
	refused(t, remove(t, d, ref), sdk.InUse, "also those of")
	s.FileSystemID = "fs-00000000"
	refused(t, remove(t, start(t, efs.Plugin("test"), s), sdk.Ref{Name: ref.Name}), sdk.Unavailable, "FileSystemNotFound")
}
