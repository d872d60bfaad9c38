package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/chandler-storage/chandler/internal/suggest"
)

// Normalize checks a JSON object against the fields, and returns it with exact
// names and types and with defaults filled in. Empty input is an empty object.
// Normalizing the result changes nothing. With problems, it holds the valid fields.
func (fs Fields) Normalize(object []byte) (json.RawMessage, Problems) {
	values, problems := fs.values(object)
	normal, err := json.Marshal(values)
	if err != nil {
		problems = append(problems, Problem{Message: err.Error()})
	}
	return normal, problems
}

// Secrets returns the values of the object's secret fields.
func (fs Fields) Secrets(object []byte) []string {
	values, _ := fs.values(object)
	var secrets []string
	for _, f := range fs {
		if text, ok := values[f.Name].(string); ok && f.Type == Secret {
			secrets = append(secrets, text)
		}
	}
	return secrets
}

// values returns what [Field.coerce] makes of each member, by exact name.
func (fs Fields) values(object []byte) (map[string]any, Problems) {
	values := map[string]any{}
	var given map[string]any
	if len(object) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(object))
		decoder.UseNumber()
		// The decoder's error is dropped because it may quote a secret.
		if !json.Valid(object) || decoder.Decode(&given) != nil {
			return values, Problems{{Message: "expected a JSON object"}}
		}
	}

	var problems Problems
	writtenAs := map[string]string{}
	misspelt := map[string]bool{}
	for _, written := range slices.Sorted(maps.Keys(given)) {
		f, known := fs.Lookup(written)
		if !known {
			problems = append(problems, Problem{written, "unknown field; " + suggest.Hint(written, fs.Names())})
			misspelt[suggest.Nearest(written, fs.Names())] = true
			continue
		}
		if _, isPrefix := f.prefix(); isPrefix {
			f = Field{Name: written, Type: String}
		}
		if f.isUnset(given[written]) {
			continue
		}
		if other, twice := writtenAs[f.Name]; twice {
			problems = append(problems, Problem{written, fmt.Sprintf("means the same as %q; keep one of them", other)})
			continue
		}
		writtenAs[f.Name] = written
		if value, err := f.coerce(given[written]); err != nil {
			problems = append(problems, Problem{written, err.Error()})
		} else {
			values[f.Name] = value
		}
	}

	for _, f := range fs {
		switch _, set := writtenAs[f.Name]; {
		case set, misspelt[f.Name]:
		case f.Required:
			problems = append(problems, Problem{f.Name, "is required; give it a value"})
		case f.Default != "":
			// Fields.Check has refused a default that does not fit.
			values[f.Name], _ = f.coerce(f.Default)
		}
	}
	return values, problems
}

// isUnset treats empty text as no value, except where it is a value of the field.
func (f Field) isUnset(value any) bool {
	if value != "" {
		return value == nil
	}
	takesEmpty := f.Type == Secret || f.Type == List || f.Type == Map || f.Type == String && len(f.Enum) == 0
	return f.Required || !takesEmpty
}
