// Command chandler-plugin-efs is the efs plugin. chandler starts it.
package main

import (
	"github.com/chandler-storage/chandler/plugins/efs"
	"github.com/chandler-storage/chandler/sdk"
)

// version is set for a release with -ldflags "-X main.version=v1.2.3".
var version string

func main() { sdk.Serve(efs.Plugin(version)) }
