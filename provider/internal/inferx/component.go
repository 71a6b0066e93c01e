package inferx

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/middleware/schema"
	pschema "github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
)

// Construct makes a component's children and returns its outputs. A component
// has no Check: the inputs come with their faults of shape, and Construct should
// add its own and return inputs.Faults().Err() before it makes a child.
type Construct func(ctx context.Context, parent *Parent, inputs Input) (property.Map, error)

// Component serves a component whose inputs and outputs the plain structs I and
// O declare. Any part of any input may be unknown or secret.
//
// An output tagged `state:"omit"` reaches the program but is not saved with the
// component. That suits a large one that a child holds, which a refresh updates
// only there.
func Component[I, O any](meta Meta, construct Construct) infer.InferredComponent {
	return &component[I, O]{
		InferredComponent: infer.Component(anchor{}),
		declared:          infer.Resource(declaration[I, O]{}),
		meta:              meta,
		construct:         construct,
	}
}

// anchor only supplies the unexported method of infer.InferredComponent.
type anchor struct {
	infer.ComponentResource[struct{}, *pulumi.ResourceState]
}

type component[I, O any] struct {
	infer.InferredComponent
	// declared yields the schema. infer's own for a component calls each input
	// plain, which would keep SDK users from passing outputs.
	declared  infer.InferredResource
	meta      Meta
	construct Construct
}

func (c *component[I, O]) GetToken() (tokens.Type, error) { return c.meta.token(), nil }

func (c *component[I, O]) GetSchema(register schema.RegisterDerivativeType) (pschema.ResourceSpec, error) {
	spec, err := c.declared.GetSchema(register)
	spec.Description, spec.IsComponent = c.meta.Description, true
	return spec, err
}

func (c *component[I, O]) Construct(ctx context.Context, req p.ConstructRequest) (p.ConstructResponse, error) {
	// The inputs and outputs go around the Go SDK, for which a map with one
	// unknown leaf is wholly unknown, and around infer, which drops dependencies.
	inputs := readInputs[I](req.Inputs)
	given := req
	req.Inputs = property.Map{}
	var outputs property.Map
	var failure error
	response, err := p.ProgramConstruct(ctx, req, func(
		program *pulumi.Context, _, name string, _ provider.ConstructInputs, options pulumi.ResourceOption,
	) (*provider.ConstructResult, error) {
		parent, err := newParent(ctx, program, given, options)
		if err != nil {
			return nil, err
		}
		if outputs, failure = c.construct(ctx, parent, inputs); failure != nil {
			return nil, failure
		}
		var saved pulumi.Map
		outputs, saved = finishOutputs(reflect.TypeFor[O](), outputs, parent)
		if err := program.RegisterResourceOutputs(&parent.resource, saved); err != nil {
			return nil, fmt.Errorf("register the outputs of %s: %w", name, err)
		}
		return &provider.ConstructResult{URN: parent.resource.URN(), State: pulumi.Map{}}, nil
	})
	response.State = outputs
	// The SDK's own copy of the failure has gRPC's preamble in its text.
	return response, cmp.Or(failure, err)
}

// finishOutputs makes every output depend on every child. Without that, a user
// of an output depends on the component alone, and `pulumi destroy --target`
// would take a child away from under it.
func finishOutputs(declared reflect.Type, outputs property.Map, parent *Parent) (property.Map, pulumi.Map) {
	saved := pulumi.Map{}
	for _, f := range fieldsOf(declared) {
		output := outputs.Get(f.name)
		output = output.WithSecret(output.Secret() || f.secret)
		if f.Tag.Get("state") != "omit" {
			saved[f.name] = toInput(output)
		}
		outputs = outputs.Set(f.name, withoutDependencies(output).WithDependencies(slices.Clone(parent.children)))
	}
	return outputs, saved
}
