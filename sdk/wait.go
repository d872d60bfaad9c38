package sdk

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// Backoff is the pace of [Wait]. The zero value suits a cloud API.
type Backoff struct {
	// First is the pause after the first look; each next one is twice as long.
	// The default is 250 ms.
	First time.Duration
	// Max bounds a pause. The default is 10 s, or First if that is longer.
	Max time.Duration
}

// Wait calls look, at once and then with growing pauses, until it reports done.
//
// An error of kind [Throttled] or [Unavailable] counts as "not yet", and its
// [RetryAfter] is honoured. Any other ends the wait and is returned as it is.
// If ctx ends first, the error is of kind [Unknown].
func Wait(ctx context.Context, pace Backoff, look func(context.Context) (done bool, err error)) error {
	step := cmp.Or(max(pace.First, 0), 250*time.Millisecond)
	limit := cmp.Or(max(pace.Max, 0), max(step, 10*time.Second))
	for step = min(step, limit); ; step += min(step, limit-step) {
		done, err := look(ctx)
		if kind := KindOf(err); err != nil && kind != Throttled && kind != Unavailable {
			return err
		}
		if done && err == nil {
			return nil
		}
		// The jitter keeps callers that were throttled together from returning together.
		pause := time.NewTimer(max(step-rand.N(step/4+1), RetryAfter(err)))
		select {
		case <-pause.C:
		case <-ctx.Done():
			pause.Stop()
			if err != nil {
				return Errorf(Unknown, "stopped waiting: %w; the last answer was: %w", ctx.Err(), err)
			}
			return fmt.Errorf("stopped waiting: %w", ctx.Err())
		}
	}
}
