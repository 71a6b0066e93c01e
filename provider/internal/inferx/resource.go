package inferx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/middleware/schema"
	pschema "github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

// Meta names and describes a resource, component or function in the schema.
type Meta struct {
	// Token is the module and the name, as in index:Secrets.
	Token       string
	Description string
}

// token uses infer's stand-in for the package name.
func (m Meta) token() tokens.Type { return tokens.Type("pkg:" + m.Token) }

// Resource serves a resource whose inputs the struct I declares.
func Resource[I, S any](meta Meta, lifecycle Lifecycle[S]) infer.InferredResource {
	return &customResource[I, S]{InferredResource: infer.Resource(declaration[I, S]{}), meta: meta, lifecycle: lifecycle}
}

// declaration is the least from which infer derives a schema. It is never called.
type declaration[I, O any] struct{ infer.CustomCreate[I, O] }

type customResource[I, S any] struct {
	infer.InferredResource
	meta      Meta
	lifecycle Lifecycle[S]
}

func (r *customResource[I, S]) GetToken() (tokens.Type, error) { return r.meta.token(), nil }

func (r *customResource[I, S]) GetSchema(register schema.RegisterDerivativeType) (pschema.ResourceSpec, error) {
	spec, err := r.InferredResource.GetSchema(register)
	spec.Description = r.meta.Description
	return spec, err
}

func (r *customResource[I, S]) Check(ctx context.Context, req p.CheckRequest) (p.CheckResponse, error) {
	inputs := readInputs[I](req.Inputs)
	r.lifecycle.Check(ctx, inputs)
	return p.CheckResponse{Inputs: inputs.value.AsMap(), Failures: inputs.Faults().failures()}, nil
}

func (r *customResource[I, S]) Diff(ctx context.Context, req p.DiffRequest) (p.DiffResponse, error) {
	request, err := newRequest[S](req.Urn, req.Inputs, req.OldInputs, req.State)
	if err != nil {
		return p.DiffResponse{}, err
	}
	if dependent, ok := r.lifecycle.(Dependent[S]); ok && request.Inputs.HasUnknown() {
		dependent.LosesDependency(ctx, request)
	}
	if !request.Inputs.HasUnknown() && !r.lifecycle.Diff(ctx, request) {
		return p.DiffResponse{}, nil
	}
	return p.DiffResponse{HasChanges: true, DetailedDiff: changedPaths(request.OldInputs, request.Inputs)}, nil
}

func (r *customResource[I, S]) Create(ctx context.Context, req p.CreateRequest) (p.CreateResponse, error) {
	request := Request[S]{Name: req.Urn.Name(), ParentType: parentType(req.Urn), Inputs: NewInput(req.Properties), OldInputs: NewInput(property.Map{}), Preview: req.DryRun}
	ctx, end := withRows[I](ctx, req.Urn, req.Properties)
	defer end()
	response, err := r.lifecycle.Create(ctx, request)
	if err != nil && partialState(err) == nil {
		return p.CreateResponse{}, err
	}
	created := p.CreateResponse{Properties: response.outputs(request), PartialState: partialState(err)}
	if !req.DryRun {
		created.ID = cmp.Or(response.ID, request.Name)
	}
	return created, err
}

func (r *customResource[I, S]) Update(ctx context.Context, req p.UpdateRequest) (p.UpdateResponse, error) {
	request, err := newRequest[S](req.Urn, req.Inputs, req.OldInputs, req.State)
	if err != nil {
		return p.UpdateResponse{}, err
	}
	request.Preview = req.DryRun
	ctx, end := withRows[I](ctx, req.Urn, req.Inputs)
	defer end()
	response, err := r.lifecycle.Update(ctx, request)
	if err != nil && partialState(err) == nil {
		return p.UpdateResponse{}, err
	}
	return p.UpdateResponse{Properties: response.outputs(request), PartialState: partialState(err)}, err
}

// Read returns the ID unless the resource is gone: an empty one drops it from state.
func (r *customResource[I, S]) Read(ctx context.Context, req p.ReadRequest) (p.ReadResponse, error) {
	if req.Properties.Len() == 0 {
		return p.ReadResponse{}, fmt.Errorf("%s cannot be imported by ID; declare it in the program instead", req.Urn.Type())
	}
	request, err := newRequest[S](req.Urn, req.Inputs, property.Map{}, req.Properties)
	if err != nil {
		return p.ReadResponse{}, err
	}
	response, err := r.lifecycle.Read(ctx, request)
	if err != nil || response.Gone {
		return p.ReadResponse{}, err
	}
	for name, output := range req.Properties.All {
		if output.HasSecrets() {
			response.Secret = append(response.Secret, name)
		}
	}
	return p.ReadResponse{ID: req.ID, Inputs: req.Inputs, Properties: response.outputs(request)}, nil
}

func (r *customResource[I, S]) Delete(ctx context.Context, req p.DeleteRequest) error {
	request, err := newRequest[S](req.Urn, req.OldInputs, property.Map{}, req.Properties)
	if err != nil {
		return err
	}
	ctx, end := withRows[I](ctx, req.Urn, req.OldInputs)
	defer end()
	return r.lifecycle.Delete(ctx, request)
}

func newRequest[S any](urn resource.URN, inputs, oldInputs, stored property.Map) (Request[S], error) {
	state, err := decodeState[S](stored)
	return Request[S]{Name: urn.Name(), ParentType: parentType(urn), Inputs: NewInput(inputs), OldInputs: NewInput(oldInputs), State: state}, err
}

func parentType(urn resource.URN) string {
	return strings.TrimSuffix(strings.TrimSuffix(string(urn.QualifiedType()), string(urn.Type())), resource.URNTypeDelimiter)
}

func (r Response[S]) outputs(req Request[S]) property.Map {
	return encodeOutputs(r.State, req.Inputs, r.Secret, req.Preview)
}

// partialState carries the whole message, since the engine shows only the reasons.
func partialState(err error) *p.InitializationFailed {
	if !errors.As(err, new(partialError)) {
		return nil
	}
	return &p.InitializationFailed{Reasons: []string{err.Error()}}
}
