package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chandler-storage/chandler/internal/protocol"
	"github.com/chandler-storage/chandler/internal/suggest"
)

// Plugins finds plugins' executables. The zero value looks beside chandler, then on PATH.
type Plugins struct {
	// Dir is searched first.
	Dir string
	// Pins are the plugin blocks, by name.
	Pins map[string]Pin
}

// Pin is a plugin block. Either field may be empty.
type Pin struct {
	Path   string
	SHA256 string
}

// Backend returns a backend on the plugin, with the defaults and no settings.
// If the plugin is not found, it lacks only its Path.
func (p Plugins) Backend(plugin, name string) (b Backend, err error) {
	b = Backend{
		Name: name, Plugin: plugin, SHA256: p.Pins[plugin].SHA256, Reattach: reattachSocket(plugin, name),
		Parallel: DefaultParallel, Timeout: DefaultTimeout, Settle: DefaultSettle, SettleUnset: true,
		RecycleAttempts: DefaultRecycleAttempts,
	}
	if b.Reattach == "" {
		b.Path, err = p.Find(plugin)
	}
	return b, err
}

// reattachSocket prefers the backend's name, which tells two backends on one plugin apart.
func reattachSocket(plugin, backend string) string {
	var found string
	for pair := range strings.SplitSeq(os.Getenv(protocol.EnvReattach), ",") {
		switch name, socket, _ := strings.Cut(strings.TrimSpace(pair), "="); name {
		case backend:
			return socket
		case plugin:
			found = socket
		}
	}
	return found
}

// Find returns the absolute path of a plugin's executable.
func (p Plugins) Find(name string) (string, error) {
	if path := p.Pins[name].Path; path != "" {
		if err := checkExecutable(path); err != nil {
			return "", fmt.Errorf("plugin %q is pinned to %s: %w", name, path, err)
		}
		return path, nil
	}
	advice := "install it in plugin_dir, beside chandler or on PATH"
	if protocol.IsDNSLabel(name) {
		for _, dir := range p.dirs() {
			path := filepath.Join(dir, protocol.ExecutablePrefix+name)
			if err := checkExecutable(path); err == nil {
				return path, nil
			} else if _, statErr := os.Lstat(path); statErr == nil {
				advice = fmt.Sprintf("%s is there, but: %v", path, err)
			}
		}
	}
	if nearest := suggest.Nearest(name, p.Names()); nearest != "" {
		advice = fmt.Sprintf("did you mean %q? Otherwise %s", nearest, advice)
	}
	return "", fmt.Errorf("cannot find the executable %q; %s", protocol.ExecutablePrefix+name, advice)
}

// Names lists the plugins that are installed or pinned to a path, in order.
func (p Plugins) Names() []string {
	names := map[string]bool{}
	for name, pin := range p.Pins {
		if pin.Path != "" {
			names[name] = true
		}
	}
	for _, dir := range p.dirs() {
		entries, _ := os.ReadDir(dir) // PATH often names directories that do not exist
		for _, entry := range entries {
			name, ok := strings.CutPrefix(entry.Name(), protocol.ExecutablePrefix)
			if ok && protocol.IsDNSLabel(name) && checkExecutable(filepath.Join(dir, entry.Name())) == nil {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (p Plugins) dirs() []string {
	dirs := []string{p.Dir}
	if self, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Dir(self))
	}
	dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	// As in os/exec, a relative entry would run whatever lies in the working directory.
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

func checkExecutable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return withoutPath(err)
	case !info.Mode().IsRegular():
		return errors.New("it is not a file")
	case info.Mode()&0o111 == 0:
		return errors.New("it is not executable; run chmod +x on it")
	}
	return nil
}
