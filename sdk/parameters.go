package sdk

import "encoding/json"

// Parameters holds a class's parameters as a JSON object. The zero value has none.
type Parameters json.RawMessage

// Decode fills the struct that into points at, which has the type of
// [Plugin.Parameters], applying defaults and its [Validator]. Errors are [Invalid].
func (p Parameters) Decode(into any) error {
	if len(p) == 0 {
		return nil
	}
	return json.Unmarshal(p, into)
}
