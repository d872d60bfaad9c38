package localdir

import (
	"github.com/moby/sys/mountinfo"

	"github.com/chandler-storage/chandler/plugins/internal/dirvol"
	"github.com/chandler-storage/chandler/sdk"
)

// OpenMount returns the top of what is mounted at path. It refuses a bare mount
// point, in which a server's files would all seem to be gone.
func OpenMount(path string) (dirvol.Dir, error) {
	mounted, err := mountinfo.Mounted(path)
	switch {
	case err != nil:
		// Not wrapped, for the same reason.
		return nil, sdk.Errorf(sdk.Unavailable, "cannot use the mount at %s: %s", path, err.Error())
	case !mounted:
		return nil, sdk.Errorf(sdk.Unavailable, "nothing is mounted at %s; mount the share there", path)
	}
	return openRoot(path, false)
}
