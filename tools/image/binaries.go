package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

const (
	binDir          = "/usr/local/bin"
	pluginPrefix    = "chandler-plugin-"
	versionVariable = "github.com/chandler-storage/chandler/core/internal/cli.buildVersion"
)

// binaries returns chandler and the plugins, building them in scratch if need be.
func binaries(opts options, scratch string) (files, error) {
	packages, err := pluginPackages(os.DirFS(opts.source), opts.plugins)
	if err != nil {
		return nil, err
	}
	packages = append(packages, "./core/cmd/chandler")
	dir := opts.path(opts.bin)
	if opts.bin == "" {
		dir = scratch
		ldflags := fmt.Sprintf("-s -w -X %s=%s -X main.version=%[2]s", versionVariable, opts.tag)
		cmd := exec.Command("go", append([]string{"build", "-trimpath", "-tags", "grpcnotrace", "-ldflags", ldflags, "-o", dir + "/"}, packages...)...)
		cmd.Dir, cmd.Stderr = opts.source, os.Stderr
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+opts.arch)
		if err := cmd.Run(); err != nil {
			return nil, fmt.Errorf("go build: %w", err)
		}
	}
	ours := files{}
	for _, pkg := range packages {
		if err := ours.addExecutable(path.Join(binDir, path.Base(pkg)), filepath.Join(dir, path.Base(pkg))); err != nil {
			return nil, err
		}
	}
	return ours, nil
}

// pluginPackages finds the named plugins, which may be examples.
func pluginPackages(source fs.FS, names string) ([]string, error) {
	var packages []string
	for _, name := range split(names) {
		pattern := path.Join("*", name, "cmd", pluginPrefix+name)
		if name == "all" {
			pattern = "plugins/*/cmd/" + pluginPrefix + "*"
		}
		found, _ := fs.Glob(source, pattern) // a name that is a bad pattern is not found either
		if len(found) == 0 {
			return nil, fmt.Errorf("-plugins: there is no plugin %q under plugins/ or examples/", name)
		}
		for _, dir := range found {
			packages = append(packages, "./"+dir)
		}
	}
	return packages, nil
}
