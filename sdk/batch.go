package sdk

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Batcher turns look-ups that arrive together into one call, so that 200
// volumes that wait for a state are not 200 pollers. Set its fields before the
// first Get, and do not copy it afterwards. It runs nothing while idle.
type Batcher[K comparable, V any] struct {
	// Fetch looks up distinct keys. A key that it leaves out is [NotFound], and
	// its error goes to every caller. Its context ends once they have all left.
	// Several may run at once.
	Fetch func(ctx context.Context, keys []K) (map[K]Result[V], error)
	// Size is the most keys in one call. The default is 100.
	Size int
	// Delay is how long the first key waits for others. The default is 50 ms.
	Delay time.Duration

	mu      sync.Mutex
	filling *batch[K, V]
}

// Result is a [Batcher]'s answer for one key.
type Result[V any] struct {
	Value V
	Err   error
}

type batch[K comparable, V any] struct {
	keys    map[K]struct{}
	callers int
	cancel  context.CancelFunc
	full    chan struct{}

	done    chan struct{}
	results map[K]Result[V]
	err     error
}

// Get returns the value for key. It never joins a Fetch that has started, so
// the answer reflects every change made before the call.
func (b *Batcher[K, V]) Get(ctx context.Context, key K) (V, error) {
	var none V
	if err := ctx.Err(); err != nil {
		return none, err
	}
	joined := b.join(ctx, key)
	defer b.leave(joined)
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-joined.done:
	}
	if joined.err != nil {
		return none, joined.err
	}
	result, ok := joined.results[key]
	if !ok {
		return none, Errorf(NotFound, "%v was not found", key)
	}
	return result.Value, result.Err
}

func (b *Batcher[K, V]) join(ctx context.Context, key K) *batch[K, V] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.filling == nil {
		// The first caller may leave early, and must not take the others with it.
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		b.filling = &batch[K, V]{keys: map[K]struct{}{}, cancel: cancel, full: make(chan struct{}), done: make(chan struct{})}
		go b.run(ctx, b.filling)
	}
	joined := b.filling
	joined.keys[key] = struct{}{}
	joined.callers++
	if len(joined.keys) >= cmp.Or(b.Size, 100) {
		b.filling = nil
		close(joined.full)
	}
	return joined
}

func (b *Batcher[K, V]) leave(joined *batch[K, V]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if joined.callers--; joined.callers == 0 {
		b.seal(joined)
		joined.cancel()
	}
}

// seal stops a batch from taking more keys. The caller holds the lock.
func (b *Batcher[K, V]) seal(sealed *batch[K, V]) {
	if b.filling == sealed {
		b.filling = nil
	}
}

func (b *Batcher[K, V]) run(ctx context.Context, mine *batch[K, V]) {
	defer close(mine.done)
	select {
	case <-time.After(cmp.Or(b.Delay, 50*time.Millisecond)):
	case <-mine.full:
	case <-ctx.Done():
		return
	}
	b.mu.Lock()
	b.seal(mine)
	b.mu.Unlock()

	// Nothing else guards this goroutine, and a panic here would end the plugin.
	defer func() {
		if cause := recover(); cause != nil {
			mine.err = fmt.Errorf("a batched look-up panicked: %v", cause)
		}
	}()
	mine.results, mine.err = b.Fetch(ctx, slices.Collect(maps.Keys(mine.keys)))
}
