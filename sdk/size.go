package sdk

// Size is a setting or parameter in bytes, which operators write as "10Gi".
type Size int64

// Units of size, in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
	TiB = 1 << 40
)
