package nfs3

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/chandler-storage/chandler/sdk"
)

// errnos is keyed by nfsstat3, whose numbers are not those of every system.
var errnos = map[uint32]syscall.Errno{
	1: syscall.EPERM, 2: syscall.ENOENT, 5: syscall.EIO, 6: syscall.ENXIO, 13: syscall.EACCES, 17: syscall.EEXIST,
	18: syscall.EXDEV, 19: syscall.ENODEV, 20: syscall.ENOTDIR, 21: syscall.EISDIR, 22: syscall.EINVAL,
	27: syscall.EFBIG, 28: syscall.ENOSPC, 30: syscall.EROFS, 31: syscall.EMLINK, 63: syscall.ENAMETOOLONG,
	66: syscall.ENOTEMPTY, 69: syscall.EDQUOT, 70: syscall.ESTALE, 10001: syscall.ESTALE, 10004: syscall.ENOTSUP,
}

// statusTryLater is NFS3ERR_JUKEBOX: the server did nothing, and wants the call again.
const statusTryLater = 10008

func statusError(status uint32) error {
	if errno, known := errnos[status]; known {
		return errno
	}
	return fmt.Errorf("NFS error %d", status)
}

// explain adds the likely cause to a server's refusal.
func (d dir) explain(err error) error {
	config := d.client.config
	switch denied := errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES); {
	case denied && config.UID == 0:
		return fmt.Errorf("%w (%s probably has root squash: export %s to this machine with no_root_squash%s)",
			err, config.Server, config.Export, d.conn.portAdvice())
	case denied:
		return fmt.Errorf("%w (as_uid makes the plugin user %d%s)", err, config.UID, d.conn.portAdvice())
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w (export %s to this machine with rw)", err, config.Export)
	case errors.Is(err, syscall.ESTALE):
		return sdk.Errorf(sdk.Unavailable, "%w (a directory or the export was replaced on %s during the call)", err, config.Server)
	}
	return err
}

// portAdvice continues a message, if the source port may be to blame.
func (c *conn) portAdvice() string {
	if c.reserved {
		return ""
	}
	return `; if the export wants a source port below 1024, mark it "insecure", give the plugin CAP_NET_BIND_SERVICE, or set mounted_at`
}
