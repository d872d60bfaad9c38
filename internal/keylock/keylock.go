// Package keylock is a mutex per key, whose waiters can give up.
package keylock

import (
	"context"
	"sync"
)

// Locks is ready to use at its zero value.
type Locks struct {
	mu   sync.Mutex
	held map[string]chan struct{} // closed on unlock
}

// Lock waits until nobody holds the key. It fails once ctx has ended, even if the key is free.
func (l *Locks) Lock(ctx context.Context, key string) (unlock func(), err error) {
	for ctx.Err() == nil {
		unlocked, ours := l.take(key)
		if ours {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, key)
				close(unlocked)
			}, nil
		}
		select {
		case <-unlocked:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (l *Locks) take(key string) (unlocked chan struct{}, ours bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if theirs, taken := l.held[key]; taken {
		return theirs, false
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[key] = make(chan struct{})
	return l.held[key], true
}
