package clouddisk

import (
	"context"
	"slices"

	"github.com/chandler-storage/chandler/sdk"
)

// AllPages follows a listing to its end.
func AllPages(page func(token string) ([]Disk, string, error)) (all []Disk, _ error) {
	for token := ""; ; {
		disks, next, err := page(token)
		if err != nil {
			return nil, err
		}
		if all, token = append(all, disks...), next; token == "" {
			return all, nil
		}
	}
}

// Complete picks the disks out of a listing, and asks for each that it lacks by
// its ID: only that answer proves a disk gone.
func Complete(ctx context.Context, listed []Disk, ids []string, get func(context.Context, string) (Disk, error)) map[string]sdk.Result[Disk] {
	results := map[string]sdk.Result[Disk]{}
	for _, id := range ids {
		if i := slices.IndexFunc(listed, func(disk Disk) bool { return disk.ID == id }); i >= 0 {
			results[id] = sdk.Result[Disk]{Value: listed[i]}
		} else if disk, err := get(ctx, id); sdk.KindOf(err) != sdk.NotFound {
			results[id] = sdk.Result[Disk]{Value: disk, Err: err}
		}
	}
	return results
}
