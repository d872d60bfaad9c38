//go:build e2e

// Package bench_test measures chandler beside a peer, in one run. Run it with
// `make bench`; without flags it runs at a tiny size, only to show that it works.
package bench_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-storage/chandler/test/harness"
	"github.com/chandler-storage/chandler/test/lab"
)

var (
	claims     = flag.Int("claims", 10, "claims at once")
	slowClaims = flag.Int("slow-claims", 3, "claims at once beside a stock kube-controller-manager, which binds a few a second")
	rounds     = flag.Int("rounds", 1, "how often each contender has its turn")
	chart      = flag.String("chart", "", "`FILE` to draw the chart in")
)

// The contenders.
const (
	stock       = "peer, stock"
	tunedBeside = "peer, tuned, beside a stock cluster"
	beside      = "chandler beside a stock cluster"
	tuned       = "peer and cluster, tuned"
	takeover    = "chandler --takeover binder"
	floorAPI    = "floor: bare API client"
	standalone  = "chandler standalone"
	floorBolt   = "floor: bare bbolt"
)

func TestBench(t *testing.T) {
	a, r := newArena(t), results{}
	for range *rounds {
		r.race(t, stock, a.withPeer(t, nil), *slowClaims, false)
		r.race(t, tunedBeside, a.withPeer(t, nil, "-tuned"), *slowClaims, false)
		r.race(t, beside, a.withChandler(t, nil), *slowClaims, false)
		r.race(t, tuned, a.withPeer(t, unthrottled, "-tuned"), *claims, true)
		r.race(t, takeover, a.withChandler(t, append([]string{lab.NoBinder}, unthrottled...), "--takeover", "binder"), *claims, false)
		r.add(floorAPI, rate, a.apiFloor(t, *claims))
		r.race(t, standalone, chandler(t, harness.Options{}), *claims, true)
		r.add(floorBolt, rate, boltFloor(t, *claims))
	}
	r.print(os.Stdout)
	if *chart != "" {
		if err := os.WriteFile(*chart, r.chart(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// race gives one contender its turn.
func (r results) race(t *testing.T, name string, s subject, count int, singles bool) {
	defer s.stop()
	s.warmUp(t)
	writes := s.writes(t)
	cpu, idle := s.usage(t)
	waits, total := s.bind(t, "c", count, false)
	s.check(t, count)
	for last := -1.0; last != s.writes(t); time.Sleep(300 * time.Millisecond) { // events trail behind
		last = s.writes(t)
		time.Sleep(200 * time.Millisecond)
	}
	cpuAfter, peak := s.usage(t)
	r.add(name, rate, float64(count)/total.Seconds())
	r.add(name, medianWait, waits[count/2].Seconds())
	r.add(name, cpuPerClaim, (cpuAfter-cpu).Seconds()*1000/float64(count))
	r.add(name, idleMemory, idle)
	r.add(name, peakMemory, peak)
	if s.onCluster {
		r.add(name, writesEach, (s.writes(t)-writes)/float64(count))
	}
	r.add(name, deleteRate, float64(count)/s.clear(t).Seconds())
	if singles {
		waits, _ := s.bind(t, "one", min(count, 100), true)
		r.add(name, singleMedian, waits[len(waits)/2].Seconds()*1000)
		r.add(name, singleP99, waits[(len(waits)-1)*99/100].Seconds()*1000)
		s.clear(t)
	}
}

// TestScale binds ten times the claims, standalone, and then watches the server at rest.
func TestScale(t *testing.T) {
	var took [2]time.Duration
	var memory [2]float64
	for i, count := range []int{*claims, 10 * *claims} {
		s := chandler(t, harness.Options{})
		_, took[i] = s.bind(t, "c", count, false)
		_, memory[i] = s.usage(t)
		s.check(t, count)
		version := func() string {
			return harness.Must(s.API.CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{}))(t).ResourceVersion
		}
		harness.Eventually(t, "three seconds without a write", func() bool {
			before := version()
			time.Sleep(3 * time.Second)
			return version() == before
		})
		s.stop()
	}
	t.Logf("%d claims take %.1f times the time (%s) and %.1f times the memory (%.0f MiB) of %d",
		10**claims, took[1].Seconds()/took[0].Seconds(), took[1].Round(time.Millisecond), memory[1]/memory[0], memory[1], *claims)
}

// TestSlowBackend has a backend whose Create takes two seconds, 16 at a time.
func TestSlowBackend(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "slow.slow"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	quick := chandler(t, harness.Options{Dir: dir, Plugins: []string{"faulty"}, Config: `
		backend "faulty" "slow" { root = "$DIR/slow" }
		class "slow" {
		  use "slow" {}
		}`})
	slow, count := quick, 16*max(*claims/200, 1)
	slow.class, slow.Namespace = "slow", "slow"

	_, before := quick.bind(t, "before", *claims, false)
	var slowTook time.Duration
	t.Run("together", func(t *testing.T) {
		t.Run("slow", func(t *testing.T) {
			t.Parallel()
			_, slowTook = slow.bind(t, "c", count, false)
		})
		t.Run("quick", func(t *testing.T) {
			t.Parallel()
			_, beside := quick.bind(t, "beside", *claims, false)
			t.Logf("another backend's claims take %.2f times as long", beside.Seconds()/before.Seconds())
		})
	})
	t.Logf("the slow backend gives %.0f%% of what its parallel allows", 100*float64(count)/slowTook.Seconds()/(16/2.0))
}
