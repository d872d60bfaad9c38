// Command chandler turns claims for storage into volumes, and takes them back safely.
package main

import (
	"os"

	"github.com/chandler-storage/chandler/core/internal/cli"
)

func main() { os.Exit(cli.Main()) }
