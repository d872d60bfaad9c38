package bind

import (
	"cmp"
	"math/bits"
	"sync"

	"github.com/google/btree"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/chandler-storage/chandler/core/internal/kube"
)

// index holds the free volumes on shelves, each sorted by capacity. A volume is
// on the shelf for its kind, and on one more for each of its labels, so that
// neither a size nor a selector makes a claim walk past volumes that cannot fit.
type index struct {
	mu      sync.Mutex
	shelves map[shelfKey]map[modes]*shelf
	// taken holds volumes that a worker is binding, so that others pick the next
	// one instead of all racing for the smallest.
	taken map[string]types.UID
}

type shelfKey struct {
	class, attributesClass string
	mode                   corev1.PersistentVolumeMode
	label                  label
}

// label narrows a shelf. Its zero value is the whole kind.
type label struct {
	key, value string
	anyValue   bool
}

type shelf = btree.BTreeG[entry]

type entry struct {
	capacity int64
	name     string
	volume   *kube.Volume
}

func (e entry) compare(other entry) int {
	return cmp.Or(cmp.Compare(e.capacity, other.capacity), cmp.Compare(e.name, other.name))
}

func newIndex() *index {
	return &index{shelves: map[shelfKey]map[modes]*shelf{}, taken: map[string]types.UID{}}
}

func free(volume *kube.Volume) bool {
	return volume != nil && volume.Spec.ClaimRef == nil && closed(volume) == ""
}

// update follows a change to a volume.
func (x *index) update(before, after *kube.Volume) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if free(before) {
		set, item := modesOf(before.Spec.AccessModes), entryOf(before)
		for _, key := range shelvesOf(before) {
			if x.shelves[key][set].Delete(item); x.shelves[key][set].Len() == 0 {
				delete(x.shelves[key], set)
			}
			if len(x.shelves[key]) == 0 {
				delete(x.shelves, key)
			}
		}
	}
	if free(after) {
		set, item := modesOf(after.Spec.AccessModes), entryOf(after)
		for _, key := range shelvesOf(after) {
			if x.shelves[key] == nil {
				x.shelves[key] = map[modes]*shelf{}
			}
			if x.shelves[key][set] == nil {
				x.shelves[key][set] = btree.NewG(32, func(a, b entry) bool { return a.compare(b) < 0 })
			}
			x.shelves[key][set].ReplaceOrInsert(item)
		}
	}
}

// best returns the free volume for the claim, or nil: of those with the fewest
// access modes to spare, the smallest. With take, it is kept from other claims
// until it is put back.
func (x *index) best(claim *kube.Claim, usable func(*kube.Volume) bool, take bool) *kube.Volume {
	x.mu.Lock()
	defer x.mu.Unlock()
	want, selector, least := modesOf(claim.Spec.AccessModes), selectorOf(claim), entry{capacity: kube.Requested(claim)}
	var best entry
	var bestWidth int
	for _, key := range x.shelvesFor(claim) {
		for set, volumes := range x.shelves[key] {
			if set&want != want {
				continue
			}
			volumes.AscendGreaterOrEqual(least, func(e entry) bool {
				if by, taken := x.taken[e.name]; taken && by != claim.UID || !selector.Matches(labels.Set(e.volume.Labels)) || !usable(e.volume) {
					return true
				}
				if width := bits.OnesCount8(uint8(set)); best.volume == nil || cmp.Or(cmp.Compare(width, bestWidth), e.compare(best)) < 0 {
					best, bestWidth = e, width
				}
				return false
			})
		}
	}
	if take && best.volume != nil {
		x.taken[best.name] = claim.UID
	}
	return best.volume
}

func (x *index) putBack(volume *kube.Volume) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.taken, volume.Name)
}

// shelvesFor returns the shelves with the fewest volumes that still hold every match.
func (x *index) shelvesFor(claim *kube.Claim) []shelfKey {
	kind := shelfKey{
		class:           kube.ClassOfClaim(claim),
		attributesClass: ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		mode:            kube.VolumeMode(claim.Spec.VolumeMode),
	}
	fewest := []shelfKey{kind}
	if claim.Spec.Selector == nil {
		return fewest
	}
	consider := func(key string, anyValue bool, values ...string) {
		var keys []shelfKey
		for _, value := range values {
			keys = append(keys, kind.with(label{key: key, value: value, anyValue: anyValue}))
		}
		if x.count(keys) < x.count(fewest) {
			fewest = keys
		}
	}
	for key, value := range claim.Spec.Selector.MatchLabels {
		consider(key, false, value)
	}
	for _, requirement := range claim.Spec.Selector.MatchExpressions {
		switch requirement.Operator {
		case metav1.LabelSelectorOpIn:
			consider(requirement.Key, false, requirement.Values...)
		case metav1.LabelSelectorOpExists:
			consider(requirement.Key, true, "")
		}
	}
	return fewest
}

func (x *index) count(keys []shelfKey) int {
	total := 0
	for _, key := range keys {
		for _, volumes := range x.shelves[key] {
			total += volumes.Len()
		}
	}
	return total
}

func (k shelfKey) with(l label) shelfKey {
	k.label = l
	return k
}

func shelvesOf(volume *kube.Volume) []shelfKey {
	kind := shelfKey{
		class:           kube.ClassOfVolume(volume),
		attributesClass: ptr.Deref(volume.Spec.VolumeAttributesClassName, ""),
		mode:            kube.VolumeMode(volume.Spec.VolumeMode),
	}
	keys := []shelfKey{kind}
	for key, value := range volume.Labels {
		keys = append(keys, kind.with(label{key: key, value: value}), kind.with(label{key: key, anyValue: true}))
	}
	return keys
}

func entryOf(volume *kube.Volume) entry {
	return entry{capacity: kube.Bytes(volume.Spec.Capacity), name: volume.Name, volume: volume}
}
