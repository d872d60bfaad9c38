package cloud

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/test/cloud/faults"
	"github.com/chandler-storage/chandler/test/cloud/standin"
)

func (a *account) attach(d driver, ref sdk.Ref, node int) ([]string, error) {
	attached, err := d.Attach(a.t.Context(), sdk.AttachRequest{Volume: ref, Node: a.nodes[node]})
	return attached.DevicePaths, err
}

func (a *account) detach(d driver, ref sdk.Ref, node int) error {
	_, err := d.Detach(a.t.Context(), sdk.DetachRequest{Volume: ref, Node: a.nodes[node]})
	return err
}

func TestConcurrentAttachmentsKeepToTheLimit(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		a.Set(func(r *standin.Rules) { r.PerMachine, r.Lag = 5, 100*time.Millisecond })
		d := a.start(values{"lag": "400ms"})
		refs, errs := make([]sdk.Ref, 8), make([]error, 8)
		for i := range refs {
			_, refs[i] = a.create(d, a.request(nil))
		}
		var wg sync.WaitGroup
		for i, ref := range refs {
			wg.Go(func() { _, errs[i] = a.attach(d, ref, 0) })
		}
		wg.Wait()
		refused := slices.DeleteFunc(errs, func(err error) bool { return err == nil })
		if len(refused) != 3 {
			t.Fatalf("of 8 disks for 5 places, these were refused: %v", refused)
		}
		for _, err := range refused {
			wantKind(t, err, sdk.Exhausted, "")
		}
	})
}

func TestMaxAttachmentsAndAPlaceThatIsFreed(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		d := a.start(values{"max_attachments": 1})
		_, first := a.create(d, a.request(nil))
		_, second := a.create(d, a.request(nil))
		a.spoilNextChange(faults.Drop)
		_, err := a.attach(d, first, 0)
		must(t, err)
		_, err = a.attach(d, second, 0)
		wantKind(t, err, sdk.Exhausted, "at most 1")
		a.spoilNextChange(faults.Drop)
		must(t, a.detach(d, first, 0))
		_, err = a.attach(d, second, 0)
		must(t, err)
	})
}

func TestDetachFromAMachineThatIsGone(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		d := a.start(nil)
		volume, ref := a.create(d, a.request(nil))
		paths, err := a.attach(d, ref, 0)
		must(t, err)
		want := map[string]string{
			"ebs":    "nvme-Amazon_Elastic_Block_Store_" + strings.ReplaceAll(volume.ID, "-", ""),
			"gcepd":  "google-" + ref.Name,
			"cinder": "virtio-" + volume.ID[:20],
		}[a.name]
		if paths[0] != "/dev/disk/by-id/"+want || slices.ContainsFunc(paths, func(p string) bool { return !strings.HasPrefix(p, "/dev/disk/by-id/") }) {
			t.Errorf("the device is at %q; want %s first, and only links by ID", paths, want)
		}
		a.spoilNextChange(faults.Drop)
		grown, err := d.Resize(t.Context(), sdk.ResizeRequest{Volume: ref, Size: 20 * sdk.GiB})
		if err != nil || grown.Capacity != 20*sdk.GiB {
			t.Errorf("growing the attached disk gave %v, %v", grown, err)
		}
		a.RemoveMachine(a.machines[0])
		must(t, a.detach(d, ref, 0))
	})
}

func TestEBSMovesOnFromADeviceNameThatIsTakenUnseen(t *testing.T) {
	t.Parallel()
	a := startEC2(t)
	d := a.start(nil)
	_, ref := a.create(d, a.request(nil))
	a.Put(standin.Disk{ID: a.staticID, Zones: a.zones[:1], Machine: a.machines[1], Device: "/dev/xvdaa", Attached: time.Now().Add(time.Hour)})
	// The second machine has no NVMe, so only the name finds the device.
	if paths, err := a.attach(d, ref, 1); err != nil || !slices.Contains(paths, "/dev/xvdab") {
		t.Errorf("got %q, %v; want /dev/xvdab among them", paths, err)
	}
}
