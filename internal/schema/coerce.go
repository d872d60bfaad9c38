package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chandler-storage/chandler/internal/suggest"
	"github.com/chandler-storage/chandler/internal/units"
)

// seconds is a duration that marshals as the protocol says.
type seconds time.Duration

func (s seconds) MarshalText() ([]byte, error) {
	return []byte(units.FormatSeconds(time.Duration(s))), nil
}

// coerce turns a decoded JSON value into a string, bool, int64, float64, seconds,
// []string or map[string]string. Every type can be given as text, since that is
// all that a StorageClass or an environment variable can hold.
func (f Field) coerce(value any) (any, error) {
	switch f.Type {
	case List:
		return f.coerceList(value)
	case Map:
		return coerceMap(value)
	}
	text, ok := scalarText(value)
	if !ok {
		return nil, fmt.Errorf("takes a single %s, not a list or a map", f.Type)
	}
	trimmed := strings.TrimSpace(text)
	switch f.Type {
	case Bool:
		switch strings.ToLower(trimmed) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return nil, fmt.Errorf("%q is neither true nor false", text)
	case Integer:
		n, err := strconv.ParseInt(trimmed, 10, 64)
		if errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%s is out of range", trimmed)
		} else if err != nil {
			return nil, fmt.Errorf("%q is not a whole number", text)
		}
		return n, nil
	case Number:
		n, err := strconv.ParseFloat(trimmed, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return nil, fmt.Errorf("%q is not a number", text)
		}
		return n, nil
	case Duration:
		d, err := units.ParseDuration(text)
		return seconds(d), err
	case Size:
		return units.ParseSize(text)
	}
	return f.choose(text)
}

func scalarText(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case json.Number:
		return v.String(), true
	case bool:
		return strconv.FormatBool(v), true
	}
	return "", false
}

// choose returns the enum's own spelling of text.
func (f Field) choose(text string) (string, error) {
	if len(f.Enum) == 0 || slices.Contains(f.Enum, text) {
		return text, nil
	}
	for _, allowed := range f.Enum {
		if strings.EqualFold(allowed, strings.TrimSpace(text)) {
			return allowed, nil
		}
	}
	return "", fmt.Errorf("%q is not allowed; %s", text, suggest.Hint(text, f.Enum))
}

func (f Field) coerceList(value any) ([]string, error) {
	notAList := errors.New(`takes a list of strings, such as ["a", "b"]`)
	items, isList := value.([]any)
	if text, ok := scalarText(value); ok {
		for _, item := range splitCommas(text) {
			items = append(items, item)
		}
	} else if !isList {
		return nil, notAList
	}
	list := make([]string, len(items))
	for i, item := range items {
		text, ok := scalarText(item)
		if !ok {
			return nil, notAList
		}
		var err error
		if list[i], err = f.choose(text); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// coerceMap quotes no value in its errors: a map may be an environment.
func coerceMap(value any) (map[string]string, error) {
	notAMap := errors.New(`takes a map of strings, such as { team = "db" } or "team=db,tier=1"`)
	out := map[string]string{}
	switch v := value.(type) {
	case string:
		for _, pair := range splitCommas(v) {
			key, text, ok := strings.Cut(pair, "=")
			if key = strings.TrimSpace(key); !ok || key == "" {
				return nil, notAMap
			}
			if _, twice := out[key]; twice {
				return nil, fmt.Errorf("has the key %q twice; keep one", key)
			}
			out[key] = strings.TrimSpace(text)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			text, ok := scalarText(v[key])
			if !ok {
				return nil, fmt.Errorf("the value of %q must be a string", key)
			}
			out[key] = text
		}
	default:
		return nil, notAMap
	}
	return out, nil
}

func splitCommas(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
