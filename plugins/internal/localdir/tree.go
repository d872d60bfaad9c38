package localdir

import (
	"context"
	"path/filepath"

	"github.com/chandler-storage/chandler/plugins/internal/dirvol"
	"github.com/chandler-storage/chandler/sdk"
)

// Tree is the absolute path of a root, whose volumes are host paths.
type Tree string

var _ dirvol.Tree = Tree("")

// Open returns the root, which may be a symbolic link or a mount point.
func (t Tree) Open(_ context.Context, create bool) (dirvol.Dir, error) {
	return openRoot(filepath.Clean(string(t)), create)
}

// Paths returns the root as it was written, and without symbolic links.
func (t Tree) Paths() []string {
	paths := []string{filepath.Clean(string(t))}
	if resolved, err := filepath.EvalSymlinks(paths[0]); err == nil && resolved != paths[0] {
		paths = append(paths, resolved)
	}
	return paths
}

// Source returns a [sdk.HostPath].
func (Tree) Source(path string) sdk.Source { return sdk.HostPath{Path: path} }

// Path returns a [sdk.HostPath]'s path.
func (Tree) Path(source sdk.Source) (string, bool) {
	host, ok := source.(sdk.HostPath)
	return host.Path, ok
}

// Prepare drops a former tenant's extended attributes, and sets an SELinux
// label that lets containers write.
func (Tree) Prepare(_ context.Context, volume dirvol.Dir) error {
	return dir(descriptor(volume)).prepare()
}
