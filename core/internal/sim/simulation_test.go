package sim_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chandler-storage/chandler/core/internal/config"
	"github.com/chandler-storage/chandler/core/internal/sim"
	"github.com/chandler-storage/chandler/core/internal/world"
)

var (
	sequences = flag.Int("sequences", 400, "how many sequences the simulation runs")
	firstSeed = flag.Uint64("seed", 1, "the seed of the simulation's first sequence")
)

const stepsPerSequence = 500

// TestSimulation runs seeded sequences of users, faults and restarts against the
// real controllers. With one processor, a seed decides the whole of its sequence.
func TestSimulation(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*sequences); seed++ {
		r := simulate(t, seed)
		if r.broken != "" {
			t.Fatalf("%s\n\nseed %d broke a promise: %s\nreplay it with -run TestSimulation -seed %[2]d -sequences 1", strings.Join(r.trace, "\n"), seed, r.broken)
		}
		for what, count := range r.counts {
			seen[what] += count
		}
	}
	t.Logf("%d sequences: %v", *sequences, seen)
	// A simulation in which nothing is ever destroyed would keep both promises too.
	for _, what := range []string{"bound", "destroyed", "restored", "killed", "acts late"} {
		if *sequences >= 100 && seen[what] < *sequences/20 {
			t.Errorf("only %d times %q in %d sequences", seen[what], what, *sequences)
		}
	}
}

// run is one sequence.
type run struct {
	*sim.World
	random    *rand.Rand
	scheduler scheduler
	// faultRate and focus differ between sequences: a few kinds of action,
	// repeated, reach deeper than all of them evenly mixed.
	faultRate float64
	focus     []func(*run)
	leaders   []*sim.Process
	born      int
	// stalled is a kind of op that is held up for now, such as the watch of claims.
	stalled  string
	commands sync.WaitGroup
	ledger

	mu     sync.Mutex
	trace  []string
	counts map[string]int
	broken string
}

func simulate(t *testing.T, seed uint64) (r *run) {
	synctest.Test(t, func(*testing.T) {
		r = &run{World: sim.NewWorld("a", "b"), random: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}}
		defer r.Close()
		r.faultRate = pick(r.random, 0, 0.02, 0.1, 0.3)
		r.focus = []func(*run){(*run).makeClaim, (*run).makeClaim, (*run).deleteClaim, (*run).deleteClaim}
		for range 5 {
			r.focus = append(r.focus, pick(r.random, actions...))
		}
		r.configure("a", "b")
		r.watchBackends()
		r.lead()
		for range stepsPerSequence {
			if synctest.Wait(); r.inspect() != "" {
				break
			}
			r.step()
		}
		r.comeToRest()
	})
	return r
}

func (r *run) note(count, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, fmt.Sprintf(format, args...))
	if count != "" {
		r.counts[count]++
	}
}

func (r *run) fail(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.broken == "" {
		r.broken = fmt.Sprintf(format, args...)
		r.trace = append(r.trace, "BROKEN: "+r.broken)
	}
}

func (r *run) step() {
	time.Sleep(time.Microsecond) // so that timers from different steps never coincide
	synctest.Wait()
	ready := r.scheduler.ready(func(w *waiter) bool { return r.stalled != "" && strings.HasPrefix(w.op.Verb, r.stalled) })
	switch roll := r.random.IntN(100); {
	case len(ready) > 0 && roll < 90:
		w := pick(r.random, ready...)
		fate := r.fate(w.op)
		r.note(map[sim.Fate]string{sim.ActsLate: "acts late"}[fate], "%s %s", w, fate)
		r.scheduler.release(w, fate)
	case roll%10 < 6:
		pick(r.random, r.focus...)(r)
	case roll%10 < 8:
		r.wait()
	case roll%10 < 9:
		r.stalled = pick(r.random, "", "", "", "watch claim", "watch volume", "watch configmap", "answer to get", "delete volume", "update volume", "Create")
		r.note("", "stalled: %q", r.stalled)
	default:
		r.disturb()
	}
}

func (r *run) fate(op sim.Op) sim.Fate {
	rate := r.faultRate
	if op.Sort == sim.Call {
		rate *= 2
	}
	switch {
	case op.Sort == sim.Watch || r.random.Float64() >= rate:
		return sim.Succeeds
	case op.Sort == sim.Call:
		return pick(r.random, sim.Fails, sim.ActsAndFails, sim.ActsLate)
	case op.Sort == sim.Write:
		return pick(r.random, sim.Fails, sim.ActsAndFails, sim.Conflicts)
	}
	return sim.Fails
}

// wait lets time pass. A deposed leader does not last: that is what the Lease is for.
func (r *run) wait() {
	d := pick(r.random, time.Second, time.Second, sim.Settle/2, sim.Settle+time.Second)
	for d > time.Second && len(r.leaders) > 1 {
		r.kill()
	}
	r.note("", "%s passes", d)
	time.Sleep(d)
}

func (r *run) disturb() {
	switch r.random.IntN(4) {
	case 0:
		r.kill()
		r.lead()
	case 1:
		if len(r.leaders) == 1 {
			r.lead()
		}
	}
}

func (r *run) lead() {
	r.born++
	r.note("", "leader %d starts, beside %d others", r.born, len(r.leaders))
	r.leaders = append(r.leaders, r.Start(sim.Standalone, r.scheduler.gate(fmt.Sprint("leader ", r.born))))
}

// kill ends the oldest leader. Its calls that are on their way may still act.
func (r *run) kill() {
	actor := fmt.Sprint("leader ", r.born-len(r.leaders)+1)
	r.note("killed", "%s is killed", actor)
	for _, w := range r.scheduler.ready(func(w *waiter) bool { return w.actor != actor || w.op.Sort != sim.Call }) {
		if r.random.IntN(2) == 0 {
			r.note("acts late", "%s acts late", w)
			r.scheduler.release(w, sim.ActsLate)
			synctest.Wait()
		}
	}
	r.Kill(r.leaders[0])
	r.leaders = r.leaders[1:]
}

func (r *run) configure(backends ...string) {
	kept := sim.Class("kept", config.ReclaimDelete, backends...)
	kept.KeepDeletedFor = sim.Settle / 2
	r.Configured = []config.Class{
		sim.Class("delete", config.ReclaimDelete, backends...), sim.Class("recycle", config.ReclaimRecycle, backends...),
		sim.Class("retain", config.ReclaimRetain, backends...), kept,
	}
	r.Review()
}

// command runs something as the command line would, at the scheduler's pace.
func (r *run) command(name string, do func(context.Context, *world.View)) {
	view := r.View(sim.Standalone, r.scheduler.gate(fmt.Sprint(name, " ", len(r.trace))))
	_ = view.Load(context.Background()) // the model's listings do not fail
	r.commands.Go(func() { do(context.Background(), view) })
}

// comeToRest ends the faults, lets everything finish, and checks what is left.
func (r *run) comeToRest() {
	synctest.Wait()
	r.note("", "the faults end")
	for len(r.leaders) > 1 {
		r.kill()
	}
	for _, b := range r.Backends {
		b.Health.Up, b.Block.Cordoned = true, false
		b.SetRefuse(nil)
	}
	r.configure("a", "b")
	// Commands under way finish step by step, so that the ledger sees what they do.
	for synctest.Wait(); r.inspect() == ""; synctest.Wait() {
		ready := r.scheduler.ready(func(w *waiter) bool { return strings.HasPrefix(w.actor, "leader") })
		if len(ready) == 0 {
			break
		}
		r.note("", "%s succeeds", ready[0])
		r.scheduler.release(ready[0], sim.Succeeds)
	}
	r.scheduler.openUp()
	r.commands.Wait()
	sim.Pass(aWhile)
	if r.inspect() == "" {
		r.inspectAtRest()
	}
}
