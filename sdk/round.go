package sdk

import "math"

// RoundUp returns the least multiple of unit that is at least size, for a
// backend that allocates whole units such as [GiB]. The unit must be positive.
// A size too large to round is [Invalid].
func RoundUp(size, unit int64) (int64, error) {
	short := (unit - size%unit) % unit
	if size > math.MaxInt64-short {
		return 0, Errorf(Invalid, "%d bytes is too large to count in units of %d; ask for less", size, unit)
	}
	return size + short, nil
}
