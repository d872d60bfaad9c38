package cloud

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/chandler-storage/chandler/sdk"
	"github.com/chandler-storage/chandler/test/cloud/faults"
	"github.com/chandler-storage/chandler/test/cloud/standin"
)

func TestALostReplyMakesOneDisk(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		// The quota makes EC2 refuse the repeat of a request that it has carried out.
		a.Set(func(r *standin.Rules) { r.Lag, r.Quota = 200*time.Millisecond, 1 })
		a.spoilNextChange(faults.Drop)
		a.create(a.start(values{"lag": "400ms"}), a.request(nil))
		if a.Made() != 1 || a.proxy.Count(faults.Drop) != 1 {
			t.Errorf("%d disks were made, and %d replies dropped", a.Made(), a.proxy.Count(faults.Drop))
		}
	})
}

// abandon leaves a disk that no process has heard of and no listing shows yet.
func (a *account) abandon(req sdk.CreateRequest) {
	a.Set(func(r *standin.Rules) { r.Lag = 300 * time.Millisecond })
	made := a.Made()
	a.proxy.Inject(func(r *http.Request) faults.Fault {
		switch {
		case a.Made() > made:
			return faults.FailBefore
		case changes(r):
			return faults.Drop
		}
		return faults.None
	})
	_, err := a.start(values{"poll": "100us"}).Create(a.t.Context(), req)
	wantKind(a.t, err, sdk.Unavailable, "")
	a.proxy.Inject(nil)
	a.wantDisks(1)
}

func TestARestartWhileListingsTrail(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		req := a.request(nil)
		a.abandon(req)
		_, ref := a.create(a.start(values{"lag": "400ms"}), req)
		if a.Made() != 1 {
			t.Errorf("%d disks were made", a.Made())
		}
		must(t, a.delete(a.start(nil), ref))

		req = a.request(nil)
		a.abandon(req)
		must(t, a.delete(a.start(values{"lag": "400ms"}), sdk.Ref{Name: req.Name}))
		a.wantDisks(0)
	})
}

func TestFailedDisksGoAndNeverBlockTheNextTry(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		const failures = 12
		a.Set(func(r *standin.Rules) { r.Fail = failures })
		req := a.request(nil)
		for range failures {
			_, err := a.start(nil).Create(t.Context(), req)
			wantKind(t, err, sdk.Exhausted, "was removed")
			a.wantDisks(0)
		}
		a.create(a.start(nil), req)
		a.wantDisks(1)
	})
}

func TestADiskThatVanishesPromisesNothing(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		a.Set(func(r *standin.Rules) { r.Vanish = 1 })
		d, req := a.start(nil), a.request(nil)
		_, err := d.Create(t.Context(), req)
		wantKind(t, err, sdk.Unknown, map[string]string{"ebs": "KMS key"}[a.name])
		a.create(d, req)
		a.wantDisks(1)
	})
}

func TestQuotaIsExhaustedAndThrottlingPasses(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		a.Set(func(r *standin.Rules) { r.Quota = 1 })
		d := a.start(nil)
		a.spoilNextChange(faults.Throttle)
		a.create(d, a.request(nil))
		_, err := d.Create(t.Context(), a.request(nil))
		wantKind(t, err, sdk.Exhausted, "quota")

		a.proxy.Inject(func(*http.Request) faults.Fault { return faults.Throttle })
		_, err = d.Create(t.Context(), a.request(nil))
		wantKind(t, err, sdk.Throttled, "")
		a.wantDisks(1)
	})
}

func TestADuplicateGoesAndARestoredCopyStays(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		d, req := a.start(nil), a.request(nil)
		first, _ := a.create(d, req)
		twin := a.Disks()[0]
		twin.ID, twin.Created = a.staticID, twin.Created.Add(time.Millisecond)
		a.Put(twin)
		if again, _ := a.create(d, req); again.ID != first.ID {
			t.Errorf("the repeat returned %s; want the older disk, %s", again.ID, first.ID)
		}
		a.wantDisks(1)

		twin.Snapshot = "nightly"
		a.Put(twin)
		a.create(d, req)
		must(t, a.delete(d, sdk.Ref{Name: req.Name}))
		listed, err := d.List(t.Context(), sdk.ListRequest{})
		if disks := a.Disks(); err != nil || len(disks) != 1 || disks[0].ID != twin.ID || len(listed.Entries) > 0 {
			t.Fatalf("the cloud has %+v, and List gives %+v, %v; want only the copy, unlisted", disks, listed, err)
		}
		_, err = d.Adopt(t.Context(), sdk.AdoptRequest{ID: twin.ID, Name: "restored"})
		must(t, err)
		must(t, a.delete(d, sdk.Ref{Name: "restored"}))
		a.wantDisks(0)
	})
}

func TestADiskThatIsRestoredInPlaceStaysOurs(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		d := a.start(nil)
		_, ref := a.create(d, a.request(nil))
		restored := a.Disks()[0]
		restored.Snapshot = "nightly"
		a.Put(restored)
		must(t, a.delete(d, ref))
		a.wantDisks(0)
	})
}

func TestZones(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		d := a.start(nil)
		zoneOf := func(req sdk.CreateRequest) string {
			volume, _ := a.create(d, req)
			return volume.Topologies[0][sdk.LabelZone]
		}
		if got := zoneOf(a.request(values{"zones": a.zones})); got != a.zones[0] {
			t.Errorf("for a node in %s, the disk is in %s", a.zones[0], got)
		}
		req := a.request(values{"zones": a.zones[1:]})
		_, err := d.Create(t.Context(), req)
		wantKind(t, err, sdk.Exhausted, "allows only")

		req.Node, req.AllowedTopologies = sdk.Node{}, []sdk.Topology{{a.zoneLabel: a.zones[0]}}
		_, err = d.Create(t.Context(), req)
		wantKind(t, err, sdk.Invalid, "no zone in common")
		req.AllowedTopologies = append(req.AllowedTopologies, sdk.Topology{a.zoneLabel: a.zones[2]})
		if got := zoneOf(req); got != a.zones[2] {
			t.Errorf("the disk is in %s, and only %s is allowed", got, a.zones[2])
		}

		spread := map[string]int{}
		for i := range 6 {
			data, logs := a.request(nil), a.request(nil)
			data.Node, data.Claim.Name = sdk.Node{}, fmt.Sprint("data-web-", i)
			logs.Node, logs.Claim.Name = sdk.Node{}, fmt.Sprint("logs-web-", i)
			zone := zoneOf(data)
			if spread[zone]++; zoneOf(logs) != zone {
				t.Errorf("the two disks of pod web-%d are in different zones", i)
			}
		}
		if diff := cmp.Diff(map[string]int{a.zones[0]: 2, a.zones[1]: 2, a.zones[2]: 2}, spread); diff != "" {
			t.Error(diff)
		}
	})
}

func TestNodeDriverShape(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		req := a.request(values{"csi.storage.k8s.io/fstype": "ext3"})
		req.Size = 10*sdk.GiB + 1
		_, err := a.start(nil).Create(t.Context(), req)
		wantKind(t, err, sdk.Invalid, "set node_driver")
		for _, setting := range []any{true, a.driver} {
			got, _ := a.create(a.start(values{"node_driver": setting}), req)
			disk := a.Disks()[0]
			want := sdk.Volume{
				ID: disk.ID, Capacity: 11 * sdk.GiB, Topologies: []sdk.Topology{{a.zoneLabel: a.zones[0]}},
				Source: sdk.CSI{Driver: a.driver, Handle: disk.ID, FSType: "ext3"},
			}
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
			if stamp := sdk.StampOf(disk.Tags); stamp != (sdk.Stamp{Installation: "prod", Name: req.Name, Claim: req.Claim}) {
				t.Errorf("the stamp is %+v", stamp)
			}
		}
	})
}

func TestCreatesShareTheirLookUps(t *testing.T) {
	eachCloud(t, func(t *testing.T, a *account) {
		const disks = 200
		d := a.start(values{"poll": "250ms"})
		var all errgroup.Group
		for range disks {
			all.Go(func() error {
				_, err := d.Create(t.Context(), a.request(nil))
				return err
			})
		}
		must(t, all.Wait())
		a.wantDisks(disks)
		if calls := a.proxy.Calls(); calls > 3*disks {
			t.Errorf("%d disks took %d calls", disks, calls)
		}
	})
}
