package inferx

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Parent is a component under construction.
type Parent struct {
	Name string
	URN  resource.URN

	program  *pulumi.Context
	resource pulumi.ResourceState
	// inherited are the options that Pulumi does not hand down by itself.
	inherited []pulumi.ResourceOption

	mu       sync.Mutex
	children []resource.URN
}

func newParent(program *pulumi.Context, token, name string, options pulumi.ResourceOption) (*Parent, error) {
	parent := &Parent{Name: name, program: program}
	given, err := pulumi.NewResourceOptions(options)
	if err != nil {
		return nil, fmt.Errorf("read the options of %s: %w", name, err)
	}
	parent.inherited = []pulumi.ResourceOption{pulumi.Parent(&parent.resource), pulumi.DependsOn(given.DependsOn)}
	if given.CustomTimeouts != nil {
		parent.inherited = append(parent.inherited, pulumi.Timeouts(given.CustomTimeouts))
	}
	if err := program.RegisterComponentResource(token, name, &parent.resource, options); err != nil {
		return nil, fmt.Errorf("register %s: %w", name, err)
	}
	urn, err := await[pulumi.URN](program, parent.resource.URN())
	parent.URN = resource.URN(urn)
	return parent, err
}

// Child is a resource that a component has made, or previewed.
type Child struct {
	urn     resource.URN
	outputs property.Map
	// open is set if the outputs that it lacks are yet to come.
	open bool
}

// Output is one of the child's outputs. Whatever takes it as an input depends on the child.
func (c Child) Output(name string) property.Value {
	output, ok := c.outputs.GetOk(name)
	if !ok && c.open {
		output = Unknown
	}
	return output.WithDependencies([]resource.URN{c.urn})
}

// Child makes a resource of this provider and waits for it. To make several at
// once, call it from several goroutines.
func (p *Parent) Child(token, name string, inputs map[string]property.Value) (Child, error) {
	values, needs := pulumi.Map{}, map[resource.URN]bool{}
	for key, value := range inputs {
		values[key] = toInput(value)
		collectDependencies(value, needs)
	}
	var made pulumi.CustomResourceState
	options := append([]pulumi.ResourceOption{dependsOn(needs)}, p.inherited...)
	fullToken := p.URN.Type().Package().String() + ":" + token
	if err := p.program.RegisterResource(fullToken, name, values, &made, options...); err != nil {
		return Child{}, fmt.Errorf("register %s %s: %w", token, name, err)
	}
	urn, err := await[pulumi.URN](p.program, made.URN())
	if err != nil {
		return Child{}, unfinished(token, name, err)
	}
	outputs, err := await[resource.PropertyMap](p.program, pulumi.InternalGetRawOutputs(&made.ResourceState))
	if err != nil {
		return Child{}, unfinished(token, name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.children = append(p.children, resource.URN(urn))
	// One that --target passed over, or that failed under --continue-on-error, has
	// neither outputs nor an error. The engine then skips whatever depends on it.
	return Child{urn: resource.URN(urn), outputs: resource.FromResourcePropertyMap(outputs), open: p.program.DryRun() || len(outputs) == 0}, nil
}

func unfinished(token, name string, err error) error {
	if errors.Is(err, context.Canceled) || status.Code(err) == codes.Canceled {
		return errors.New("it was interrupted")
	}
	return fmt.Errorf("%s %s did not finish: %w", token, name, err)
}

func await[T any](program *pulumi.Context, output pulumi.Output) (T, error) {
	result, err := internals.UnsafeAwaitOutput(program.Context(), output)
	value, _ := result.Value.(T)
	return value, err
}
