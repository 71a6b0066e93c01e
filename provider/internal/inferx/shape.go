package inferx

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

// field is a struct field that stands for a Pulumi property.
type field struct {
	reflect.StructField
	name             string
	optional, secret bool
}

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if tag, ok := f.Tag.Lookup("pulumi"); ok {
			name, option, _ := strings.Cut(tag, ",")
			secret := slices.Contains(strings.Split(f.Tag.Get("provider"), ","), "secret")
			fields = append(fields, field{StructField: f, name: name, optional: option == "optional", secret: secret})
		}
	}
	return fields
}

// readInputs starts reading the inputs that the struct I declares. It marks
// those tagged secret, and records what does not fit I: a missing or undeclared
// property, or a value of the wrong type.
func readInputs[I any](inputs property.Map) Input {
	t := reflect.TypeFor[I]()
	in := NewInput(markSecrets(inputs, t))
	checkShape(in, t)
	return in
}

// markSecrets also descends into objects, where Pulumi YAML ignores the schema's mark.
func markSecrets(inputs property.Map, t reflect.Type) property.Map {
	for _, f := range fieldsOf(t) {
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch value := inputs.Get(f.name); {
		case f.secret && !value.IsNull():
			inputs = inputs.Set(f.name, value.WithSecret(true))
		case inner.Kind() == reflect.Struct && value.IsMap():
			inputs = inputs.Set(f.name, property.WithGoValue(value, markSecrets(value.AsMap(), inner)))
		}
	}
	return inputs
}

func checkShape(in Input, t reflect.Type) {
	if !in.IsSet() || in.IsUnknown() {
		return
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if want := misfit(in, t.Kind()); want != "" {
		in.Failf("it is %s; give %s", kindOf(in.value), want)
		return
	}
	switch t.Kind() {
	case reflect.Struct:
		checkFields(in, fieldsOf(t))
	case reflect.Map:
		for _, entry := range in.Entries() {
			checkShape(entry, t.Elem())
		}
	case reflect.Slice:
		for _, item := range in.Items() {
			checkShape(item, t.Elem())
		}
	}
}

// misfit names what a kind needs, if the input is something else.
func misfit(in Input, kind reflect.Kind) string {
	_, isText := in.Text()
	_, isInt := in.Int()
	switch {
	case kind == reflect.String && !isText:
		return "a string, in quotes"
	case kind == reflect.Int && !isInt:
		return "a whole number"
	case kind == reflect.Bool && !in.value.IsBool():
		return "true or false"
	case kind == reflect.Slice && !in.value.IsArray():
		return "a list"
	case (kind == reflect.Struct || kind == reflect.Map) && !in.value.IsMap():
		return "a map"
	}
	return ""
}

func kindOf(value property.Value) string {
	switch {
	case value.IsString():
		return "a string"
	case value.IsNumber():
		return "a number"
	case value.IsBool():
		return "a boolean"
	case value.IsArray():
		return "a list"
	case value.IsMap():
		return "a map"
	}
	return "an asset or a resource"
}

func checkFields(in Input, fields []field) {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
		if part := in.Get(f.name); part.IsSet() {
			checkShape(part, f.Type)
		} else if !f.optional {
			part.Failf("it is required; set it")
		}
	}
	slices.Sort(names)
	for key, part := range in.Entries() {
		// Names that start with two underscores belong to the engine.
		if !slices.Contains(names, key) && !strings.HasPrefix(key, "__") {
			part.Failf("there is no such property; use one of %s", strings.Join(names, ", "))
		}
	}
}
