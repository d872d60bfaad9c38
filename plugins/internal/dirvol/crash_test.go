package dirvol_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/chandler-storage/chandler/plugins/internal/dirvol"
	"github.com/chandler-storage/chandler/plugins/internal/localdir"
	"github.com/chandler-storage/chandler/sdk"
)

// hookedTree calls before ahead of every change, and fails the change with its error.
type hookedTree struct {
	localdir.Tree
	before func(op string) error
}

type hookedDir struct {
	dirvol.Dir
	before func(op string) error
}

func (h hookedTree) Open(ctx context.Context, create bool) (dirvol.Dir, error) {
	dir, err := h.Tree.Open(ctx, create)
	return hookedDir{dir, h.before}, err
}

func (h hookedTree) Prepare(ctx context.Context, dir dirvol.Dir) error {
	return h.Tree.Prepare(ctx, dir.(hookedDir).Dir)
}

func (h hookedDir) Open(ctx context.Context, name string) (dirvol.Dir, error) {
	dir, err := h.Dir.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return hookedDir{dir, h.before}, nil
}

func (h hookedDir) do(op string, change func() error) error {
	if err := h.before(op); err != nil {
		return err
	}
	return change()
}

func (h hookedDir) Mkdir(ctx context.Context, name string) error {
	return h.do("mkdir", func() error { return h.Dir.Mkdir(ctx, name) })
}

func (h hookedDir) Rmdir(ctx context.Context, name string) error {
	return h.do("rmdir", func() error { return h.Dir.Rmdir(ctx, name) })
}

func (h hookedDir) Unlink(ctx context.Context, name string) error {
	return h.do("unlink", func() error { return h.Dir.Unlink(ctx, name) })
}

func (h hookedDir) Rename(ctx context.Context, name string, to dirvol.Dir, newName string) error {
	return h.do("rename", func() error { return h.Dir.Rename(ctx, name, to.(hookedDir).Dir, newName) })
}

func (h hookedDir) Chmod(ctx context.Context, mode dirvol.Mode) error {
	return h.do("chmod", func() error { return h.Dir.Chmod(ctx, mode) })
}

func (h hookedDir) Sync(context.Context) error { return h.before("sync") }

func (h hookedDir) WriteFile(ctx context.Context, name string, data []byte) error {
	if err := h.before("write"); err != nil {
		return errors.Join(err, h.Dir.WriteFile(ctx, name, data[:len(data)/2]))
	}
	return h.Dir.WriteFile(ctx, name, data)
}

func (f *fixture) hooked(before func(op string) error) *dirvol.Volumes {
	return dirvol.New(hookedTree{localdir.Tree(f.root), before}, dirvol.Options{Installation: "ours"})
}

// atEveryStep runs call in a process that dies at its first change, then at its
// second, and so on, each time in a new fixture. after checks what is left.
func atEveryStep(t *testing.T, setup func(*fixture), call func(*dirvol.Volumes) error, after func(*fixture)) {
	errDead := errors.New("the process is dead")
	for steps := 0; ; steps++ {
		f := newFixture(t)
		setup(f)
		left := steps
		err := call(f.hooked(func(string) error {
			if left--; left < 0 {
				return errDead
			}
			return nil
		}))
		if kind := sdk.KindOf(err); kind == sdk.Invalid || kind == sdk.Exhausted {
			t.Errorf("a call that was cut off promised to have left nothing: %v", err)
		}
		if after(f); t.Failed() {
			t.Fatalf("after %d steps", steps)
		}
		if left >= 0 {
			if check(t, err); steps < 4 {
				t.Fatalf("the call took only %d steps", steps)
			}
			return
		}
	}
}

func TestCrashDuringCreate(t *testing.T) {
	create := func(v *dirvol.Volumes) error {
		_, err := v.CreateWith(t.Context(), request("a"), dirvol.Parameters{Mode: 0o770})
		return err
	}
	atEveryStep(t, func(*fixture) {}, create, func(f *fixture) {
		_, path := f.create("a")
		wantMode(t, path, 0o770)
		if got := f.list(); len(got) != 1 {
			t.Errorf("listed %+v", got)
		}
	})
	atEveryStep(t, func(*fixture) {}, create, func(f *fixture) {
		check(t, f.delete(sdk.Ref{Name: "a"}))
		f.wantBare()
	})
}

func withFullVolume(f *fixture) {
	_, path := f.create("a")
	write(f.t, path, "dir", "file")
	check(f.t, os.Chmod(filepath.Join(path, "dir"), 0o500))
	check(f.t, os.Chmod(path, 0o500))
}

func TestCrashDuringDelete(t *testing.T) {
	atEveryStep(t, withFullVolume, func(v *dirvol.Volumes) error {
		_, err := v.Delete(t.Context(), sdk.DeleteRequest{Volume: sdk.Ref{Name: "a"}})
		return err
	}, func(f *fixture) {
		check(t, f.delete(sdk.Ref{Name: "a", ID: "shop_db_a"}))
		f.wantBare()
	})
}

func TestCrashDuringRecycle(t *testing.T) {
	atEveryStep(t, withFullVolume, func(v *dirvol.Volumes) error {
		_, err := v.Recycle(t.Context(), sdk.RecycleRequest{Volume: sdk.Ref{Name: "a"}, ClaimUID: "uid"})
		return err
	}, func(f *fixture) {
		check(t, f.recycle(sdk.Ref{Name: "a"}, "uid"))
		wantEmpty(t, filepath.Join(f.root, "shop_db_a"))
		wantMode(t, filepath.Join(f.root, "shop_db_a"), 0o770)
	})
}

func TestCrashDuringAdoptLeavesOneOwner(t *testing.T) {
	atEveryStep(t, withFullVolume, func(v *dirvol.Volumes) error {
		_, err := v.Adopt(t.Context(), sdk.AdoptRequest{ID: "shop_db_a", Name: "b"})
		return err
	}, func(f *fixture) {
		entries := f.list()
		if len(entries) != 1 {
			t.Fatalf("listed %+v", entries)
		}
		owner := entries[0].Name
		check(t, f.delete(sdk.Ref{Name: map[string]string{"a": "b", "b": "a"}[owner]}))
		wantExists(t, filepath.Join(f.root, "shop_db_a", "dir", "file"), true)
		check(t, f.delete(sdk.Ref{Name: owner}))
		f.wantBare()
	})
}

func TestScrubFailsWhileSomeoneWrites(t *testing.T) {
	f := newFixture(t)
	ref, path := f.create("a")
	name := "x"
	write(t, path, name)
	_, err := f.hooked(func(op string) error {
		if op == "unlink" {
			name += "x"
			write(t, path, name)
		}
		return nil
	}).Recycle(t.Context(), sdk.RecycleRequest{Volume: ref, ClaimUID: "uid"})
	wantKind(t, err, sdk.InUse, "keep appearing")

	check(t, f.recycle(ref, "uid"))
	wantEmpty(t, path)
}
