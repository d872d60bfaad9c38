package backend

import (
	"fmt"
	"path"

	"github.com/chandler-storage/chandler/sdk"
)

// nonsense has an unknown outcome: the plugin may well have made something.
func nonsense(format string, args ...any) error {
	return sdk.Errorf(sdk.Unknown, "the plugin returned %s; report this to its author", fmt.Sprintf(format, args...))
}

func checkCapacity(capacity, asked int64) error {
	if capacity < asked {
		return nonsense("a capacity of %s, less than the %s asked for", sdk.Size(capacity), sdk.Size(asked))
	}
	return nil
}

func checkVolume(v sdk.Volume, asked int64) error {
	if v.ID == "" {
		return nonsense("a volume with no ID")
	}
	usable := true
	switch source := v.Source.(type) {
	case nil:
		return nonsense("a volume with no source that this chandler knows (in Go, a source is given by value)")
	case sdk.HostPath:
		usable = path.IsAbs(source.Path) && path.Clean(source.Path) != "/"
	case sdk.NFS:
		usable = source.Server != "" && path.IsAbs(source.Path)
	case sdk.CSI:
		usable = source.Driver != "" && source.Handle != ""
	}
	if !usable {
		return nonsense("the unusable source %T%+v", v.Source, v.Source)
	}
	return checkCapacity(v.Capacity, asked)
}
