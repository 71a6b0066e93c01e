package inferx_test

import (
	"context"
	"testing"

	"github.com/blang/semver"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

type thingArgs struct {
	Name     string          `pulumi:"name"`
	Password string          `pulumi:"password,optional" provider:"secret"`
	Count    int             `pulumi:"count,optional"`
	Nodes    map[string]node `pulumi:"nodes,optional"`
}

type node struct {
	Address string `pulumi:"address"`
	Patches []any  `pulumi:"patches,optional"`
}

type thingState struct {
	Name  string   `pulumi:"name"`
	Key   string   `pulumi:"key" provider:"secret"`
	Note  string   `pulumi:"note"`
	Items []string `pulumi:"items" state:"omit"`
}

type (
	request  = inferx.Request[thingState]
	response = inferx.Response[thingState]
	values   = map[string]property.Value
)

// thing is a resource whose Create, Update and Read all do the same.
type thing struct {
	inferx.StateOnly[thingState]
	changed bool
	act     func(request) (response, error)
}

func (thing) Check(context.Context, inferx.Input)                       {}
func (r thing) Diff(context.Context, request) bool                      { return r.changed }
func (r thing) Create(_ context.Context, req request) (response, error) { return r.act(req) }
func (r thing) Update(_ context.Context, req request) (response, error) { return r.act(req) }
func (r thing) Read(_ context.Context, req request) (response, error)   { return r.act(req) }

func returning(state thingState, err error) thing {
	return thing{act: func(request) (response, error) { return response{State: state}, err }}
}

var (
	thingURN = resource.NewURN("stack", "project", "", "test:index:Thing", "one")
	stored   = object(values{"name": text("one"), "key": secret("k"), "note": text("old")})
)

func serve(t *testing.T, options infer.Options, more ...integration.ServerOption) integration.Server {
	t.Helper()
	server, err := integration.NewServer(t.Context(), "test", semver.Version{Major: 1}, append(more, integration.WithProvider(inferx.Provider(options)))...)
	require.NoError(t, err)
	return server
}

func serveThing(t *testing.T, r thing) integration.Server {
	t.Helper()
	return serve(t, infer.Options{Resources: []infer.InferredResource{inferx.Resource[thingArgs, thingState](inferx.Meta{Token: "index:Thing"}, r)}})
}

func text(s string) property.Value   { return property.New(s) }
func secret(s string) property.Value { return property.New(s).WithSecret(true) }
func object(v values) property.Map   { return property.NewMap(v) }

func withPatches(patches ...property.Value) property.Map {
	return object(values{
		"name":  text("one"),
		"nodes": property.New(values{"a": property.New(values{"address": text("192.0.2.1"), "patches": property.New(patches)})}),
	})
}
