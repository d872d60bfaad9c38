//go:build unix

package sdk

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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
		removeSocketDir(os.Getenv(plugin.EnvUnixSocketDir))
		_ = syscall.Kill(0, syscall.SIGKILL) // the core gave us a process group of our own
	}()
}

// removeSocketDir removes go-plugin's files, their directory, and the core's
// directory around it. It tries again because go-plugin may just be making one.
func removeSocketDir(dir string) {
	for range 3 {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "plugin") {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
		_ = os.Remove(dir)
	}
	if parent := filepath.Dir(dir); strings.HasPrefix(filepath.Base(parent), protocol.SocketDirPrefix) {
		_ = os.Remove(parent)
	}
}
