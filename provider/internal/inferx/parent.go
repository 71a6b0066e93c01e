package inferx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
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
	// Preview is set if no child is really made.
	Preview bool
	// Retained and DeletedWith are set if the component or an ancestor has the
	// option retainOnDelete or deletedWith, which the children inherit.
	Retained, DeletedWith bool
	// Dependencies are the resources outside the component that it depends on.
	Dependencies []resource.URN

	ctx      context.Context
	program  *pulumi.Context
	resource pulumi.ResourceState
	aliases  []resource.URN
	// inherited are the options that Pulumi does not hand down by itself.
	inherited []pulumi.ResourceOption

	mu       sync.Mutex
	children []resource.URN
}

func newParent(ctx context.Context, program *pulumi.Context, req p.ConstructRequest, options pulumi.ResourceOption) (*Parent, error) {
	name := req.Urn.Name()
	parent := &Parent{
		Name: name, Preview: req.DryRun, Retained: req.RetainOnDelete != nil && *req.RetainOnDelete, DeletedWith: req.DeletedWith != "",
		Dependencies: After(property.Value{}.WithDependencies(req.Dependencies), property.New(req.Inputs)).Dependencies(),
		ctx:          ctx, program: program, aliases: req.Aliases,
	}
	given, err := pulumi.NewResourceOptions(options)
	if err != nil {
		return nil, fmt.Errorf("read the options of %s: %w", name, err)
	}
	parent.inherited = []pulumi.ResourceOption{pulumi.Parent(&parent.resource), pulumi.DependsOn(given.DependsOn)}
	if given.CustomTimeouts != nil {
		parent.inherited = append(parent.inherited, pulumi.Timeouts(given.CustomTimeouts))
	}
	if err := program.RegisterComponentResource(string(req.Urn.Type()), name, &parent.resource, options); err != nil {
		return nil, fmt.Errorf("register %s: %w", name, err)
	}
	urn, err := await[pulumi.URN](program, parent.resource.URN())
	parent.URN = resource.URN(urn)
	return parent, err
}

// Option is a resource option for one child.
type Option = pulumi.ResourceOption

// Protected makes Pulumi refuse to delete or replace a child, in a preview too.
func Protected() Option { return pulumi.Protect(true) }

// Droppable is for a child that an ordinary update may delete. An inherited
// protect would fail that update, and retainOnDelete would leave the child behind.
func Droppable() Option { return pulumi.Composite(pulumi.Protect(false), pulumi.RetainOnDelete(false)) }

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

// Read is one of the child's outputs, for the component itself to read.
func (c Child) Read(name string) Input {
	return NewInput(property.Map{}.Set(name, c.Output(name))).Get(name)
}

// Child makes a resource of this provider and waits for it. To make several at
// once, call it from several goroutines.
//
// It fails if the child failed, or was skipped because another resource did. Under
// --continue-on-error Pulumi would go on to delete whatever is no longer
// registered, and only an error of Construct ends the update before that.
func (p *Parent) Child(token, name string, inputs map[string]property.Value, more ...Option) (Child, error) {
	values, needs := pulumi.Map{}, map[resource.URN]bool{}
	for key, value := range inputs {
		values[key] = toProperty(p.program.Context(), value)
		collectDependencies(value, needs)
	}
	var made pulumi.CustomResourceState
	fullToken := p.URN.Type().Package().String() + ":" + token
	options := slices.Concat([]Option{dependsOn(needs), p.aliasesOf(tokens.Type(fullToken), name)}, p.inherited, more)
	if err := p.program.RegisterResource(fullToken, name, values, &made, options...); err != nil {
		return Child{}, fmt.Errorf("register %s %s: %w", token, name, err)
	}
	urn, err := await[pulumi.URN](p.program, made.URN())
	if err != nil {
		return Child{}, unfinished(token, name, err)
	}
	raw, err := await[resource.PropertyMap](p.program, pulumi.InternalGetRawOutputs(&made.ResourceState))
	if err != nil {
		return Child{}, unfinished(token, name, err)
	}
	// One that --target passed over has no ID and no outputs. One that was skipped
	// after a failure has no ID, and the outputs of a preview.
	outputs, absent := resource.FromResourcePropertyMap(raw).Delete("urn", "id"), raw["id"].IsComputed()
	const stops = "so the update stops here and deletes nothing, even with --continue-on-error"
	switch {
	case hasFailed(p.ctx, resource.URN(urn)):
		return Child{}, fmt.Errorf("%s %s failed, %s", token, name, stops)
	case absent && outputs.Len() > 0 && !p.Preview:
		return Child{}, fmt.Errorf("a resource that it depends on failed, %s", stops)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.children = append(p.children, resource.URN(urn))
	return Child{urn: resource.URN(urn), outputs: outputs, open: p.Preview || absent}, nil
}

// aliasesOf gives a child the URNs that it had under the component's aliases. The
// engine derives them only if it finds the component itself by an alias, which
// it does not after `pulumi state rename`, or once a rename without one has failed.
func (p *Parent) aliasesOf(token tokens.Type, name string) Option {
	var aliases []pulumi.Alias
	for _, former := range p.aliases {
		formerName := name
		if name == p.Name {
			formerName = former.Name()
		}
		urn := resource.NewURN(p.URN.Stack(), p.URN.Project(), former.QualifiedType(), token, formerName)
		aliases = append(aliases, pulumi.Alias{URN: pulumi.URN(urn)})
	}
	return pulumi.Aliases(aliases)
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
