package inferx_test

import (
	"context"
	"fmt"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

func refuse(text string) (string, error) { return "", fmt.Errorf("%q is wrong", text) }

func TestAPartInheritsSecrecyAndUnknownness(t *testing.T) {
	in := inferx.NewInput(object(values{"hidden": withPatches(text("x")).Get("nodes").WithSecret(true), "later": inferx.Unknown}))
	require.True(t, in.Get("hidden").Get("a").Get("patches").Items()[0].HasSecret())
	require.True(t, in.Get("later").Get("a").Get("address").IsUnknown())
	require.False(t, in.Get("absent").Get("a").IsSet())
}

func TestAFaultDoesNotQuoteASecret(t *testing.T) {
	in := inferx.NewInput(object(values{"open": text("a"), "hidden": secret("hunter2"), "later": inferx.Unknown}))
	for _, name := range []string{"open", "hidden", "later", "absent"} {
		inferx.Parse(in.Get(name), refuse)
	}
	require.EqualError(t, in.Faults().Err(), "the inputs have several faults:\n  - hidden: [secret] is wrong\n  - open: \"a\" is wrong")
}

func TestALongListOfFaultsIsCut(t *testing.T) {
	in := inferx.NewInput(property.Map{})
	for i := range 60 {
		in.Get(fmt.Sprint("n", i)).Failf("wrong")
	}
	require.ErrorContains(t, in.Faults().Err(), "and 10 more")
}

func TestAFunctionReportsFaultsAndMarksSecretResults(t *testing.T) {
	echo := inferx.Function[thingArgs](inferx.Meta{Token: "index:echo"}, func(_ context.Context, args inferx.Input) (thingState, error) {
		return thingState{Key: args.Get("name").TextOr("")}, nil
	})
	server := serve(t, infer.Options{Functions: []infer.InferredFunction{echo}})

	_, err := server.Invoke(p.InvokeRequest{Token: "test:index:echo"})
	require.EqualError(t, err, "name: it is required; set it")
	result, err := server.Invoke(p.InvokeRequest{Token: "test:index:echo", Args: object(values{"name": text("one")})})
	require.NoError(t, err)
	require.True(t, secret("one").Equals(result.Return.Get("key")))
}
