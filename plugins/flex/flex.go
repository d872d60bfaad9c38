// Package flex makes a backend of any executable that speaks the FlexVolume
// call-out protocol, with two more calls: create and delete.
package flex

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

// Settings is the body of a flex backend.
type Settings struct {
	Path    string            `chandler:"path,required" doc:"Absolute path of the executable."`
	Options map[string]string `chandler:"options" doc:"Passed to the executable on every call. They show in the list of processes, so put secrets in core { env }."`
	Timeout time.Duration     `chandler:"timeout" default:"2m" doc:"How long one run may take before it is killed."`
}

// Validate checks all but the executable itself, which may be on another machine.
func (s Settings) Validate() error {
	problems := checkOptions(s.Options)
	if !filepath.IsAbs(s.Path) {
		problems = errors.Join(problems, sdk.FieldErrorf("path", `%q is relative; give an absolute path, such as "/opt/acme/driver.sh"`, s.Path))
	}
	if s.Timeout <= 0 {
		problems = errors.Join(problems, sdk.FieldErrorf("timeout", `must be more than zero, such as "2m"`))
	}
	return problems
}

type parameters struct {
	FSType  string            `chandler:"fs_type" aliases:"fstype" default:"ext4" enum:"ext4,xfs" doc:"File system that a node puts on a new block volume."`
	Options map[string]string `chandler:"options" doc:"Passed on every call for a volume, over those of the backend. They are stored with the volume."`
}

func (p parameters) Validate() error { return checkOptions(p.Options) }

func checkOptions(options map[string]string) error {
	for key := range options {
		if strings.HasPrefix(key, kubernetesPrefix) || strings.HasPrefix(key, chandlerPrefix) {
			return sdk.FieldErrorf("options", "%q is a name that the plugin sets; choose one without that prefix", key)
		}
	}
	return nil
}

// Plugin describes the plugin at the given version.
func Plugin(version string) sdk.Plugin[Settings] {
	return sdk.Plugin[Settings]{
		Name:       "flex",
		Version:    version,
		Summary:    "Each volume is whatever an executable that speaks the FlexVolume protocol makes.",
		Parameters: parameters{},
		RawBlock:   true,
		New: func(ctx context.Context, setup sdk.Setup[Settings]) (sdk.Creater, error) {
			d := &driver{script: newScript(setup)}
			hello, err := d.script.run(ctx, "init")
			if err != nil {
				return nil, err
			}
			// As in FlexVolume, a driver attaches unless it says otherwise.
			d.attaches = hello.Capabilities.Attach == nil || *hello.Capabilities.Attach
			return d, nil
		},
	}
}
