package backend

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/chandler-storage/chandler/sdk"
)

// longestShare is how long a caller waits for another's call before it makes its
// own, so that one call that hangs holds up nobody else.
const longestShare = 100 * time.Millisecond

// locator lets a burst of claims share calls to Locate. Nobody gets the answer
// of a call that began before they asked, so it is as fresh as one of their own.
type locator struct {
	// turn is handed on in order of asking, so those whom a call served leave before the next begins.
	turn  *semaphore.Weighted
	begun atomic.Uint64

	// The latest answer, and the number of its call, belong to whoever has the turn.
	call   uint64
	answer sdk.LocateResponse
	err    error
}

func newLocator() *locator { return &locator{turn: semaphore.NewWeighted(1)} }

func (l *locator) locate(ctx context.Context, plugin sdk.Locator) (sdk.LocateResponse, error) {
	earlier := l.begun.Load()
	waiting, cancel := context.WithTimeout(ctx, longestShare)
	defer cancel()
	if l.turn.Acquire(waiting, 1) != nil {
		return plugin.Locate(ctx, sdk.LocateRequest{})
	}
	defer l.turn.Release(1)
	if l.call > earlier {
		return l.answer, l.err
	}
	call := l.begun.Add(1)
	answer, err := plugin.Locate(ctx, sdk.LocateRequest{})
	if ctx.Err() == nil { // or the error is this caller's alone
		l.call, l.answer, l.err = call, answer, err
	}
	return answer, err
}
