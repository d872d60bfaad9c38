package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

// exports hands out paths on a server that makes them on first use.
type exports struct{ server, installation string }

func (e exports) Create(_ context.Context, req sdk.CreateRequest) (sdk.Volume, error) {
	path := "/" + e.installation + "/" + req.Name
	return sdk.Volume{ID: path, Capacity: req.Size, Source: sdk.NFS{Server: e.server, Path: path}}, nil
}

// The main function of a plugin.
func Example() {
	type settings struct {
		Server string `chandler:"server,required" doc:"Address of the NFS server."`
	}
	sdk.Serve(sdk.Plugin[settings]{
		Name:    "acme",
		Version: "1.0.0",
		Summary: "Each volume is an export.",
		New: func(_ context.Context, setup sdk.Setup[settings]) (sdk.Creater, error) {
			return exports{server: setup.Settings.Server, installation: setup.Installation}, nil
		},
	})
}

func ExampleParameters_Decode() {
	var params struct {
		Tier    string   `chandler:"tier" enum:"ssd,hdd" default:"hdd" doc:"Kind of disk."`
		Reserve sdk.Size `chandler:"reserve" doc:"Room kept for snapshots."`
	}
	err := sdk.Parameters(`{"Reserve": "1Ki"}`).Decode(&params) // in Create: req.Parameters
	fmt.Println(params.Tier, int64(params.Reserve), err)
	// Output: hdd 1024 <nil>
}

func ExampleErrorf() {
	errQuota := errors.New("quota reached")
	err := fmt.Errorf("create: %w", sdk.Errorf(sdk.Exhausted, "pool %q: %w", "fast", errQuota))
	fmt.Println(err)
	fmt.Println(sdk.KindOf(err), errors.Is(err, errQuota))
	// Output:
	// create: pool "fast": quota reached
	// exhausted true
}

func ExampleSecret() {
	password := sdk.NewSecret("hunter2")
	fmt.Printf("%v has %d bytes\n", password, len(password.Reveal()))
	// Output: [redacted] has 7 bytes
}

func ExampleRoundUp() {
	size, err := sdk.RoundUp(1500*sdk.MiB, sdk.GiB)
	fmt.Println(size/sdk.GiB, err)
	// Output: 2 <nil>
}

func ExampleWait() {
	states := []string{"creating", "creating", "available"}
	err := sdk.Wait(context.Background(), sdk.Backoff{First: time.Millisecond}, func(context.Context) (bool, error) {
		state := states[0] // ask the backend here
		states = states[1:]
		fmt.Println(state)
		return state == "available", nil
	})
	fmt.Println(err)
	// Output:
	// creating
	// creating
	// available
	// <nil>
}

func ExampleNameRule_Fit() {
	label := sdk.NameRule{Max: 63, Punctuation: "-_"}
	fmt.Println(label.Fit("data-db-0"))
	fmt.Println(label.Fit("data.db.0"))
	// Output:
	// data-db-0
	// data-db-0-ad1df2c583f6
}

func ExampleStamp() {
	stamp := sdk.Stamp{Installation: "prod", Name: "pvc-1", Claim: sdk.Claim{Namespace: "shop", Name: "db"}}
	tags := stamp.Tags(sdk.NameRule{Max: 63, Punctuation: "-_"})
	fmt.Println(tags)
	fmt.Println(sdk.StampOf(tags).Installation)
	// Output:
	// map[chandler-claim:db chandler-installation:prod chandler-namespace:shop chandler-volume:pvc-1]
	// prod
}

func ExampleBatcher() {
	states := &sdk.Batcher[string, string]{
		Size:  3,
		Delay: time.Minute,
		Fetch: func(_ context.Context, ids []string) (map[string]sdk.Result[string], error) {
			slices.Sort(ids)
			fmt.Println("one call for", ids)
			return map[string]sdk.Result[string]{"vol-1": {Value: "available"}, "vol-2": {Value: "creating"}}, nil
		},
	}
	answers := make([]string, 3)
	var wg sync.WaitGroup
	for i, id := range []string{"vol-1", "vol-2", "vol-3"} {
		wg.Go(func() {
			state, err := states.Get(context.Background(), id)
			if answers[i] = state; err != nil {
				answers[i] = sdk.KindOf(err).String()
			}
		})
	}
	wg.Wait()
	fmt.Printf("%q\n", answers)
	// Output:
	// one call for [vol-1 vol-2 vol-3]
	// ["available" "creating" "not found"]
}
