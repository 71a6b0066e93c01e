package inferx

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// Provider is infer.Provider, made safe for resources that cannot be replaced.
func Provider(options infer.Options) p.Provider {
	provider := infer.Provider(options)

	// infer answers any change of config with "replace the provider", which
	// creates every resource anew and then deletes the old one: a wiped cluster.
	// With no answer, the engine updates the provider in place.
	// https://github.com/pulumi/pulumi-go-provider/issues/409
	provider.DiffConfig = nil

	provider.CheckConfig = guard(provider.CheckConfig)
	provider.Check = guard(provider.Check)
	provider.Diff = guard(provider.Diff)
	provider.Read = guard(provider.Read)
	provider.Invoke = guard(provider.Invoke)

	// The Go SDK does not tell a component that its child has failed.
	failed := new(sync.Map)
	create, update, construct := guard(provider.Create), guard(provider.Update), guard(provider.Construct)
	provider.Create = func(ctx context.Context, req p.CreateRequest) (p.CreateResponse, error) {
		response, err := create(ctx, req)
		failed.Store(req.Urn, err != nil)
		return response, err
	}
	provider.Update = func(ctx context.Context, req p.UpdateRequest) (p.UpdateResponse, error) {
		response, err := update(ctx, req)
		failed.Store(req.Urn, err != nil)
		return response, err
	}
	provider.Construct = func(ctx context.Context, req p.ConstructRequest) (p.ConstructResponse, error) {
		return construct(context.WithValue(ctx, failedKey{}, failed), req)
	}

	remove := provider.Delete
	provider.Delete = func(ctx context.Context, req p.DeleteRequest) (err error) {
		defer settle(&err)
		return remove(ctx, req)
	}
	return provider
}

type failedKey struct{}

// hasFailed reports whether a resource's last Create or Update in this process failed.
func hasFailed(ctx context.Context, urn resource.URN) bool {
	failed, _ := ctx.Value(failedKey{}).(*sync.Map).Load(urn)
	return failed == true
}

func guard[Req, Resp any](call func(context.Context, Req) (Resp, error)) func(context.Context, Req) (Resp, error) {
	return func(ctx context.Context, req Req) (_ Resp, err error) {
		defer settle(&err)
		return call(ctx, req)
	}
}

// settle turns a panic into an error, where it would end every call in flight.
// It also reduces an error to its text: the engine would take the gRPC status
// of a wrapped Talos error, such as Unavailable, for the provider's own.
func settle(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the provider has a bug; please report it: %v\n%s", cause, debug.Stack())
	} else if *err != nil {
		*err = errors.New((*err).Error())
	}
}
