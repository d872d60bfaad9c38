//go:build e2e

package flex

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/sdk/sdktest"
)

// The example needs jq, losetup and root.
func TestTheExampleConforms(t *testing.T) {
	script, err := filepath.Abs("../../examples/flex/loop.sh")
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "a $(dir) 'with' spaces")
	disk := func(volume sdk.Volume) string { return filepath.Join(dir, volume.ID, "disk") }
	sdktest.Run(t, Plugin("test"), sdktest.Options{
		Settings: sdktest.Values{"path": script, "options": map[string]string{"dir": dir}},
		Nodes:    []sdk.Node{{Name: "left"}, {Name: "right"}},
		Size:     sdk.MiB,
		WriteData: func(_ context.Context, volume sdk.Volume) error {
			return os.WriteFile(disk(volume), bytes.Repeat([]byte{1}, int(volume.Capacity)), 0)
		},
		HasData: func(_ context.Context, volume sdk.Volume) (bool, error) {
			data, err := os.ReadFile(disk(volume))
			if errors.Is(err, fs.ErrNotExist) {
				return false, nil
			}
			return bytes.Contains(data, []byte{1}), err
		},
	})
}
