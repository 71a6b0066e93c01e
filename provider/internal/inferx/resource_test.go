package inferx_test

import (
	"errors"
	"fmt"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

func TestCheckLeavesEveryMarkWhereItWas(t *testing.T) {
	for name, inputs := range map[string]property.Map{
		"a secret first of three":   withPatches(secret("s"), text("x"), text("y")),
		"an unknown first of three": withPatches(inferx.Unknown, text("x"), text("y")),
		"a secret unknown map":      object(values{"name": text("one"), "nodes": inferx.Unknown.WithSecret(true)}),
	} {
		t.Run(name, func(t *testing.T) {
			checked, err := serveThing(t, thing{}).Check(p.CheckRequest{Urn: thingURN, Inputs: inputs})
			require.NoError(t, err)
			require.Empty(t, checked.Failures)
			require.True(t, inputs.Equals(checked.Inputs), "got %#v", checked.Inputs)
		})
	}
}

func TestCheckMakesTaggedInputsSecret(t *testing.T) {
	checked, err := serveThing(t, thing{}).Check(p.CheckRequest{Urn: thingURN, Inputs: object(values{"name": text("one"), "password": text("p")})})
	require.NoError(t, err)
	require.True(t, checked.Inputs.Get("password").Secret())
}

func TestCheckReportsEveryFaultOfShapeByPath(t *testing.T) {
	checked, err := serveThing(t, thing{}).Check(p.CheckRequest{Urn: thingURN, Inputs: object(values{
		"count": property.New(1.5), "__internal": text("the engine's"),
		"nodes": property.New(values{"a.b": property.New(values{"adress": text("x"), "patches": text("x")})}),
	})})
	require.NoError(t, err)
	require.Equal(t, []p.CheckFailure{
		{Reason: `count: it is a number; give a whole number`},
		{Reason: `name: it is required; set it`},
		{Reason: `nodes["a.b"].address: it is required; set it`},
		{Reason: `nodes["a.b"].adress: there is no such property; use one of address, patches`},
		{Reason: `nodes["a.b"].patches: it is a string; give a list`},
	}, checked.Failures)
}

func TestDiffAnswersUpdateToAnUnknownWithoutAsking(t *testing.T) {
	diff, err := serveThing(t, thing{changed: false}).Diff(p.DiffRequest{
		Urn: thingURN, State: stored, OldInputs: withPatches(), Inputs: object(values{"name": text("one"), "nodes": inferx.Unknown}),
	})
	require.NoError(t, err)
	require.Equal(t, p.DiffResponse{HasChanges: true, DetailedDiff: map[string]p.PropertyDiff{"nodes": {Kind: p.Update, InputDiff: true}}}, diff)
}

func TestDiffQuotesDottedKeysAndKeepsOutOfSecrets(t *testing.T) {
	diff, err := serveThing(t, thing{changed: true}).Diff(p.DiffRequest{
		Urn: thingURN, State: stored,
		OldInputs: object(values{"nodes": property.New(values{"gone": text("x"), "same": text("x"), "hidden": property.New(values{"a": text("1")}).WithSecret(true)})}),
		Inputs:    object(values{"nodes": property.New(values{"w.lab": text("x"), "same": text("x"), "hidden": property.New(values{"b": text("1")}).WithSecret(true)})}),
	})
	require.NoError(t, err)
	require.Equal(t, map[string]p.PropertyDiff{
		`nodes["w.lab"]`: {Kind: p.Add, InputDiff: true},
		"nodes.gone":     {Kind: p.Delete, InputDiff: true},
		"nodes.hidden":   {Kind: p.Update, InputDiff: true},
	}, diff.DetailedDiff)
}

func TestAPreviewKnowsOnlyTheOutputsThatWereSet(t *testing.T) {
	updated, err := serveThing(t, returning(thingState{Key: "kept"}, nil)).Update(p.UpdateRequest{Urn: thingURN, State: stored, Inputs: withPatches(inferx.Unknown), DryRun: true})
	require.NoError(t, err)
	require.True(t, secret("kept").Equals(updated.Properties.Get("key")))
	require.True(t, updated.Properties.Get("note").IsComputed())
}

func TestPartialStateIsSavedWithItsSecretsAndTheWholeMessage(t *testing.T) {
	failure := fmt.Errorf("join w-1: %w", inferx.Partial(errors.New("no answer")))
	created, err := serveThing(t, returning(thingState{Name: "one", Key: "k"}, failure)).Create(p.CreateRequest{Urn: thingURN, Properties: object(values{"name": secret("one")})})
	require.Error(t, err)
	require.Equal(t, "one", created.ID)
	require.Equal(t, []string{"join w-1: no answer"}, created.PartialState.Reasons)
	want := object(values{"name": secret("one"), "key": secret("k"), "note": text(""), "items": property.New([]property.Value{})})
	require.True(t, want.Equals(created.Properties), "got %#v", created.Properties)
}

func TestAPlainErrorSavesNothingAndCarriesNoGRPCStatus(t *testing.T) {
	failure := fmt.Errorf("reach w-1: %w", status.Error(codes.Unavailable, "refused"))
	updated, err := serveThing(t, returning(thingState{Name: "one"}, failure)).Update(p.UpdateRequest{Urn: thingURN, State: stored})
	require.EqualError(t, err, failure.Error())
	require.Equal(t, codes.Unknown, status.Code(err))
	require.Zero(t, updated)
}

func TestRefreshKeepsTheInputsAndMarksSecretOutputs(t *testing.T) {
	inputs := withPatches(secret("s"), text("x"), text("y"))
	read, err := serveThing(t, returning(thingState{Key: "first filled now", Note: "new"}, nil)).Read(p.ReadRequest{
		ID: "id", Urn: thingURN, Inputs: inputs, Properties: object(values{"note": secret("old"), "fromANewerVersion": text("x")}),
	})
	require.NoError(t, err)
	require.Equal(t, "id", read.ID)
	require.True(t, inputs.Equals(read.Inputs))
	require.True(t, read.Properties.Get("key").Secret())
	require.True(t, secret("new").Equals(read.Properties.Get("note")))
}

func TestImportIsRefused(t *testing.T) {
	_, err := serveThing(t, thing{}).Read(p.ReadRequest{ID: "id", Urn: thingURN})
	require.EqualError(t, err, "test:index:Thing cannot be imported by ID; declare it in the program instead")
}

func TestAPanicBecomesAnError(t *testing.T) {
	_, err := serveThing(t, thing{act: func(request) (response, error) { panic("boom") }}).Create(p.CreateRequest{Urn: thingURN})
	require.ErrorContains(t, err, "the provider has a bug; please report it: boom")
}

// With no partial state and no ID in the answer, the engine keeps the state that it has.
func TestAPanicOnAResourceThatExistsLeavesItsState(t *testing.T) {
	server := serveThing(t, thing{act: func(request) (response, error) { panic("boom") }})
	stored := object(values{"key": secret("old")})
	updated, err := server.Update(p.UpdateRequest{ID: "id", Urn: thingURN, State: stored})
	require.ErrorContains(t, err, "boom")
	require.Nil(t, updated.PartialState)
	_, err = server.Read(p.ReadRequest{ID: "id", Urn: thingURN, Properties: stored})
	require.ErrorContains(t, err, "boom")
}

func TestAChangeOfConfigIsLeftToTheEngineWhichReplacesNothing(t *testing.T) {
	type config struct {
		Proxy string `pulumi:"proxy"`
	}
	_, err := serve(t, infer.Options{Config: infer.Config(&config{})}).DiffConfig(p.DiffRequest{
		State: object(values{"proxy": text("a")}), Inputs: object(values{"proxy": text("b")}),
	})
	require.Equal(t, codes.Unimplemented, status.Code(err))
}
