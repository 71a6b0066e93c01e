package hetzner_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"filippo.io/age"
	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/integration"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
)

// productionInputs are those of the example's cluster. Once its comments and
// expressions are gone, TypeScript's object is YAML.
func productionInputs(t *testing.T) string {
	source, err := os.ReadFile("../../examples/hetzner-production/index.ts")
	require.NoError(t, err)
	call := regexp.MustCompile(`(?s)new talos\.hetzner\.Cluster\("prod", (\{.*?\n\})\);`).FindSubmatch(source)
	require.NotNil(t, call, "the example declares no cluster named prod")
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	inputs := strings.NewReplacer(
		`config.getBoolean("deletionProtection") ?? true`, `true`,
		`config.require("adminAddress")`, `"127.0.0.1"`,
		`config.require("backupUrl")`, `"s3://vault/etcd?endpoint=https://127.0.0.1&region=fsn1"`,
		`config.require("agePublicKey")`, key.Recipient().String(),
		`config.requireSecret("backupKeyId")`, `id`,
		`config.requireSecret("backupSecretKey")`, `key`,
		`talos.Cni.None`, `none`,
	).Replace(regexp.MustCompile(`(?m)^\s*//.*$`).ReplaceAllString(string(call[1]), ""))
	require.NotRegexp(t, `\b(config|talos)\.`, inputs, "give this expression a value above")
	return inputs
}

func TestTheProductionExamplePreviewsWithoutFault(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	// The example must do without one, and a preview opens no connection.
	delete(e.config, "proxy")
	var (
		server   integration.Server
		mu       sync.Mutex
		faults   []error
		children = map[string]int{}
	)
	preview := func(args integration.MockResourceArgs) (string, property.Map, error) {
		kind := string(args.TypeToken.Name())
		if kind == "Cluster" {
			return "", property.Map{}, nil
		}
		urn := resource.NewURN("stack", "project", "", args.TypeToken, args.Name)
		checked, checkErr := server.Check(p.CheckRequest{Urn: urn, Inputs: args.Inputs})
		created, createErr := server.Create(p.CreateRequest{Urn: urn, Properties: args.Inputs, DryRun: true})
		mu.Lock()
		defer mu.Unlock()
		children[kind]++
		faults = append(faults, checkErr, createErr)
		for _, failure := range checked.Failures {
			faults = append(faults, fmt.Errorf("%s: %v", urn, failure))
		}
		// The mock monitor cannot pass on an unknown, and a preview takes a missing output for one.
		outputs := created.Properties.AsMap()
		maps.DeleteFunc(outputs, func(_ string, value property.Value) bool { return value.IsNull() || value.HasComputed() })
		return "", property.NewMap(outputs), nil
	}
	server = e.start(t.Context(), integration.WithMocks(&integration.MockResourceMonitor{NewResourceF: preview}))
	_, err := server.Construct(p.ConstructRequest{
		Urn: resource.NewURN("stack", "project", "", "talos-native:hetzner:Cluster", "prod"), Inputs: program(t, productionInputs(t)), DryRun: true,
	})
	require.NoError(t, errors.Join(append(faults, err)...))
	require.Equal(t, []int{3, 1, 1}, []int{children["Server"], children["ClusterNodes"], children["Autoscaler"]})
	require.Zero(t, cloud.RequestCount())
}
