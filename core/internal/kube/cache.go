package kube

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Cache holds the newest known version of each object of a kind, whether a watch
// or the answer to a request brought it. So a controller never decides on a state
// older than its own last write. Objects in it are shared: copy before changing.
type Cache[T Object] struct {
	// trim drops what nobody reads from an object on its way in.
	trim func(T)

	// changing is held while a change is applied and announced, to keep the order.
	changing sync.Mutex
	handlers []func(before, after T)
	// followed is how far the watch has come. It has shown all that is older.
	followed uint64
	// erased holds objects we deleted, until the watch has caught up with that.
	erased map[types.UID]struct{}
	ready  chan struct{}

	mu      sync.RWMutex
	objects map[string]T
	indexes []*Index[T]
	// youngest is the latest creation time that the watch has shown.
	youngest time.Time
}

func newCache[T Object](trim func(T)) *Cache[T] {
	return &Cache[T]{trim: trim, objects: map[string]T{}, erased: map[types.UID]struct{}{}, ready: make(chan struct{})}
}

// Cached returns the object with that key, or nil.
func (c *Cache[T]) Cached(key string) T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.objects[key]
}

// All returns every object, ordered by key.
func (c *Cache[T]) All() []T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.inOrder(slices.Collect(maps.Keys(c.objects)))
}

// Each visits every object in no order, without a copy of the list. The visitor must not use this cache.
func (c *Cache[T]) Each(visit func(T)) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, obj := range c.objects {
		visit(obj)
	}
}

// Len returns the number of objects.
func (c *Cache[T]) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.objects)
}

// CurrentAsOf returns a time, by the server's clock, before which the cache has
// missed no change. It moves only when the watch shows a new object.
func (c *Cache[T]) CurrentAsOf() time.Time {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.youngest
}

// OnChange calls handle for every object there is, and then for each change.
// Before is nil for a new object and after for a deleted one. Handlers may read
// caches, but must not block or make requests.
func (c *Cache[T]) OnChange(handle func(before, after T)) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.handlers = append(c.handlers, handle)
	var none T
	for _, obj := range c.All() {
		handle(none, obj)
	}
}

// Listed implements [Feed]. The listing is trusted even over newer versions,
// since versions start over when an API server is restored from a backup.
func (c *Cache[T]) Listed(items []T, version string) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.followed = parseVersion(version)
	clear(c.erased)
	listed := make(map[string]bool, len(items))
	var none T
	for _, obj := range items {
		key := Key(obj)
		listed[key] = true
		if known := c.Cached(key); known == none || known.GetUID() != obj.GetUID() || versionOf(known) != versionOf(obj) {
			c.set(key, obj)
		}
	}
	for _, obj := range c.All() {
		if key := Key(obj); !listed[key] {
			c.set(key, none)
		}
	}
	select {
	case <-c.ready:
	default:
		close(c.ready)
	}
}

// Changed implements [Feed].
func (c *Cache[T]) Changed(obj T) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.followed = versionOf(obj)
	c.setIfNewer(obj)
	if created := obj.GetCreationTimestamp().Time; created.After(c.CurrentAsOf()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.youngest = created
	}
}

// Deleted implements [Feed].
func (c *Cache[T]) Deleted(obj T) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.followed = versionOf(obj)
	delete(c.erased, obj.GetUID())
	var none T
	if known := c.Cached(Key(obj)); known != none && (known.GetUID() == obj.GetUID() || versionOf(known) < versionOf(obj)) {
		c.set(Key(obj), none)
	}
}

// learn takes in the answer to a request, unless the watch has passed it: the
// object may have been deleted since.
func (c *Cache[T]) learn(obj T) {
	c.changing.Lock()
	defer c.changing.Unlock()
	if versionOf(obj) > c.followed {
		c.setIfNewer(obj)
	}
}

// erase forgets an object that is known to be gone.
func (c *Cache[T]) erase(obj T) {
	c.changing.Lock()
	defer c.changing.Unlock()
	var none T
	if known := c.Cached(Key(obj)); known != none && known.GetUID() == obj.GetUID() {
		c.erased[obj.GetUID()] = struct{}{}
		c.set(Key(obj), none)
	}
}

func (c *Cache[T]) setIfNewer(obj T) {
	if _, gone := c.erased[obj.GetUID()]; gone {
		return
	}
	var none T
	if known := c.Cached(Key(obj)); known == none || versionOf(known) < versionOf(obj) {
		c.set(Key(obj), obj)
	}
}

func (c *Cache[T]) set(key string, after T) {
	var none T
	if after != none {
		c.trim(after)
	}
	c.mu.Lock()
	before := c.objects[key]
	if after == none {
		delete(c.objects, key)
	} else {
		c.objects[key] = after
	}
	for _, index := range c.indexes {
		index.move(key, before, after)
	}
	c.mu.Unlock()
	for _, handle := range c.handlers {
		handle(before, after)
	}
}

func (c *Cache[T]) inOrder(keys []string) []T {
	slices.Sort(keys)
	objects := make([]T, len(keys))
	for i, key := range keys {
		objects[i] = c.objects[key]
	}
	return objects
}

func versionOf[T Object](obj T) uint64 { return parseVersion(obj.GetResourceVersion()) }

// Within a built-in kind, resource versions are integers that only grow.
func parseVersion(version string) uint64 {
	n, _ := strconv.ParseUint(version, 10, 64)
	return n
}
