package flex

import "syscall"

// ownGroup lets a timeout kill the script's children too. It takes the script out
// of the group that the core kills, so the script has to die with the plugin.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
