// Package formats_test opens what earlier releases stored. Each directory in testdata
// is a format as it was released, and must never change: add one for a new format.
//
// Each holds a server killed with five claims: one bound, one kept for undoing, one
// retained, one whose Create has not answered, and one that was deleted in that state.
package formats_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-storage/chandler/test/harness"
)

func eachFormat(t *testing.T, check func(t *testing.T, format, dir, config string)) {
	for _, entry := range harness.Must(os.ReadDir("testdata"))(t) {
		t.Run(entry.Name(), func(t *testing.T) {
			format, dir := filepath.Join("testdata", entry.Name()), t.TempDir()
			t.Setenv("FIXTURE", dir)
			if out, err := exec.Command("tar", "-xzf", filepath.Join(format, "directory.tar.gz"), "-C", dir).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			check(t, format, dir, string(harness.Must(os.ReadFile(filepath.Join(format, "chandler.hcl")))(t)))
		})
	}
}

// usable checks that each claim has its data, and that its storage can then be deleted.
func usable(t *testing.T, s *harness.Server, claims ...string) {
	for _, claim := range claims {
		volume := s.Bound(claim)
		storage := filepath.Join(s.Dir, "volumes", filepath.Base(volume.Spec.HostPath.Path))
		if data, _ := os.ReadFile(filepath.Join(storage, "data")); string(data) != claim {
			t.Errorf("claim %s has the data %q", claim, data)
		}
		s.Release(claim)
		if volume := s.AwaitVolume(volume.Name, "released", func(v *corev1.PersistentVolume) bool {
			return v == nil || v.Status.Phase == corev1.VolumeReleased && claim != "bound"
		}); volume != nil {
			s.Run("reclaim", volume.Name, "--yes")
		}
		if _, err := os.Stat(storage); err == nil {
			t.Errorf("the storage of claim %s is still there", claim)
		}
	}
}

func restoreReleased(s *harness.Server) {
	for _, volume := range s.Volumes() {
		if claim := volume.Spec.ClaimRef.Name; claim == "kept" || claim == "retained" {
			s.Run("restore", volume.Name)
		}
	}
}

func TestADataDirectoryOpens(t *testing.T) {
	eachFormat(t, func(t *testing.T, _, dir, config string) {
		s := harness.Start(t, harness.Options{Dir: dir, Config: config, Plugins: []string{"faulty"}})
		if explained := s.Run("explain", "kept"); !strings.Contains(explained, "it is kept until 2126-") {
			t.Errorf("the deadline is lost: %s", explained)
		}
		s.Bound("unfinished")
		restoreReleased(s)
		usable(t, s, "bound", "kept", "retained")
		harness.Eventually(t, "the abandoned volume to be undone", func() bool { return len(harness.Directories(t, filepath.Join(dir, "volumes"))) == 1 })
	})
}

func TestExportedObjectsOpen(t *testing.T) {
	eachFormat(t, func(t *testing.T, format, dir, config string) {
		if err := os.RemoveAll(filepath.Join(dir, "data")); err != nil {
			t.Fatal(err)
		}
		objects := filepath.Join(format, "objects.yaml")
		installation := regexp.MustCompile(`chandler.storage/installation: (\S+)`).FindSubmatch(harness.Must(os.ReadFile(objects))(t))[1]
		s := harness.Start(t, harness.Options{Dir: dir, Config: `installation = "` + string(installation) + "\"\n" + config, Plugins: []string{"faulty"}})
		s.Run("apply", "-f", objects)
		s.Run("restore", "--all")
		restoreReleased(s)
		usable(t, s, "bound", "kept", "retained")
	})
}
