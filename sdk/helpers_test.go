package sdk_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

func TestRoundUp(t *testing.T) {
	for _, tt := range []struct{ size, unit, want int64 }{
		{1, sdk.GiB, sdk.GiB}, {sdk.GiB, sdk.GiB, sdk.GiB}, {sdk.GiB + 1, sdk.GiB, 2 * sdk.GiB},
		{0, 512, 0}, {math.MaxInt64, 1, math.MaxInt64},
	} {
		if got, err := sdk.RoundUp(tt.size, tt.unit); got != tt.want || err != nil {
			t.Errorf("RoundUp(%d, %d) = %d, %v; want %d", tt.size, tt.unit, got, err, tt.want)
		}
	}
	if got, err := sdk.RoundUp(math.MaxInt64, sdk.GiB); sdk.KindOf(err) != sdk.Invalid {
		t.Errorf("an overflow gave %d, %v", got, err)
	}
}

func TestWaitBacksOffUpToMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := []error{nil, sdk.Errorf(sdk.Unavailable, "down"), nil, nil, &sdk.Error{Kind: sdk.Throttled, RetryAfter: time.Minute}, nil}
		want := []time.Duration{0, time.Second, 2 * time.Second, 3 * time.Second, 3 * time.Second, time.Minute}
		looks, last := 0, time.Now()
		err := sdk.Wait(t.Context(), sdk.Backoff{First: time.Second, Max: 3 * time.Second}, func(context.Context) (bool, error) {
			if pause := time.Since(last); pause > want[looks] || pause < want[looks]*3/4 {
				t.Errorf("pause %d was %v, want just under %v", looks, pause, want[looks])
			}
			looks, last = looks+1, time.Now()
			return looks == len(answers), answers[looks-1]
		})
		if err != nil || looks != len(answers) {
			t.Errorf("got %v after %d looks", err, looks)
		}
	})
}

func TestWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		failed := sdk.Errorf(sdk.NotFound, "gone")
		if err := sdk.Wait(ctx, sdk.Backoff{}, func(context.Context) (bool, error) { return false, failed }); !errors.Is(err, failed) || ctx.Err() != nil {
			t.Errorf("got %v, want the look's error at once", err)
		}
		err := sdk.Wait(ctx, sdk.Backoff{}, func(context.Context) (bool, error) { return false, sdk.Errorf(sdk.Throttled, "slow down") })
		if !errors.Is(err, context.DeadlineExceeded) || sdk.KindOf(err) != sdk.Unknown || !strings.Contains(err.Error(), "slow down") {
			t.Errorf("got %v (%v), want an unknown outcome that quotes the last answer", err, sdk.KindOf(err))
		}
	})
}

func TestFitObeysTheRuleAndKeepsTextsApart(t *testing.T) {
	long := strings.Repeat("a", 300)
	texts := []string{"", "a", "A", "a.b", "a-b", "a_b", "a/b", "ab", "é", "è", "\xff", "\x00", long, long + "b", long + "c"}
	for pattern, rule := range map[string]sdk.NameRule{
		`^[-_a-z0-9]{0,63}$`:   {Max: 63, Punctuation: "-_"},
		`^[_a-zA-Z0-9]{0,24}$`: {Max: 24, Upper: true, Punctuation: "_"},
		`^[a-z0-9]{0,8}$`:      {Max: 8},
		`^[.a-z0-9]*$`:         {Punctuation: "."},
	} {
		seen := map[string]string{}
		allowed := regexp.MustCompile(pattern)
		for _, text := range texts {
			name := rule.Fit(text)
			if other, taken := seen[name]; taken || !allowed.MatchString(name) || allowed.MatchString(text) && name != text {
				t.Errorf("%+v fits %q as %q (as it did %q)", rule, text, name, other)
			}
			seen[name] = text
		}
	}
}

func TestStampSurvivesTags(t *testing.T) {
	stamp := sdk.Stamp{Installation: "prod", Name: "pvc-1", Claim: sdk.Claim{Namespace: "shop", Name: "db"}}
	tags := stamp.Tags(sdk.NameRule{})
	want := map[string]string{"chandler-installation": "prod", "chandler-volume": "pvc-1", "chandler-namespace": "shop", "chandler-claim": "db"}
	if !maps.Equal(tags, want) || sdk.StampOf(tags) != stamp {
		t.Errorf("got %v, which reads as %+v", tags, sdk.StampOf(tags))
	}
}

func TestBatcherCoalescesAndAnswersEachKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var sizes []int
		batcher := &sdk.Batcher[int, int]{Size: 4, Fetch: func(_ context.Context, keys []int) (map[int]sdk.Result[int], error) {
			mu.Lock()
			defer mu.Unlock()
			sizes = append(sizes, len(keys))
			results := map[int]sdk.Result[int]{}
			for _, key := range keys {
				results[key] = sdk.Result[int]{Value: key * key}
			}
			results[1] = sdk.Result[int]{Err: sdk.Errorf(sdk.InUse, "busy")}
			delete(results, 2)
			return results, nil
		}}
		var wg sync.WaitGroup
		for _, key := range []int{1, 1, 2, 3, 4, 5, 5, 6} {
			wg.Go(func() {
				got, err := batcher.Get(t.Context(), key)
				wantKind := map[int]sdk.Kind{1: sdk.InUse, 2: sdk.NotFound}[key]
				if sdk.KindOf(err) != wantKind || key > 2 && got != key*key {
					t.Errorf("Get(%d) = %d, %v", key, got, err)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
		if !slices.Equal(sizes, []int{4, 2}) {
			t.Errorf("fetched batches of %v, want 4 and 2", sizes)
		}
	})
}

func TestBatcherFetchesForAsLongAsAnyoneWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ended := make(chan time.Duration, 3)
		batcher := &sdk.Batcher[int, int]{Delay: time.Second, Fetch: func(ctx context.Context, _ []int) (map[int]sdk.Result[int], error) {
			<-ctx.Done()
			ended <- time.Since(start)
			return nil, ctx.Err()
		}}
		get := func(patience time.Duration) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if _, err := batcher.Get(ctx, 1); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v, want the caller's own deadline", err)
			}
		}
		go get(time.Minute)
		synctest.Wait()
		get(time.Hour)
		if got := <-ended; got != time.Hour {
			t.Errorf("the fetch was cancelled after %v, want when its last caller left", got)
		}
		get(time.Millisecond)
		time.Sleep(time.Hour)
		if len(ended) != 0 {
			t.Error("fetched for a caller that had left")
		}
	})
}

func TestBatcherTurnsAPanicIntoAnError(t *testing.T) {
	batcher := &sdk.Batcher[int, int]{Size: 1, Fetch: func(context.Context, []int) (map[int]sdk.Result[int], error) { panic("boom") }}
	if _, err := batcher.Get(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("got %v", err)
	}
}
