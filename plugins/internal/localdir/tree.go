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
	return openRoot(t.Root(), create)
}

// Root returns the root as it was written.
func (t Tree) Root() string { return filepath.Clean(string(t)) }

// Aliases returns the root without symbolic links, if it has any.
func (t Tree) Aliases() []string {
	if resolved, err := filepath.EvalSymlinks(t.Root()); err == nil && resolved != t.Root() {
		return []string{resolved}
	}
	return nil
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
