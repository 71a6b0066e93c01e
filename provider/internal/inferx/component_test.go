package inferx_test

import (
	"context"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

var wrapper = infer.Options{Components: []infer.InferredComponent{
	inferx.Component[thingArgs, thingState](inferx.Meta{Token: "index:Wrapper"}, func(_ context.Context, parent *inferx.Parent, in inferx.Input) (property.Map, error) {
		if err := in.Faults().Err(); err != nil {
			return property.Map{}, err
		}
		child, err := parent.Child("index:Thing", parent.Name, in.Value().AsMap().AsMap())
		return object(values{"name": in.Get("name").Value(), "key": text("k"), "note": child.Output("note")}), err
	}),
}}

// construct previews the wrapper, and gives the registrations of its children.
func construct(t *testing.T, req p.ConstructRequest) (p.ConstructResponse, []integration.MockResourceArgs, error) {
	t.Helper()
	var children []integration.MockResourceArgs
	monitor := &integration.MockResourceMonitor{NewResourceF: func(args integration.MockResourceArgs) (string, property.Map, error) {
		if args.TypeToken == "test:index:Thing" {
			children = append(children, args)
		}
		return "", property.Map{}, nil
	}}
	req.Urn, req.DryRun = resource.NewURN("stack", "project", "", "test:index:Wrapper", "one"), true
	constructed, err := serve(t, wrapper, integration.WithMocks(monitor)).Construct(req)
	return constructed, children, err
}

func TestAChildGetsEachMarkOnItsOwnLeaf(t *testing.T) {
	_, children, err := construct(t, p.ConstructRequest{Inputs: withPatches(secret("s"), inferx.Unknown, text("y"))})
	require.NoError(t, err)
	sent := children[0].RegisterRPC.GetObject().AsMap()["nodes"].(map[string]any)["a"].(map[string]any)
	require.Equal(t, "192.0.2.1", sent["address"])
	require.Equal(t, []any{
		map[string]any{resource.SigKey: resource.SecretSig, "value": "s"}, "04da6b54-80e4-46f7-96ec-b56ff0331ba9", "y",
	}, sent["patches"])
}

func TestAChildKeepsItsEdgesAndTheComponentsTimeouts(t *testing.T) {
	vm := resource.NewURN("stack", "project", "", "cloud:index:VM", "vm")
	_, children, err := construct(t, p.ConstructRequest{
		Inputs:         withPatches(text("x").WithDependencies([]resource.URN{vm})),
		CustomTimeouts: &resource.CustomTimeouts{Create: 90},
	})
	require.NoError(t, err)
	require.Equal(t, []string{string(vm)}, children[0].RegisterRPC.GetDependencies())
	require.Equal(t, "1m30s", children[0].RegisterRPC.GetCustomTimeouts().GetCreate())
}

func TestOutputsDependOnTheChildrenAndObeyTheSecretTag(t *testing.T) {
	constructed, _, err := construct(t, p.ConstructRequest{Inputs: withPatches()})
	require.NoError(t, err)
	require.True(t, constructed.State.Get("key").Secret())
	require.True(t, constructed.State.Get("note").IsComputed())
	dependencies := constructed.State.Get("name").Dependencies()
	require.Len(t, dependencies, 1)
	require.EqualValues(t, "test:index:Thing", dependencies[0].Type())
}

func TestAnUndeclaredInputFailsBeforeAnyChild(t *testing.T) {
	_, children, err := construct(t, p.ConstructRequest{Inputs: withPatches().Set("nmae", text("x"))})
	require.ErrorContains(t, err, "nmae: there is no such property")
	require.Empty(t, children)
}

func TestAComponentsInputsTakeOutputs(t *testing.T) {
	schema, err := serve(t, wrapper).GetSchema(p.GetSchemaRequest{})
	require.NoError(t, err)
	require.Contains(t, schema.Schema, `"isComponent":true`)
	require.NotContains(t, schema.Schema, `"plain"`)
}
