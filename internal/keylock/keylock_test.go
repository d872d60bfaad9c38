package keylock

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneHolderPerKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks
		lock := func(key string, patience time.Duration) (func(), error) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			return locks.Lock(ctx, key)
		}
		unlock, err := lock("a", time.Second)
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(time.Minute, unlock)
		if _, err := lock("b", time.Second); err != nil {
			t.Errorf("another key: %v", err)
		}
		if _, err := lock("a", time.Second); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a held key: %v, want the deadline", err)
		}
		if _, err := lock("a", time.Hour); err != nil {
			t.Errorf("a key that is let go in time: %v", err)
		}
		if _, err := lock("c", 0); err == nil {
			t.Error("a caller that has given up got a lock")
		}
	})
}
