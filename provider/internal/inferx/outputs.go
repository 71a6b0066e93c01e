package inferx

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/util/mapper"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

// Unknown is a value that a preview cannot tell yet.
var Unknown = property.New(property.Computed)

// decodeState reads stored outputs. It passes over missing and surplus ones, so
// that a stack written by another version can still be updated and destroyed.
func decodeState[S any](stored property.Map) (S, error) {
	var state S
	object, _ := plain(property.New(stored)).(map[string]any)
	if err := mapper.New(&mapper.Opts{IgnoreMissing: true, IgnoreUnrecognized: true}).Decode(object, &state); err != nil {
		return state, fmt.Errorf("read the resource's state: %w", err)
	}
	return state, nil
}

// encodeOutputs turns a struct into outputs. One is secret if its tag says so,
// if it is listed, or if the input of the same name holds a secret.
func encodeOutputs(state any, inputs Input, secret []string, preview bool) property.Map {
	source := reflect.ValueOf(state)
	outputs := map[string]property.Value{}
	for _, f := range fieldsOf(source.Type()) {
		value := source.FieldByIndex(f.Index)
		output := encode(value)
		if value.IsZero() && preview {
			output = Unknown
		} else if value.IsZero() && f.optional {
			continue
		}
		outputs[f.name] = output.WithSecret(f.secret || slices.Contains(secret, f.name) || inputs.Get(f.name).HasSecret())
	}
	return property.NewMap(outputs)
}

// encode writes a nil map or slice as an empty one. Left out, it would be
// unknown in every later preview.
func encode(value reflect.Value) property.Value {
	switch value.Kind() {
	case reflect.Invalid:
		return property.Value{}
	case reflect.Pointer, reflect.Interface:
		return encode(value.Elem())
	case reflect.String:
		return property.New(value.String())
	case reflect.Bool:
		return property.New(value.Bool())
	case reflect.Int, reflect.Int64:
		return property.New(float64(value.Int()))
	case reflect.Float64:
		return property.New(value.Float())
	case reflect.Slice:
		items := make([]property.Value, value.Len())
		for i := range items {
			items[i] = encode(value.Index(i))
		}
		return property.New(property.NewArray(items))
	case reflect.Map:
		entries := make(map[string]property.Value, value.Len())
		for key, entry := range value.Seq2() {
			entries[key.String()] = encode(entry)
		}
		return property.New(property.NewMap(entries))
	case reflect.Struct:
		return property.New(encodeOutputs(value.Interface(), Input{}, nil, false))
	}
	panic(fmt.Sprintf("an output cannot be a %s", value.Type()))
}
