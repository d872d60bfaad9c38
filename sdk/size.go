package sdk

import "github.com/chandler-storage/chandler/internal/units"

// Size is a setting or parameter in bytes, which operators write as "10Gi".
type Size int64

// Units of size, in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
	TiB = 1 << 40
)

// String returns the exact size in its shortest form, such as "10Gi".
func (s Size) String() string { return units.FormatSize(int64(s)) }

// MarshalText returns what [Size.String] does.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a size in Kubernetes' units, rounding up to whole bytes.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := units.ParseSize(string(text))
	if err == nil {
		*s = Size(bytes)
	}
	return err
}
