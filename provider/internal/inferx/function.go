package inferx

import (
	"context"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/middleware/schema"
	pschema "github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
)

// Function serves a function whose arguments the struct I declares. Functions
// run in previews, so invoke must not open a connection. It is called even if
// the arguments have faults of shape, so that it can add its own; it should
// return once it has read them if args.Faults().Err() is set.
func Function[I, O any](meta Meta, invoke func(ctx context.Context, args Input) (O, error)) infer.InferredFunction {
	return &function[I, O]{InferredFunction: infer.Function(signature[I, O]{}), meta: meta, invoke: invoke}
}

// signature is the least from which infer derives a schema. It is never called.
type signature[I, O any] struct{ infer.Fn[I, O] }

type function[I, O any] struct {
	infer.InferredFunction
	meta   Meta
	invoke func(context.Context, Input) (O, error)
}

func (f *function[I, O]) GetToken() (tokens.Type, error) { return f.meta.token(), nil }

func (f *function[I, O]) GetSchema(register schema.RegisterDerivativeType) (pschema.FunctionSpec, error) {
	spec, err := f.InferredFunction.GetSchema(register)
	spec.Description = f.meta.Description
	return spec, err
}

func (f *function[I, O]) Invoke(ctx context.Context, req p.InvokeRequest) (p.InvokeResponse, error) {
	args := readInputs[I](req.Args)
	result, err := f.invoke(ctx, args)
	if faults := args.Faults().Err(); faults != nil {
		return p.InvokeResponse{}, faults
	}
	if err != nil {
		return p.InvokeResponse{}, err
	}
	return p.InvokeResponse{Return: encodeOutputs(result, args, nil, false)}, nil
}
