package hetzner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

// engine stands in for Pulumi's, in this process. It runs the real component and
// its children in the cloud, and those that need machines only if whole is set.
type engine struct {
	t     *testing.T
	ctx   context.Context
	whole bool
	// withIntent runs the real Intent too, which needs none until it is deleted.
	withIntent bool
	// parent is the type that the children's URNs name as their parent's, if any.
	parent tokens.Type
	// passedOver are the kinds of children that stay as they are in state, as under --target.
	passedOver []string
	// name is the component's.
	name string
	// secrets are what its Secrets holds.
	secrets *pki.Secrets
	// config is the provider's, by name.
	config map[string]string
	// killed drops the outcome of every call that has not returned yet.
	killed atomic.Bool
	// cancel ends the children's calls of the present run.
	cancel context.CancelFunc
	// slots bounds the calls at one time, as Pulumi's --parallel does.
	slots chan struct{}

	mu sync.Mutex
	// state is in the order of the last registration.
	state    []*saved
	failures []error
}

type saved struct {
	urn             resource.URN
	inputs, outputs property.Map
	broken, stale   bool
}

func startCloud(t *testing.T) *hetznertest.Cloud {
	return hetznertest.Start(t, hetzner.Options{RecordsOnly: true})
}

func newEngine(t *testing.T, cloud *hetznertest.Cloud) *engine {
	return &engine{t: t, ctx: t.Context(), name: "k8s", secrets: pki.Placeholder(), slots: make(chan struct{}, 8), config: map[string]string{
		"hcloudToken": hetzner.Token, "hcloudEndpoint": cloud.URL(), "imageFactoryUrl": cloud.Sim.ImageFactoryURL(), "proxy": cloud.Sim.SOCKSProxyURL(),
	}}
}

// start is a new provider process.
func (e *engine) start(ctx context.Context, options ...integration.ServerOption) integration.Server {
	server, err := integration.NewServer(ctx, provider.Name, semver.MustParse(provider.Version), append(options, integration.WithProvider(provider.New()))...)
	require.NoError(e.t, err)
	args := map[string]property.Value{}
	for name, value := range e.config {
		args[name] = property.New(value)
	}
	require.NoError(e.t, server.Configure(p.ConfigureRequest{Args: property.NewMap(args)}))
	e.killed.Store(false)
	e.failures = nil
	return server
}

const defaults = `{talosVersion: v1.13.9, kubernetesVersion: v1.36.3, location: fsn1, firewall: {talosApiSources: [127.0.0.1]}, controlPlane: {count: 1, serverType: cx23}}`

// program reads inputs from YAML, over the defaults. "?" stands for an unknown.
func program(t *testing.T, lines ...string) property.Map {
	t.Helper()
	plain := map[string]any{}
	for _, text := range append([]string{defaults}, lines...) {
		require.NoError(t, yaml.Unmarshal([]byte(text), &plain))
	}
	return resource.FromResourcePropertyMap(resource.NewPropertyMapFromMapRepl(plain, nil, func(value any) (resource.PropertyValue, bool) {
		return resource.MakeComputed(resource.NewProperty("")), value == "?"
	}))
}

func (e *engine) up(lines ...string) error {
	_, err := e.construct(program(e.t, lines...))
	return err
}

func (e *engine) construct(inputs property.Map) (property.Map, error) {
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	e.cancel = cancel
	var server integration.Server
	var calls sync.RWMutex
	server = e.start(ctx, integration.WithMocks(&integration.MockResourceMonitor{NewResourceF: func(args integration.MockResourceArgs) (string, property.Map, error) {
		calls.RLock()
		defer calls.RUnlock()
		outputs, err := e.register(server, args)
		return args.Name, outputs, err
	}}))
	for _, entry := range e.state {
		entry.stale = !slices.Contains(e.passedOver, string(entry.urn.Type().Name()))
	}
	constructed, err := server.Construct(p.ConstructRequest{Urn: resource.NewURN("stack", "project", "", "talos-native:hetzner:Cluster", e.name), Inputs: inputs})
	// A Construct that is cancelled does not wait for its children.
	calls.Lock()
	defer calls.Unlock()
	if len(e.failures) > 0 {
		err = errors.Join(e.failures...)
	}
	if err != nil {
		return property.Map{}, err
	}
	return constructed.State, e.delete(server, func(entry *saved) bool { return entry.stale })
}

var onMachines = []string{"Intent", "ClusterNodes", "CloudControllerManager", "Autoscaler"}

func (e *engine) register(server integration.Server, args integration.MockResourceArgs) (property.Map, error) {
	urn := resource.NewURN("stack", "project", e.parent, args.TypeToken, args.Name)
	switch kind := args.TypeToken.Name(); {
	case kind == "Secrets":
		return property.NewMap(map[string]property.Value{"secretsYaml": property.New(e.secrets.YAML()).WithSecret(true)}), nil
	case slices.Contains(e.passedOver, string(kind)):
		return e.find(urn).outputs, nil
	case kind == "Intent" && e.withIntent:
	case kind == "Cluster", !e.whole && slices.Contains(onMachines, string(kind)):
		e.save(&saved{urn: urn, inputs: args.Inputs})
		return e.standIn(server, urn, args.Inputs)
	}
	e.slots <- struct{}{}
	defer func() { <-e.slots }()
	entry, err := e.step(server, urn, args.Inputs)
	if e.killed.Load() {
		entry, err = nil, errors.New("killed")
	}
	if entry != nil {
		e.save(entry)
	}
	if err != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.failures = append(e.failures, err)
		return property.Map{}, err
	}
	return entry.outputs, nil
}

// standIn plays a child that needs machines, as if each update of the nodes succeeded.
func (e *engine) standIn(server integration.Server, urn resource.URN, inputs property.Map) (property.Map, error) {
	switch urn.Type().Name() {
	case "ClusterNodes":
		record := cluster.Record{Nodes: map[string]cluster.NodeRecord{}}
		for name := range inputs.Get("nodes").AsMap().All {
			record.Nodes[name] = cluster.NodeRecord{}
		}
		text, err := record.Encode()
		return property.Map{}.Set("record", property.New(text)), err
	case "Autoscaler":
		_, err := server.Check(p.CheckRequest{Urn: urn, Inputs: inputs})
		if err == nil {
			_, err = server.Create(p.CreateRequest{Urn: urn, Properties: inputs, DryRun: true})
		}
		return property.Map{}, err
	}
	return property.Map{}, nil
}

// step gives what there is to save, which may come with an error.
func (e *engine) step(server integration.Server, urn resource.URN, inputs property.Map) (*saved, error) {
	checked, err := server.Check(p.CheckRequest{Urn: urn, Inputs: inputs})
	if err != nil || len(checked.Failures) > 0 {
		return nil, errors.Join(err, fmt.Errorf("%s: %v", urn, checked.Failures))
	}
	old := e.find(urn)
	if old == nil {
		created, err := server.Create(p.CreateRequest{Urn: urn, Properties: inputs})
		if err != nil && created.PartialState == nil {
			return nil, err
		}
		return &saved{urn: urn, inputs: inputs, outputs: created.Properties, broken: err != nil}, err
	}
	diff, err := server.Diff(p.DiffRequest{Urn: urn, Inputs: inputs, OldInputs: old.inputs, State: old.outputs})
	if err != nil || !diff.HasChanges && !old.broken {
		return &saved{urn: urn, inputs: inputs, outputs: old.outputs}, err
	}
	updated, err := server.Update(p.UpdateRequest{Urn: urn, Inputs: inputs, OldInputs: old.inputs, State: old.outputs})
	switch {
	case err == nil:
		return &saved{urn: urn, inputs: inputs, outputs: updated.Properties}, nil
	case updated.PartialState != nil:
		return &saved{urn: urn, inputs: old.inputs, outputs: updated.Properties, broken: true}, err
	}
	return nil, err
}

func (e *engine) find(urn resource.URN) *saved {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := slices.IndexFunc(e.state, func(entry *saved) bool { return entry.urn == urn }); i >= 0 {
		return e.state[i]
	}
	return nil
}

func (e *engine) save(entry *saved) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.state = append(slices.DeleteFunc(e.state, func(old *saved) bool { return old.urn == entry.urn }), entry)
}

func (e *engine) destroy() error { return e.delete(e.start(e.ctx), func(*saved) bool { return true }) }

// deletionOrder is that of the children's dependencies, which the tests through
// the CLI leave to Pulumi.
var deletionOrder = []string{"Autoscaler", "FloatingIpAssignment", "Server", "NatRoute", "NatGateway", "Image", "LoadBalancer", "Sweep", "FloatingIp", "PlacementGroup", "Firewall", "Network", "Anchor"}

func (e *engine) delete(server integration.Server, goes func(*saved) bool) error {
	for _, kind := range deletionOrder {
		for _, entry := range e.all(kind) {
			if !goes(entry) {
				continue
			}
			if err := server.Delete(p.DeleteRequest{Urn: entry.urn, OldInputs: entry.inputs, Properties: entry.outputs}); err != nil {
				return err
			}
			e.state = slices.DeleteFunc(e.state, func(other *saved) bool { return other == entry })
		}
	}
	return nil
}

func (e *engine) refresh() {
	e.t.Helper()
	server := e.start(e.ctx)
	e.state = slices.DeleteFunc(e.state, func(entry *saved) bool {
		if entry.outputs.Len() == 0 {
			return false
		}
		read, err := server.Read(p.ReadRequest{ID: entry.urn.Name(), Urn: entry.urn, Inputs: entry.inputs, Properties: entry.outputs})
		require.NoError(e.t, err)
		entry.outputs = read.Properties
		return read.ID == ""
	})
}

func (e *engine) all(kind string) []*saved {
	return slices.DeleteFunc(slices.Clone(e.state), func(entry *saved) bool { return !strings.HasSuffix(string(entry.urn.Type()), ":"+kind) })
}

// names lists the children of a kind that are in state, sorted.
func (e *engine) names(kind string) []string {
	names := []string{}
	for _, entry := range e.all(kind) {
		names = append(names, entry.urn.Name())
	}
	slices.Sort(names)
	return names
}
