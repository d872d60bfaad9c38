// Command chandler-plugin-loopdisk is the loopdisk plugin. chandler starts it.
package main

import (
	"github.com/chandler-storage/chandler/examples/loopdisk"
	"github.com/chandler-storage/chandler/sdk"
)

// version is set for a release with -ldflags "-X main.version=v1.2.3".
var version string

func main() { sdk.Serve(loopdisk.Plugin(version)) }
