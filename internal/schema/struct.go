package schema

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

var textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

// Struct maps fields onto a Go struct with the tags that sdk.Plugin documents.
type Struct struct {
	Fields Fields
	index  map[string][]int
}

// NewStruct reads t's tags. Named gives the types of Go types that this package cannot import.
func NewStruct(t reflect.Type, named map[reflect.Type]Type) (*Struct, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct", t)
	}
	s := &Struct{index: map[string][]int{}}
	if err := s.add(t, nil, named); err != nil {
		return nil, err
	}
	return s, s.Fields.Check()
}

func (s *Struct) add(t reflect.Type, parent []int, named map[reflect.Type]Type) error {
	for member := range t.Fields() {
		index := slices.Concat(parent, member.Index)
		tag, tagged := member.Tag.Lookup("chandler")
		switch {
		case tag == "-":
			continue
		case !tagged && member.Anonymous && member.Type.Kind() == reflect.Struct:
			if err := s.add(member.Type, index, named); err != nil {
				return err
			}
			continue
		case !tagged && !member.Anonymous && !member.IsExported():
			continue
		case !tagged || !member.IsExported():
			return fmt.Errorf(`%s.%s must be exported with a tag such as chandler:"name", be a struct embedded by value, or have the tag chandler:"-"`, t, member.Name)
		}
		name, option, _ := strings.Cut(tag, ",")
		if option != "" && option != "required" {
			return fmt.Errorf(`%s.%s has the option %q; the only one is "required"`, t, member.Name, option)
		}
		fieldType, ok := typeOf(member.Type, named)
		if !ok {
			return fmt.Errorf("%s.%s has type %s, which a field cannot have; see sdk.Plugin", t, member.Name, member.Type)
		}
		s.index[name] = index
		s.Fields = append(s.Fields, Field{
			Name: name, Type: fieldType, Required: option == "required",
			Doc: member.Tag.Get("doc"), Default: member.Tag.Get("default"),
			Enum: splitCommas(member.Tag.Get("enum")), Aliases: splitCommas(member.Tag.Get("aliases")),
		})
	}
	return nil
}

func typeOf(t reflect.Type, named map[reflect.Type]Type) (Type, bool) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if known, ok := named[t]; ok {
		return known, true
	}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return Duration, true
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(textUnmarshaler):
		return String, true
	case t.Kind() == reflect.Bool:
		return Bool, true
	case zero.CanInt() || zero.CanUint():
		return Integer, true
	case zero.CanFloat():
		return Number, true
	case reflect.TypeFor[[]string]().ConvertibleTo(t) && t.Kind() == reflect.Slice:
		return List, true
	case reflect.TypeFor[map[string]string]().ConvertibleTo(t) && t.Kind() == reflect.Map:
		return Map, true
	}
	return 0, false
}

// Decode normalizes a JSON object and stores it in target, a settable value of the struct's type.
func (s *Struct) Decode(object []byte, target reflect.Value) Problems {
	values, problems := s.Fields.values(object)
	collected := map[string]map[string]string{}
	store := func(name string, value any) {
		if err := set(target.FieldByIndex(s.index[name]), value); err != nil {
			problems = append(problems, Problem{name, err.Error()})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		f, _ := s.Fields.Lookup(name)
		if _, isPrefix := f.prefix(); !isPrefix {
			store(name, values[name])
			continue
		}
		if collected[f.Name] == nil {
			collected[f.Name] = map[string]string{}
		}
		collected[f.Name][name], _ = values[name].(string)
	}
	for name, members := range collected {
		store(name, members)
	}
	return problems
}

func set(target reflect.Value, value any) error {
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch v := value.(type) {
	case string:
		if parser, ok := target.Addr().Interface().(encoding.TextUnmarshaler); ok {
			return parser.UnmarshalText([]byte(v))
		}
	case int64:
		if target.CanUint() && v < 0 {
			return fmt.Errorf("%d is negative; give zero or more", v)
		}
		if target.CanUint() && target.OverflowUint(uint64(v)) || target.CanInt() && target.OverflowInt(v) {
			return fmt.Errorf("%d is out of range", v)
		}
	case float64:
		if target.OverflowFloat(v) {
			return fmt.Errorf("%g is out of range", v)
		}
	}
	target.Set(reflect.ValueOf(value).Convert(target.Type()))
	return nil
}
