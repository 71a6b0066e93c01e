package inferx

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// toInput hands a value to the Go SDK with each mark on the leaf that had it.
func toInput(value property.Value) pulumi.Input {
	var input pulumi.Input
	switch {
	case value.IsComputed():
		input = pulumi.UnsafeUnknownOutput(nil)
	case value.IsString():
		input = pulumi.String(value.AsString())
	case value.IsBool():
		input = pulumi.Bool(value.AsBool())
	case value.IsNumber():
		input = pulumi.Float64(value.AsNumber())
	case value.IsArray():
		items := make(pulumi.Array, value.AsArray().Len())
		for i, item := range value.AsArray().All {
			items[i] = toInput(item)
		}
		input = items
	case value.IsMap():
		entries := pulumi.Map{}
		for key, entry := range value.AsMap().All {
			entries[key] = toInput(entry)
		}
		input = entries
	default:
		return nil
	}
	if value.Secret() {
		return pulumi.ToSecret(input)
	}
	return input
}

// toProperty is toInput for a whole input of a child. A string or number keeps its
// dependencies, so that the engine asks the child before it deletes one: see
// Dependent. A map cannot, since as an output it is unknown if any leaf is.
func toProperty(ctx context.Context, value property.Value) pulumi.Input {
	input := toInput(value)
	if !value.IsString() && !value.IsNumber() {
		return input
	}
	return pulumi.OutputWithDependencies(ctx, pulumi.ToOutput(input), asResources(value.Dependencies())...)
}

func collectDependencies(value property.Value, into map[resource.URN]bool) {
	for _, urn := range value.Dependencies() {
		into[urn] = true
	}
	switch {
	case value.IsArray():
		for _, item := range value.AsArray().All {
			collectDependencies(item, into)
		}
	case value.IsMap():
		for _, entry := range value.AsMap().All {
			collectDependencies(entry, into)
		}
	}
}

func withoutDependencies(value property.Value) property.Value {
	switch {
	case value.IsArray():
		items := value.AsArray().AsSlice()
		for i, item := range items {
			items[i] = withoutDependencies(item)
		}
		value = property.WithGoValue(value, property.NewArray(items))
	case value.IsMap():
		entries := value.AsMap().AsMap()
		for key, entry := range entries {
			entries[key] = withoutDependencies(entry)
		}
		value = property.WithGoValue(value, property.NewMap(entries))
	}
	return value.WithDependencies(nil)
}

// dependsOn keeps a child's edges to the user's resources, such as the VMs
// behind its addresses, which must outlive it.
func dependsOn(urns map[resource.URN]bool) pulumi.ResourceOption {
	return pulumi.DependsOn(asResources(slices.Sorted(maps.Keys(urns))))
}

func asResources(urns []resource.URN) []pulumi.Resource {
	var resources []pulumi.Resource
	for _, urn := range urns {
		resources = append(resources, &dependency{urn: urn})
	}
	return resources
}

// dependency stands for a resource of which only the URN is known.
type dependency struct {
	pulumi.CustomResourceState
	urn resource.URN
}

func (d *dependency) URN() pulumi.URNOutput { return pulumi.URN(d.urn).ToURNOutput() }

// Declared gives those of the inputs that the struct I declares, for a child.
func Declared[I any](in Input) map[string]property.Value {
	values := map[string]property.Value{}
	for _, f := range fieldsOf(reflect.TypeFor[I]()) {
		if part := in.Get(f.name); part.IsSet() {
			values[f.name] = part.Value()
		}
	}
	return values
}

// After makes whatever takes a value depend on all that the others depend on.
func After(value property.Value, others ...property.Value) property.Value {
	needs := map[resource.URN]bool{}
	for _, other := range append(others, value) {
		collectDependencies(other, needs)
	}
	return value.WithDependencies(slices.Sorted(maps.Keys(needs)))
}
