package provider_test

import (
	"testing"

	"github.com/blang/semver"
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/talos-native/pulumi-talos-native/provider"
)

// serve runs the provider in this process, for calls that reach no machine.
func serve(t *testing.T) integration.Server {
	t.Helper()
	server, err := integration.NewServer(t.Context(), provider.Name, semver.MustParse(provider.Version), integration.WithProvider(provider.New()))
	require.NoError(t, err)
	require.NoError(t, server.Configure(p.ConfigureRequest{}))
	return server
}

func urnOf(name string) resource.URN {
	return resource.NewURN("stack", "project", "", tokens.Type(provider.Name+":index:"+name), "home")
}

// values reads inputs from YAML, in which the string "?" stands for an unknown.
func values(t *testing.T, text string) property.Map {
	t.Helper()
	var plain map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &plain))
	return resource.FromResourcePropertyMap(resource.NewPropertyMapFromMapRepl(plain, nil, func(value any) (resource.PropertyValue, bool) {
		return resource.MakeComputed(resource.NewProperty("")), value == "?"
	}))
}

func create(t *testing.T, server integration.Server, name string, inputs property.Map) property.Map {
	t.Helper()
	created, err := server.Create(p.CreateRequest{Urn: urnOf(name), Properties: inputs})
	require.NoError(t, err)
	return created.Properties
}

func newSecrets(t *testing.T, server integration.Server) property.Value {
	t.Helper()
	return create(t, server, "Secrets", property.Map{}).Get("secretsYaml")
}

func faultsOf(t *testing.T, server integration.Server, name string, inputs property.Map) []string {
	t.Helper()
	checked, err := server.Check(p.CheckRequest{Urn: urnOf(name), Inputs: inputs})
	require.NoError(t, err)
	var reasons []string
	for _, failure := range checked.Failures {
		reasons = append(reasons, failure.Reason)
	}
	return reasons
}
