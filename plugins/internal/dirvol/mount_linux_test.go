//go:build e2e

package dirvol_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/chandler-storage/chandler/plugins/internal/dirvol"
	"github.com/chandler-storage/chandler/sdk"
)

// bind mounts from at to, until the returned function is called or the test ends. It needs root.
func bind(t *testing.T, from, to string) (unmount func()) {
	t.Helper()
	check(t, unix.Mount(from, to, "", unix.MS_BIND, ""))
	unmount = func() { _ = unix.Unmount(to, unix.MNT_DETACH) } // the second call finds nothing
	t.Cleanup(unmount)
	return unmount
}

func TestMountPointsAreNeverEntered(t *testing.T) {
	f := newFixture(t)
	ref, path := f.create("a")
	check(t, os.Chmod(f.outside, 0o555))

	inner := filepath.Join(path, "sub", "mnt")
	check(t, os.MkdirAll(inner, 0o755))
	unmount := bind(t, f.outside, inner)
	wantKind(t, f.delete(ref), sdk.InUse, "unmount")
	wantKind(t, f.recycle(ref, "uid"), sdk.InUse, "unmount")
	unmount()

	unmount = bind(t, filepath.Join(f.outside, "precious"), write(t, path, "file"))
	wantKind(t, f.delete(ref), sdk.InUse, "unmount")
	unmount()

	unmount = bind(t, f.outside, path)
	wantKind(t, f.delete(ref), sdk.Invalid, "mount point")
	unmount()

	disk := filepath.Join(f.root, "disk")
	check(t, os.Mkdir(disk, 0o755))
	kept := write(t, f.outside, "sub", "file")
	unmount = bind(t, f.outside, disk)
	wantKind(t, f.recycle(static(disk), "uid"), sdk.Invalid, "mount point")
	wantKind(t, f.delete(static(disk+"/sub")), sdk.Invalid, "mount point")
	unmount()

	wantExists(t, kept, true)
	wantMode(t, f.outside, 0o555)
	check(t, f.delete(ref))
}

func TestFullFileSystemIsExhausted(t *testing.T) {
	f := newFixture(t)
	check(t, os.Mkdir(f.root, 0o755))
	check(t, unix.Mount("tmpfs", f.root, "tmpfs", 0, "size=4m,nr_inodes=8"))
	t.Cleanup(func() { check(t, unix.Unmount(f.root, 0)) })
	_, err := f.CreateWith(t.Context(), request("a"), dirvol.Parameters{Mode: 0o700})
	wantKind(t, err, sdk.Exhausted, "no room")
	f.wantBare()
}
