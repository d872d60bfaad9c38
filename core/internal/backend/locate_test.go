package backend

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

// slowLocator takes a minute, and answers with the number of the call.
type slowLocator struct{ calls int }

func (s *slowLocator) Locate(ctx context.Context, _ sdk.LocateRequest) (sdk.LocateResponse, error) {
	s.calls++
	select {
	case <-ctx.Done():
		return sdk.LocateResponse{}, ctx.Err()
	case <-time.After(time.Minute):
		return sdk.LocateResponse{Location: fmt.Sprint(s.calls)}, nil
	}
}

func TestLocateIsSharedButNeverStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newLocator()
		var plugin slowLocator
		var askers sync.WaitGroup
		ask := func(patience time.Duration, want string) {
			askers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if got, err := shared.locate(ctx, &plugin); got.Location != want || (err == nil) != (want != "") {
					t.Errorf("got the answer of call %q (%v), want that of %q", got.Location, err, want)
				}
			})
			synctest.Wait()
		}
		ask(time.Hour, "1")
		for range 5 {
			ask(time.Hour, "2")
		}
		ask(time.Second, "")
		askers.Wait()

		// A caller that gives up takes nobody with it.
		ask(time.Second, "")
		ask(time.Hour, "4")
		askers.Wait()
	})
}
