// Package schema describes a plugin's settings and parameters, and checks what
// operators write against them.
//
// A plugin derives its [Fields] from a tagged struct with [NewStruct] and sends
// them to the core. Both sides then run [Fields.Normalize], so a plugin in any
// language gets exact names and types, and one in Go need not trust its caller.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chandler-storage/chandler/internal/pluginv1"
)

// Type is the type of a field. The values are the protocol's.
type Type int32

// The types.
const (
	String   = Type(pluginv1.FieldType_FIELD_TYPE_STRING)
	Bool     = Type(pluginv1.FieldType_FIELD_TYPE_BOOL)
	Integer  = Type(pluginv1.FieldType_FIELD_TYPE_INTEGER)
	Number   = Type(pluginv1.FieldType_FIELD_TYPE_NUMBER)
	Duration = Type(pluginv1.FieldType_FIELD_TYPE_DURATION)
	Size     = Type(pluginv1.FieldType_FIELD_TYPE_SIZE)
	Secret   = Type(pluginv1.FieldType_FIELD_TYPE_SECRET)
	List     = Type(pluginv1.FieldType_FIELD_TYPE_LIST)
	Map      = Type(pluginv1.FieldType_FIELD_TYPE_MAP)
)

// String returns the type as documentation names it, such as "duration".
func (t Type) String() string {
	return strings.ToLower(strings.TrimPrefix(pluginv1.FieldType(t).String(), "FIELD_TYPE_"))
}

// Field is one setting or parameter.
type Field struct {
	Name     string
	Type     Type
	Doc      string
	Required bool
	// Default is as an operator would write it; empty means none.
	Default string
	Enum    []string
	Aliases []string
}

// prefix reports whether the field stands for every name with a prefix.
func (f Field) prefix() (string, bool) { return strings.CutSuffix(f.Name, "*") }

func (f Field) spellings() []string { return append([]string{f.Name}, f.Aliases...) }

// Fields is the schema of one block.
type Fields []Field

// Lookup returns the field that name means, in any letter case, by an alias or by a prefix.
func (fs Fields) Lookup(name string) (Field, bool) {
	var longest Field
	for _, f := range fs {
		if prefix, ok := f.prefix(); ok {
			if len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) && len(f.Name) > len(longest.Name) {
				longest = f
			}
		} else if slices.ContainsFunc(f.spellings(), func(s string) bool { return strings.EqualFold(s, name) }) {
			return f, true
		}
	}
	return longest, longest.Name != ""
}

// Names returns the fields' names, without aliases.
func (fs Fields) Names() []string {
	names := make([]string, len(fs))
	for i, f := range fs {
		names[i] = f.Name
	}
	return names
}

// HasSecret reports whether any field is a secret.
func (fs Fields) HasSecret() bool {
	return slices.ContainsFunc(fs, func(f Field) bool { return f.Type == Secret })
}

// Check reports mistakes in the schema itself, which are the plugin author's.
func (fs Fields) Check() error {
	var errs []error
	taken := map[string]bool{}
	for _, f := range fs {
		if err := f.check(); err != nil {
			errs = append(errs, fmt.Errorf("field %q: %w", f.Name, err))
		}
		// An alias may differ from its own field's name by case alone.
		for _, name := range f.spellings() {
			if taken[strings.ToLower(name)] {
				errs = append(errs, fmt.Errorf("two fields are called %q", name))
			}
		}
		for _, name := range f.spellings() {
			taken[strings.ToLower(name)] = true
		}
	}
	return errors.Join(errs...)
}

func (f Field) check() error {
	_, isPrefix := f.prefix()
	switch {
	case f.Name == "" || strings.EqualFold(f.Name, "core"):
		return errors.New(`a name cannot be empty or "core"`)
	case f.Type < String || f.Type > Map:
		return fmt.Errorf("type %d is not one that this version of chandler knows", f.Type)
	case isPrefix && (f.Type != Map || f.Required || f.Default != "" || len(f.Aliases) > 0):
		return errors.New(`a name that ends in "*" is for an optional map with no default or alias`)
	case len(f.Enum) > 0 && f.Type != String && f.Type != List:
		return errors.New("only a string or a list can have an enum")
	case f.Default != "" && (f.Required || f.Type == Secret):
		return errors.New("a required or secret field cannot have a default")
	case f.Default != "":
		if _, err := f.coerce(f.Default); err != nil {
			return fmt.Errorf("default: %w", err)
		}
	}
	return nil
}

// Proto returns the fields as they cross the wire.
func (fs Fields) Proto() []*pluginv1.Field {
	var out []*pluginv1.Field
	for _, f := range fs {
		out = append(out, &pluginv1.Field{
			Name: f.Name, Type: pluginv1.FieldType(f.Type), Doc: f.Doc, Required: f.Required,
			DefaultValue: f.Default, AllowedValues: f.Enum, Aliases: f.Aliases,
		})
	}
	return out
}

// FromProto is the inverse of [Fields.Proto].
func FromProto(in []*pluginv1.Field) Fields {
	var fs Fields
	for _, f := range in {
		fs = append(fs, Field{
			Name: f.GetName(), Type: Type(f.GetType()), Doc: f.GetDoc(), Required: f.GetRequired(),
			Default: f.GetDefaultValue(), Enum: f.GetAllowedValues(), Aliases: f.GetAliases(),
		})
	}
	return fs
}

// Problem is one mistake in a block. It never quotes a secret.
type Problem struct {
	// Field is empty if the block as a whole is to blame.
	Field   string
	Message string
}

func (p Problem) String() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

// Problems is every mistake in a block.
type Problems []Problem

// Err returns the problems as an error of one line, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	texts := make([]string, len(ps))
	for i, p := range ps {
		texts[i] = p.String()
	}
	return errors.New(strings.Join(texts, "; "))
}
