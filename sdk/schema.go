package sdk

import (
	"errors"
	"reflect"

	"github.com/chandler-storage/chandler/internal/schema"
)

var namedTypes = map[reflect.Type]schema.Type{
	reflect.TypeFor[Size]():   schema.Size,
	reflect.TypeFor[Secret](): schema.Secret,
}

// block is the struct that settings or parameters decode into.
type block struct {
	*schema.Struct
	goType reflect.Type
}

func newBlock(t reflect.Type) (block, error) {
	s, err := schema.NewStruct(t, namedTypes)
	return block{Struct: s, goType: t}, err
}

// decode fills the struct at pointer. Its Validator only sees values of the right types.
func (b block) decode(object []byte, pointer reflect.Value) schema.Problems {
	if problems := b.Decode(object, pointer.Elem()); len(problems) > 0 {
		return problems
	}
	if validator, ok := pointer.Interface().(Validator); ok {
		return problemsOf(validator.Validate())
	}
	return nil
}

func (b block) check(object []byte) schema.Problems {
	return b.decode(object, reflect.New(b.goType))
}

func problemsOf(err error) schema.Problems {
	if err == nil {
		return nil
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var problems schema.Problems
		for _, each := range joined.Unwrap() {
			problems = append(problems, problemsOf(each)...)
		}
		return problems
	}
	if blamed, ok := errors.AsType[*FieldError](err); ok {
		return schema.Problems{{Field: blamed.Field, Message: blamed.Err.Error()}}
	}
	return schema.Problems{{Message: err.Error()}}
}
