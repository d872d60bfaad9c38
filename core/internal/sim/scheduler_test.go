package sim_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/chandler-storage/chandler/core/internal/sim"
)

// scheduler holds every op at its gate, and lets one through at a time.
type scheduler struct {
	mu      sync.Mutex
	waiting []*waiter
	open    bool
}

type waiter struct {
	actor string
	op    sim.Op
	fate  chan sim.Fate
}

func (w *waiter) String() string { return fmt.Sprintf("%s: %s", w.actor, w.op) }

func (s *scheduler) gate(actor string) sim.Gate {
	return func(ctx context.Context, op sim.Op) sim.Fate {
		w := &waiter{actor, op, make(chan sim.Fate, 1)}
		s.mu.Lock()
		if s.open || ctx.Err() != nil {
			s.mu.Unlock()
			return sim.Succeeds
		}
		s.waiting = append(s.waiting, w)
		s.mu.Unlock()
		select {
		case fate := <-w.fate:
			return fate
		case <-ctx.Done():
			s.remove(w)
			return sim.Succeeds
		}
	}
}

// ready returns the waiting ops that are not stalled, in an order that does not
// depend on which goroutine got there first.
func (s *scheduler) ready(stalled func(*waiter) bool) []*waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortStableFunc(s.waiting, func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(a.actor, b.actor), cmp.Compare(a.op.Verb, b.op.Verb), cmp.Compare(a.op.Key, b.op.Key))
	})
	return slices.DeleteFunc(slices.Clone(s.waiting), stalled)
}

func (s *scheduler) release(w *waiter, fate sim.Fate) {
	s.remove(w)
	w.fate <- fate
}

func (s *scheduler) remove(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(other *waiter) bool { return other == w })
}

// openUp lets everything through from now on.
func (s *scheduler) openUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.waiting {
		w.fate <- sim.Succeeds
	}
	s.open, s.waiting = true, nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
