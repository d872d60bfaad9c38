package dirvol

import (
	"context"
	"sync"
)

// locks lets one call at a time work on a directory. The SDK orders calls by
// volume name, but static and adopted volumes give one directory several names.
type locks struct {
	held sync.Map // directory -> chan struct{}, closed on release
}

func (l *locks) lock(ctx context.Context, directory string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(directory, mine)
		if !taken {
			return func() {
				l.held.Delete(directory)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
