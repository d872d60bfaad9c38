//go:build !linux

package flex

import "syscall"

// ownGroup lets a timeout kill the script's children too.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
