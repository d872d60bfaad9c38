//go:build unix

package sdk

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/hashicorp/go-plugin"

	"github.com/chandler-storage/chandler/internal/protocol"
)

// watchLifeline ends the process and its children as soon as the core is gone,
// so that it cannot act beside the plugin of the next core. The core's guard
// process does the same; this covers the two being killed together.
func watchLifeline() {
	fd, err := strconv.Atoi(os.Getenv(protocol.EnvLifeline))
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	go func() {
		if _, err := io.Copy(io.Discard, os.NewFile(uintptr(fd), "lifeline")); err != nil {
			return // a wrapper script did not pass the descriptor on
		}
		if dir := os.Getenv(plugin.EnvUnixSocketDir); dir != "" {
			sockets, _ := os.ReadDir(dir)
			for _, socket := range sockets {
				if socket.Type() == os.ModeSocket {
					_ = os.Remove(filepath.Join(dir, socket.Name()))
				}
			}
			_ = os.Remove(dir)
			_ = os.Remove(filepath.Dir(dir))
		}
		_ = syscall.Kill(0, syscall.SIGKILL) // the core gave us a process group of our own
	}()
}
