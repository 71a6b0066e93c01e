package hetzner_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
)

func TestABadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	const trim = `patches: [{apiVersion: v1alpha1, kind: FilesystemTrimConfig}]`
	var noise strings.Builder
	for range 2500 {
		noise.WriteString(rand.Text())
	}
	pool := func(fields string) string { return `workerPools: {a: {serverType: cx23, ` + fields + `}}` }
	const scaled = `autoscale: {min: 0, max: 1}, `
	cloud := startCloud(t)
	for text, says := range map[string]string{
		`firewall: {}`: "firewall.talosApiSources: it is required; give the public address from which Pulumi runs",
		`firewall: {talosApiSources: [198.51.100.7/24]}`:                                                              "could mean one address or its whole range",
		`firewall: {id: 1, talosApiSources: [127.0.0.1]}`:                                                             "firewall.talosApiSources: it would not be enforced",
		`firewall: {talosApiSources: [127.0.0.1], rules: [{sources: [127.0.0.1]}]}`:                                   "firewall.rules[0].port: a TCP or UDP rule needs one",
		`{firewall: {talosApiSources: [127.0.0.1], kubernetesApiSources: [127.0.0.1]}, loadBalancer: {public: true}}`: "firewall.kubernetesApiSources: they would not be enforced: Hetzner cannot put a firewall on a load balancer",
		`loadBalancer: {healthCheck: {interval: 1s}}`:                                                                 "give whole seconds from 3s to 60s",
		`network: {ipRange: 100.64.0.0/16}`:                                                                           "is not a private IPv4 range",
		`controlPlane: {count: 1, exclude: [1], serverType: cx23}`:                                                    "controlPlane.count: that leaves no control plane",
		`dnsServers: [dns.example.com]`:                                                                               "dnsServers[0]: \"dns.example.com\" is not an IP address",
		`platform: metal`:                                                                                             "platform: servers at Hetzner run the platform hcloud",
		"talosVersion: v1.11.6\nkubernetesVersion: v1.34.1":                                                           "talosVersion: servers at Hetzner need Talos 1.12 or later",
		`nodes: {}`:                        "nodes: there is no such property",
		`autoscaler: {extraArgs: [--v=5]}`: "logs the workers' config",
		`autoscaler: {extraArgs: ["--nodes=0:1:cx23:fsn1:x"]}`:                                                 "the provider sets --nodes",
		`cloudControllerManager: {env: {HCLOUD_TOKEN: x}}`:                                                     "use clusterToken or network instead",
		`workerPools: {cp: {count: 1, serverType: cx23}}`:                                                      "workerPools.cp: the control planes have that name",
		`workerPools: {a: {count: 60, serverType: cx23}, b: {autoscale: {min: 0, max: 40}, serverType: cx23}}`: "the pools come to 101 servers, and a Hetzner network holds 100",
		`kubernetesVersion: v1.32.0` + "\n" + pool(scaled):                                                     "autoscaler.image: this provider knows no autoscaler for Kubernetes 1.32",
		pool(`count: 1000000000`):                                                                              "workerPools.a.count: give a number from 0 to 100",
		pool(`labels: {}`):                                                                                     "workerPools.a: give it either count or autoscale",
		pool(`count: 2, exclude: [0]`):                                                                         "workerPools.a.exclude[0]: the pool has no such server",
		pool(`autoscale: {min: 2, max: 1}`):                                                                    "its min is above its max",
		pool(`count: 1, schematic: gpu`):                                                                       `workerPools.a.schematic: "gpu" is not a schematic ID`,
		"snapshotId: 1\n" + pool(scaled+`talosVersion: v1.14.0`):                                               "workerPools.a.talosVersion: it needs a new snapshot",
		"kubernetesVersion: v1.33.4\n" + pool(scaled+`schematic: `+gpu):                                        "workerPools.a.schematic: before 1.34 the autoscaler boots one snapshot",
		"autoscaler: {image: example.com/ca:v1.33.6}\n" + pool(scaled+`talosVersion: v1.14.0`):                 "workerPools.a.talosVersion: before 1.34",
		"kubernetesVersion: v1.35.2\n" + pool(scaled+`talosVersion: v1.12.11`):                                 "set configContract to v1.12 or older",
		"snapshotId: 1\ntalosVersion: v1.14.1\n" + pool(scaled+trim):                                           "workerPools.a: only Talos 1.14 reads FilesystemTrimConfig",
		pool(scaled + `reinstall: now`):                                                                        "workerPools.a.reinstall: autoscaled servers are replaced",
		pool(`count: 1, talosVersion: v1.9.0`):                                                                 "workerPools.a.talosVersion: this provider does not support",
		pool(scaled + `floatingIp: true`):                                                                      "need numbered servers",
		pool(`count: 1, patches: [{machine: {nodeLables: {}}}]`):                                               "workerPools.a.patches[0]: ",
		pool(scaled + `labels: {node-role.kubernetes.io/burst: ""}`):                                           "workerPools.a: an autoscaled node sets its own labels, and Kubernetes forbids it node-role.kubernetes.io/burst",
		pool(scaled + `patches: [{machine: {network: {hostname: one}}}]`):                                      "all its servers one hostname",
		pool(scaled + `patches: [{machine: {env: {NOISE: ` + noise.String() + `}}}]`):                          "even when compressed, and Hetzner's limit for user data is 32",
	} {
		require.ErrorContains(t, newEngine(t, cloud).up(text), says, text[:min(len(text), 120)])
	}
	require.Zero(t, cloud.RequestCount())
}

func TestFlannelIsSteeredToThePrivateLinkOnlyWhereTalosInstallsIt(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	for text, want := range map[string]struct{ steered, waits bool }{
		``:             {steered: true, waits: true},
		`waitFor: api`: {steered: true},
		`cni: none`:    {},
		`patches: [{cluster: {network: {cni: {name: none}}}}]`:                                          {},
		`patches: [{cluster: {network: {cni: {name: flannel, flannel: {extraArgs: [--iface=eth2]}}}}}]`: {waits: true},
	} {
		require.NoError(t, e.up(snapshot, text))
		require.Equal(t, want.steered, strings.Contains(fmt.Sprintf("%#v", e.all("ClusterNodes")[0].inputs.Get("nodes")), "--iface=eth1"), text)
		require.Equal(t, want.waits, e.all("CloudControllerManager")[0].inputs.Get("wait").AsBool(), text)
	}
}

func TestTheEndpointsFollowTheLoadBalancerAndTheAccess(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	for text, want := range map[string][2]string{
		``: {"LoadBalancer publicAddress", "Server publicAddress"},
		`firewall: {talosApiSources: [127.0.0.1], kubernetesApiSources: [127.0.0.1]}`: {"Server publicAddress", "Server publicAddress"},
		`{access: private, firewall: {}}`:                                             {"LoadBalancer privateAddress", "Server privateAddress"},
	} {
		require.NoError(t, e.up(snapshot, text))
		output := func(place string) property.Value {
			kind, name, _ := strings.Cut(place, " ")
			return e.all(kind)[0].outputs.Get(name)
		}
		inputs := e.all("ClusterNodes")[0].inputs
		require.Equal(t, output("LoadBalancer privateAddress").AsString(), inputs.Get("kubernetesEndpoint").AsString(), text)
		require.Equal(t, output(want[0]).AsString(), inputs.Get("kubeconfigEndpoint").AsString(), text)
		require.Equal(t, output(want[1]).AsString(), inputs.Get("nodes").AsMap().Get(e.names("Server")[0]).AsMap().Get("address").AsString(), text)
	}
}

func TestAPoolsOwnVersionAndTriggerReachOnlyItsNodesAndReplaceNoServer(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, `workerPools: {a: {count: 1, serverType: cx23}}`))
	held := cloud.Held()
	require.NoError(t, e.up(snapshot, `workerPools: {a: {count: 1, serverType: cx23, talosVersion: v1.14.0, reinstall: now}}`))
	require.Equal(t, held, cloud.Held())
	own := map[string][]property.Value{}
	for _, node := range e.all("ClusterNodes")[0].inputs.Get("nodes").AsMap().All {
		fields := node.AsMap()
		own[fields.Get("role").AsString()] = []property.Value{fields.Get("talosVersion"), fields.Get("reinstall")}
	}
	require.Equal(t, map[string][]property.Value{"controlplane": {{}, {}}, "worker": {property.New("v1.14.0"), property.New("now")}}, own)
}

func TestAnUpdateWhoseLayoutIsUnknownFailsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, `workerPools: {a: {count: 1, serverType: cx23}}`))
	held := cloud.Held()
	require.ErrorContains(t, e.up(snapshot, `workerPools: {a: {count: "?", serverType: cx23}}`), "workerPools.a.count is not known")
	require.Equal(t, held, cloud.Held())
}
