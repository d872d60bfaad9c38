// Package hostpath provisions directories on the machine that runs the plugin.
package hostpath

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chandler-storage/chandler/plugins/internal/dirvol"
	"github.com/chandler-storage/chandler/plugins/internal/localdir"
	"github.com/chandler-storage/chandler/sdk"
)

// Settings is the body of a hostpath backend.
type Settings struct {
	Root       string `chandler:"root,required" doc:"Absolute path of the directory that holds the volumes. It is made on first use."`
	Overcommit bool   `chandler:"overcommit" doc:"Accept a claim that is larger than the room left on the file system."`
}

// Validate checks the root's path.
func (s Settings) Validate() error {
	const example = `such as "/var/lib/chandler/volumes"`
	switch {
	case !filepath.IsAbs(s.Root):
		return sdk.FieldErrorf("root", "%q is relative; give an absolute path, %s", s.Root, example)
	case filepath.Clean(s.Root) == "/":
		return sdk.FieldErrorf("root", "%q is the whole machine; give a directory for volumes alone, %s", s.Root, example)
	case slices.Contains(strings.Split(s.Root, "/"), ".."):
		return sdk.FieldErrorf("root", `%q has ".." in it; give the plain path, %s`, s.Root, example)
	}
	return nil
}

// Plugin describes the plugin at the given version.
func Plugin(version string) sdk.Plugin[Settings] {
	return sdk.Plugin[Settings]{
		Name:       "hostpath",
		Version:    version,
		Summary:    "Each volume is a directory on the machine that runs the plugin.",
		Parameters: dirvol.Parameters{},
		NodeLocal:  true,
		New: func(_ context.Context, setup sdk.Setup[Settings]) (sdk.Creater, error) {
			root := filepath.Clean(setup.Settings.Root)
			options := dirvol.Options{Installation: setup.Installation, Overcommit: setup.Settings.Overcommit}
			return &driver{Volumes: dirvol.New(localdir.Tree(root), options), root: root}, nil
		},
	}
}

// driver adds one rule to [dirvol.Volumes]. A root that is moved or copied keeps
// its marker, while pods still use the path that the PersistentVolume was given.
// So each volume carries that path, and is reclaimed only if doing so under the
// new root also takes care of what is at the old one.
type driver struct {
	*dirvol.Volumes
	root string
}

const pathAttribute = "path"

func (d *driver) Create(ctx context.Context, req sdk.CreateRequest) (sdk.Volume, error) {
	return withPath(d.Volumes.Create(ctx, req))
}

func (d *driver) Adopt(ctx context.Context, req sdk.AdoptRequest) (sdk.Volume, error) {
	return withPath(d.Volumes.Adopt(ctx, req))
}

func withPath(volume sdk.Volume, err error) (sdk.Volume, error) {
	if err != nil {
		return sdk.Volume{}, err
	}
	volume.Attributes = map[string]string{pathAttribute: volume.Source.(sdk.HostPath).Path}
	return volume, nil
}

func (d *driver) Delete(ctx context.Context, req sdk.DeleteRequest) (sdk.DeleteResponse, error) {
	// If nothing is at the old path, the data moved with the root.
	if err := d.checkPath(req.Volume); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sdk.DeleteResponse{}, err
	}
	return d.Volumes.Delete(ctx, req)
}

func (d *driver) Recycle(ctx context.Context, req sdk.RecycleRequest) (sdk.RecycleResponse, error) {
	if err := d.checkPath(req.Volume); err != nil {
		return sdk.RecycleResponse{}, err
	}
	return d.Volumes.Recycle(ctx, req)
}

// checkPath fails unless the volume's recorded path leads to its directory under the root.
func (d *driver) checkPath(ref sdk.Ref) error {
	recorded, current := ref.Attributes[pathAttribute], filepath.Join(d.root, ref.ID)
	if recorded == "" || recorded == current {
		return nil
	}
	there, err := os.Stat(recorded)
	if err == nil {
		if here, err := os.Stat(current); err == nil && os.SameFile(here, there) {
			return nil
		}
		err = errors.New("it is another directory")
	}
	return sdk.Errorf(sdk.Unavailable, "pods reach this volume at %s, which does not lead to %s (%w); make %s a symbolic link to the new root",
		recorded, current, err, filepath.Dir(recorded))
}
