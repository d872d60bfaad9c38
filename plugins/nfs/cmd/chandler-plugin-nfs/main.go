// Command chandler-plugin-nfs is the nfs plugin. chandler starts it.
package main

import (
	"github.com/chandler-storage/chandler/plugins/nfs"
	"github.com/chandler-storage/chandler/sdk"
)

// version is set for a release with -ldflags "-X main.version=v1.2.3".
var version string

func main() { sdk.Serve(nfs.Plugin(version)) }
