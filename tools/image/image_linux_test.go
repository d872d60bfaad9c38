package main

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sample packs a small program of this machine under chandler's name.
func sample(t *testing.T) options {
	dir := t.TempDir()
	must(0, os.Symlink("/bin/true", filepath.Join(dir, "chandler")))
	must(0, os.WriteFile(filepath.Join(dir, "roots"), []byte("roots"), 0o600))
	return options{source: dir, bin: ".", certificates: "roots", output: "image.tar", repository: "lab.test/chandler", tag: "v1", arch: runtime.GOARCH}
}

func TestImageIsReadableAndReproducible(t *testing.T) {
	first, second := sample(t), sample(t)
	must(0, run(first))
	must(0, run(second))
	if !bytes.Equal(must(os.ReadFile(first.path(first.output))), must(os.ReadFile(second.path(second.output)))) {
		t.Error("two builds differ")
	}

	image := must(tarball.ImageFromPath(first.path(first.output), nil))
	if user := must(image.ConfigFile()).Config.User; user != "65532:65532" {
		t.Errorf("it runs as %q", user)
	}
	modes := map[string]int64{}
	for contents := tar.NewReader(mutate.Extract(image)); ; {
		header, err := contents.Next()
		if err == io.EOF {
			break
		}
		modes[filepath.Clean(must(header, err).Name)] = header.Mode
	}
	for name, want := range map[string]int64{"tmp": 0o1777, "usr/local/bin/chandler": 0o755, "etc/ssl/certs/ca-certificates.crt": 0o644} {
		if modes[name] != want {
			t.Errorf("%s has mode %o, want %o", name, modes[name], want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*options){
		`no plugin "nsf"`:             func(o *options) { o.plugins = "nsf" },
		"do not make an image's name": func(o *options) { o.tag = "v1+build" },
		"has no mkfs.none":            func(o *options) { o.programs = "mkfs.none" },
		"the image's architecture":    func(o *options) { o.node, o.arch = true, "other" },
		"with -certificates":          func(o *options) { o.certificates = "absent" },
	} {
		opts := sample(t)
		spoil(&opts)
		if err := run(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
