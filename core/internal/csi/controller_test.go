package csi

import (
	"context"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/chandler-storage/chandler/core/internal/backend"
	"github.com/chandler-storage/chandler/sdk"
)

type willingAttacher struct {
	backend.Backend
	attached bool
}

func (p *willingAttacher) Attach(context.Context, sdk.AttachRequest) (sdk.AttachResponse, error) {
	p.attached = true
	return sdk.AttachResponse{DevicePaths: []string{"/dev/data"}}, nil
}

func TestOnlyARawDeviceIsAttachedForManyWriters(t *testing.T) {
	many := &spec.VolumeCapability_AccessMode{Mode: spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER}
	for want, capability := range map[codes.Code]*spec.VolumeCapability{
		codes.OK:              {AccessMode: many, AccessType: &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}},
		codes.InvalidArgument: {AccessMode: many, AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}}},
	} {
		plugin := &willingAttacher{}
		_, err := (&controller{plugin: plugin}).ControllerPublishVolume(t.Context(), &spec.ControllerPublishVolumeRequest{
			VolumeId: volumeID{sdk.Ref{Name: "data", ID: "data"}, placeOf("")}.String(), NodeId: "n1/", VolumeCapability: capability,
		})
		if status.Code(err) != want || plugin.attached != (want == codes.OK) {
			t.Errorf("%v gave %v, and attached is %v; want %v", capability, err, plugin.attached, want)
		}
	}
}
