package localdir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func open(t *testing.T, path string) dir {
	t.Helper()
	d, err := openRoot(path, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d.(dir)
}

func TestOldKernelsAreToldOfMountPointsToo(t *testing.T) {
	base := t.TempDir()
	if err := errors.Join(os.Mkdir(filepath.Join(base, "plain"), 0o700), os.Symlink("plain", filepath.Join(base, "link"))); err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		parent, name string
		want         error
	}{{base, "plain", nil}, {base, "link", unix.ENOTDIR}, {base, "absent", unix.ENOENT}, {"/", "proc", unix.EXDEV}} {
		parent := open(t, tt.parent)
		for _, openChild := range []func(string) (dir, error){parent.openChild, parent.openChildByMountID} {
			child, err := openChild(tt.name)
			if !errors.Is(err, tt.want) {
				t.Errorf("%s: got %v, want %v", tt.name, err, tt.want)
			}
			if err == nil {
				child.Close()
			}
		}
	}
}

func TestPrepareDropsATenantsAttributes(t *testing.T) {
	path := t.TempDir()
	if err := unix.Setxattr(path, "user.secret", []byte("x"), 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
		t.Fatal(err)
	}
	if err := Tree(path).Prepare(t.Context(), open(t, path)); err != nil {
		t.Fatal(err)
	}
	if _, err := unix.Getxattr(path, "user.secret", nil); err == nil {
		t.Error("the attribute is still there")
	}
}
