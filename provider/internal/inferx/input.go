package inferx

import (
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

// Input is one value among a call's inputs, with the path that leads to it.
// A part of a secret is secret, a part of an unknown is unknown, and a part of
// something absent is absent, so a reader can descend without looking first.
type Input struct {
	value  property.Value
	path   resource.PropertyPath
	faults *Faults
}

// NewInput starts reading a set of inputs, with no faults found yet.
func NewInput(inputs property.Map) Input {
	return Input{value: property.New(inputs), faults: new(Faults)}
}

// Path is the property path as Pulumi writes it, such as nodes["w-1"].role.
func (in Input) Path() string { return in.path.String() }

// Value is the input with its marks, for passing on to a child or an output.
func (in Input) Value() property.Value { return in.value }

// IsSet reports whether the program gave a value, known or not.
func (in Input) IsSet() bool { return !in.value.IsNull() }

// IsUnknown reports whether the value as a whole awaits another resource.
func (in Input) IsUnknown() bool { return in.value.IsComputed() }

// HasUnknown reports whether the value or any part of it is unknown.
func (in Input) HasUnknown() bool { return in.value.HasComputed() }

// HasSecret reports whether the value or any part of it is secret.
func (in Input) HasSecret() bool { return in.value.HasSecrets() }

// Get descends to a field of an object, or an entry of a map.
func (in Input) Get(key string) Input {
	switch {
	case in.value.IsMap():
		return in.part(key, in.value.AsMap().Get(key))
	case in.IsUnknown():
		return in.part(key, in.value)
	}
	return in.part(key, property.Value{})
}

// Entries lists a known map by sorted key, leaving out null entries.
func (in Input) Entries() iter.Seq2[string, Input] {
	return func(yield func(string, Input) bool) {
		if !in.value.IsMap() {
			return
		}
		for key, value := range in.value.AsMap().AllStable {
			if !value.IsNull() && !yield(key, in.part(key, value)) {
				return
			}
		}
	}
}

// Items lists a known array, leaving out null items.
func (in Input) Items() []Input {
	if !in.value.IsArray() {
		return nil
	}
	var items []Input
	for i, value := range in.value.AsArray().All {
		if !value.IsNull() {
			items = append(items, in.part(i, value))
		}
	}
	return items
}

func (in Input) part(step any, value property.Value) Input {
	if in.value.Secret() && !value.IsNull() {
		value = value.WithSecret(true)
	}
	return Input{value: value, path: append(slices.Clip(in.path), step), faults: in.faults}
}

// Text is a known string. A boolean or a whole number counts as its spelling,
// since YAML programs leave label values and IDs unquoted.
func (in Input) Text() (text string, known bool) {
	if in.value.IsString() {
		return in.value.AsString(), true
	}
	if flag, ok := in.Bool(); ok {
		return strconv.FormatBool(flag), true
	}
	if number, ok := in.Int(); ok {
		return strconv.Itoa(number), true
	}
	return "", false
}

// TextOr is a known string, or else the fallback.
func (in Input) TextOr(fallback string) string {
	if text, ok := in.Text(); ok {
		return text
	}
	return fallback
}

// Bool is a known boolean.
func (in Input) Bool() (flag, known bool) {
	return in.value.IsBool() && in.value.AsBool(), in.value.IsBool()
}

// Int is a known whole number.
func (in Input) Int() (number int, known bool) {
	const largestExact = 1 << 53
	if !in.value.IsNumber() {
		return 0, false
	}
	float := in.value.AsNumber()
	if float != math.Trunc(float) || math.Abs(float) > largestExact {
		return 0, false
	}
	return int(float), true
}

// Plain is the value as encoding/json would hold it, without marks. Unknown
// parts are nil.
func (in Input) Plain() any { return plain(in.value) }

func plain(value property.Value) any {
	switch {
	case value.IsString():
		return value.AsString()
	case value.IsBool():
		return value.AsBool()
	case value.IsNumber():
		return value.AsNumber()
	case value.IsArray():
		items := make([]any, value.AsArray().Len())
		for i, item := range value.AsArray().All {
			items[i] = plain(item)
		}
		return items
	case value.IsMap():
		entries := make(map[string]any, value.AsMap().Len())
		for key, entry := range value.AsMap().All {
			entries[key] = plain(entry)
		}
		return entries
	}
	return nil
}

// Rewrite gives a known map with each entry passed through a function, which
// drops an entry by returning null. Any other value is returned as it is.
func (in Input) Rewrite(entry func(key string, value Input) property.Value) property.Value {
	if !in.value.IsMap() {
		return in.value
	}
	entries := map[string]property.Value{}
	for key, value := range in.Entries() {
		if rewritten := entry(key, value); !rewritten.IsNull() {
			entries[key] = rewritten
		}
	}
	return property.WithGoValue(in.value, entries)
}
