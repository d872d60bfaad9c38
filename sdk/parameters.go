package sdk

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// Parameters holds a class's parameters as a JSON object. The zero value has none.
type Parameters json.RawMessage

// Decode fills the struct that into points at, which has the type of
// [Plugin.Parameters], applying defaults and its [Validator]. Errors are [Invalid].
func (p Parameters) Decode(into any) error {
	pointer := reflect.ValueOf(into)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return Errorf(Invalid, "Parameters.Decode needs a pointer to a struct, not %T", into)
	}
	block, err := newBlock(pointer.Type().Elem())
	if err == nil {
		err = block.decode(p, pointer).Err()
	}
	if err != nil {
		return Errorf(Invalid, "class parameters: %w", err)
	}
	return nil
}

// MarshalJSON returns the object itself, or null for the zero value.
func (p Parameters) MarshalJSON() ([]byte, error) {
	if len(p) == 0 {
		return []byte("null"), nil
	}
	return p, nil
}

// UnmarshalJSON keeps a copy of the object.
func (p *Parameters) UnmarshalJSON(object []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return fmt.Errorf("class parameters: %w", err)
	}
	*p = nil
	if members != nil {
		*p = append(*p, object...)
	}
	return nil
}
