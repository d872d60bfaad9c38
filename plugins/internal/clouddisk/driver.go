package clouddisk

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

// Tags beside those of the stamp.
const (
	// tagFSType lets an import record the file system that the class chose.
	tagFSType = "chandler-fs-type"
	// tagAdopted holds the ID of the disk that Adopt stamped.
	tagAdopted = "chandler-adopted"
)

// ReservedTag reports whether a class must not set the tag.
func ReservedTag(key string) bool { return strings.HasPrefix(strings.ToLower(key), "chandler-") }

// Driver serves one backend.
type Driver struct {
	cloud        Cloud
	traits       Traits
	settings     Settings
	installation string
	nodeDriver   string

	byName sdk.Batcher[string, []Disk]
	byID   sdk.Batcher[string, *Disk]
	zones  Cache[string, []string]
	sent   *ledger
	slots  *slots
}

var _ interface {
	sdk.Creater
	sdk.Deleter
	sdk.Locator
	sdk.Attacher
	sdk.Resizer
	sdk.Lister
	sdk.Adopter
} = (*Driver)(nil)

// New returns the driver for the installation's disks in a cloud.
func New(cloud Cloud, traits Traits, settings Settings, installation string) *Driver {
	d := &Driver{
		cloud: cloud, traits: traits, settings: settings, installation: installation,
		nodeDriver: settings.nodeDriver(traits.Driver),
		sent:       &ledger{lag: settings.Lag, opened: time.Now(), entries: map[subject]entry{}},
		slots:      &slots{lag: settings.Lag, limit: int(settings.MaxAttachments)},
	}
	d.byName.Fetch, d.byName.Size, d.byName.Delay = d.fetchNamed, traits.Batch, settings.Poll
	d.byID.Fetch, d.byID.Size, d.byID.Delay = d.fetchByID, traits.Batch, settings.Poll
	return d
}

func (d *Driver) fetchNamed(ctx context.Context, names []string) (map[string]sdk.Result[[]Disk], error) {
	disks, err := d.cloud.Named(ctx, names)
	results := map[string]sdk.Result[[]Disk]{}
	for _, name := range names {
		results[name] = sdk.Result[[]Disk]{}
	}
	for _, disk := range disks {
		stamp := d.stampOf(disk)
		// Pages that shift under a listing can show one disk twice.
		known := results[stamp.Name].Value
		if stamp.Installation == d.installation && !slices.ContainsFunc(known, func(other Disk) bool { return other.ID == disk.ID }) {
			results[stamp.Name] = sdk.Result[[]Disk]{Value: append(known, disk)}
		}
	}
	return results, Inconclusive(err)
}

// fetchByID gives nil for a disk that does not exist.
func (d *Driver) fetchByID(ctx context.Context, ids []string) (map[string]sdk.Result[*Disk], error) {
	disks, err := d.cloud.Get(ctx, ids)
	results := map[string]sdk.Result[*Disk]{}
	for _, id := range ids {
		results[id] = sdk.Result[*Disk]{}
		if disk, ok := disks[id]; ok {
			results[id] = sdk.Result[*Disk]{Value: &disk.Value, Err: Inconclusive(disk.Err)}
		}
	}
	return results, Inconclusive(err)
}

// stampOf ignores a stamp that a copy inherited: backup tools restore a disk's
// tags along with its data, and the copy is whoever's restored it.
func (d *Driver) stampOf(disk Disk) sdk.Stamp {
	if disk.Copy && disk.Tags[tagAdopted] != d.traits.TagValues.Fit(disk.ID) {
		return sdk.Stamp{}
	}
	return sdk.StampOf(disk.Tags)
}

// checkOwner refuses a disk that is not the one which the reference records.
func (d *Driver) checkOwner(disk Disk, ref sdk.Ref) error {
	stamp := d.stampOf(disk)
	if ref.ID != "" {
		stamp = sdk.StampOf(disk.Tags) // a recorded disk that was restored in place is still that volume
	}
	switch {
	case ref.Static != nil && stamp.Installation == "", ref.Static == nil && stamp.Installation == d.installation && stamp.Name == ref.Name:
		return nil
	case stamp.Installation == "":
		return sdk.Errorf(sdk.Invalid, "disk %s has lost its stamp; if it is ours, tag it %s=%s and %s=%s",
			disk.ID, sdk.TagInstallation, d.installation, sdk.TagVolume, ref.Name)
	default:
		return sdk.Errorf(sdk.Invalid, "disk %s is volume %s of installation %q, so it is left alone", disk.ID, stamp.Name, stamp.Installation)
	}
}

// owned reads a disk that has to exist and be the reference's.
func (d *Driver) owned(ctx context.Context, id string, ref sdk.Ref) (Disk, error) {
	disk, err := d.existing(ctx, id)
	if err != nil {
		return Disk{}, err
	}
	return disk, d.checkOwner(disk, ref)
}

func (d *Driver) existing(ctx context.Context, id string) (Disk, error) {
	disk, err := d.byID.Get(ctx, id)
	switch {
	case err != nil:
		return Disk{}, err
	case disk == nil || disk.State == Deleting:
		return Disk{}, sdk.Errorf(sdk.NotFound, "disk %s does not exist", id)
	}
	return *disk, nil
}

// idOf returns the ID of a recorded or static volume.
func (d *Driver) idOf(ctx context.Context, ref sdk.Ref) (id string, err error) {
	handle := ref.ID
	if ref.Static != nil {
		source, ok := d.asOurs(ref.Static)
		if !ok {
			return "", sdk.Errorf(sdk.Invalid, "volume %s is not one of %s", ref.Name, d.traits.Driver)
		}
		handle = source.Handle
	}
	return ask(ctx, d, func(ctx context.Context) (string, error) { return d.cloud.Resolve(ctx, strings.TrimSpace(handle)) })
}

func (d *Driver) asOurs(source sdk.Source) (sdk.CSI, bool) {
	csi, ok := source.(sdk.CSI)
	return csi, ok && (csi.Driver == d.traits.Driver || csi.Driver == cmp.Or(d.nodeDriver, d.traits.Driver))
}

func (d *Driver) volumeOf(disk Disk) sdk.Volume {
	fsType := cmp.Or(disk.Tags[tagFSType], d.settings.FSType)
	volume := sdk.Volume{ID: disk.ID, Capacity: disk.GiB * sdk.GiB, Source: sdk.Block{FSType: fsType}}
	label := sdk.LabelZone
	if d.nodeDriver != "" {
		volume.Source, label = sdk.CSI{Driver: d.nodeDriver, Handle: disk.ID, FSType: fsType}, d.traits.DriverZoneLabel
	}
	for _, zone := range disk.Zones {
		if zone != "" && !d.traits.IgnoreNodeZones {
			volume.Topologies = append(volume.Topologies, sdk.Topology{label: zone})
		}
	}
	return volume
}

// Locate implements [sdk.Locator].
func (d *Driver) Locate(ctx context.Context, _ sdk.LocateRequest) (sdk.LocateResponse, error) {
	location, err := ask(ctx, d, d.cloud.Location)
	return sdk.LocateResponse{Location: location}, Inconclusive(err)
}

func gibOf(size int64) (int64, error) {
	size, err := sdk.RoundUp(size, sdk.GiB)
	return size / sdk.GiB, err
}
