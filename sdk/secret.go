package sdk

import (
	"fmt"
	"io"
)

const redacted = "[redacted]"

// Secret is a setting that never prints: not with fmt, not in a log, not as JSON.
// Class parameters cannot be secrets, since they are stored in API objects.
type Secret struct {
	// A pointer, because fmt prints unexported fields without calling their methods.
	value *string
}

// NewSecret wraps a value.
func NewSecret(value string) Secret { return Secret{value: &value} }

// Reveal returns the value, which is empty if the setting was not given.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// String returns a placeholder.
func (Secret) String() string { return redacted }

// Format prints a placeholder, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText returns a placeholder.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// UnmarshalText sets the value.
func (s *Secret) UnmarshalText(text []byte) error {
	*s = NewSecret(string(text))
	return nil
}
