package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mountAt returns the topmost mount at the path, or nil. It does not touch the
// path itself, which hangs or fails once the storage behind it has gone.
func mountAt(path string) (*mountinfo.Info, error) {
	path = filepath.Clean(path)
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	path = filepath.Join(parent, filepath.Base(path))
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	if len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], nil
}

func sameContent(a, b *mountinfo.Info) bool {
	return a.Major == b.Major && a.Minor == b.Minor && a.Root == b.Root
}

// samePlace sees through a directory that is bound elsewhere too, where each mount shows twice.
func samePlace(a, b string) bool {
	here, hereErr := os.Stat(filepath.Dir(a))
	there, thereErr := os.Stat(filepath.Dir(b))
	return hereErr == nil && thereErr == nil && os.SameFile(here, there) && filepath.Base(a) == filepath.Base(b)
}

func mountedReadOnly(m *mountinfo.Info) bool {
	return slices.Contains(strings.Split(m.Options, ","), "ro")
}

// deviceNumber returns "MAJOR:MINOR" of a device node, or "" if it is not one.
func deviceNumber(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return ""
	}
	number := uint64(stat.Rdev) //nolint:unconvert // it is narrower on some systems
	return fmt.Sprintf("%d:%d", unix.Major(number), unix.Minor(number))
}

// backs reports whether the mount is of the file system on the device.
func backs(device string, m *mountinfo.Info) bool {
	return deviceNumber(device) == fmt.Sprintf("%d:%d", m.Major, m.Minor)
}

func isReadOnly(device string) bool {
	flag, _ := os.ReadFile("/sys/dev/block/" + deviceNumber(device) + "/ro") // without /sys, mount finds out
	return strings.TrimSpace(string(flag)) == "1"
}
