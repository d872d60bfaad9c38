package sim

import (
	"context"
	"errors"
)

// Op is something that a process is about to do or to learn.
type Op struct {
	Sort Sort
	// Verb is what is done, and to which kind or backend: "update claim", "Create a".
	Verb string
	Key  string
}

func (op Op) String() string { return op.Verb + " " + op.Key }

// Sort is the sort of an [Op].
type Sort int

// The sorts.
const (
	Read Sort = iota
	Write
	Watch
	Call
)

// Fate is what becomes of an [Op].
type Fate int

// The fates. A watch event can only be held up.
const (
	Succeeds Fate = iota
	// Fails has no effect, and reports an error that does not say so.
	Fails
	// Conflicts finds that someone else has just touched the object.
	Conflicts
	// ActsAndFails takes effect, and reports an error.
	ActsAndFails
	// ActsLate reports a time-out, and takes effect within the settling time.
	ActsLate
)

func (f Fate) String() string {
	return [...]string{"succeeds", "fails", "conflicts", "acts and fails", "acts late"}[f]
}

// Gate blocks until the op is to happen, or ctx has ended, and returns its fate.
type Gate func(ctx context.Context, op Op) Fate

// Open is the gate that lets everything through.
func Open(context.Context, Op) Fate { return Succeeds }

var errInjected = errors.New("injected failure")
