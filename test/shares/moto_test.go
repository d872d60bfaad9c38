//go:build e2e

package shares

import (
	"errors"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	awsefs "github.com/aws/aws-sdk-go-v2/service/efs"

	"github.com/chandler-storage/chandler/plugins/efs"
	"github.com/chandler-storage/chandler/test/harness"
	"github.com/chandler-storage/chandler/test/lab/moto"
)

func TestEFSOnMoto(t *testing.T) {
	t.Parallel()
	server := moto.Start(t)
	api := awsefs.New(awsefs.Options{Region: moto.Region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")})
	made := harness.Must(api.CreateFileSystem(t.Context(), &awsefs.CreateFileSystemInput{}))(t)
	efsConforms(t, server.URL, *made.FileSystemId)
}

func TestEFSDeletesData(t *testing.T) {
	e, d := elastic(t)
	_, written := create(t, d, "pvc-1", `{"basePath":"/k8s"}`)
	_, neverMounted := create(t, d, "pvc-2", `{"basePath":"/other"}`)
	files, s := t.TempDir(), efsSettings(e)
	check(t, errors.Join(os.MkdirAll(files+"/k8s/pvc-1", 0o700), os.MkdirAll(files+"/k8s/pvc-10/kept", 0o700)))
	litter(t, files+"/k8s/pvc-1", files+"/k8s/pvc-10", 50000)
	s.DeleteData, s.MountedAt = true, bindMount(t, files)
	d = start(t, efs.Plugin("test"), s)
	check(t, errors.Join(remove(t, d, written), remove(t, d, neverMounted)))
	e.Do(func() {
		if entries(t, files+"/k8s") != 1 || entries(t, files+"/k8s/pvc-10") != 1 || len(e.Points) != 0 {
			t.Error("want both access points gone, and only the neighbour's files left")
		}
	})
}
