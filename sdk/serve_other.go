//go:build !unix

package sdk

// watchLifeline has nothing to watch: the core runs only on Unix. Plugins still
// build and run their tests elsewhere.
func watchLifeline() {}
