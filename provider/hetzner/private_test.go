package hetzner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
)

const (
	ourGateway  = `nat: {serverType: cx23}`
	privatePool = `workerPools: {a: {count: 1, serverType: cx23, publicIp: false}}`
)

// firstNodeOf gives what the engine is told of a pool's first server.
func firstNodeOf(e *engine, pool string) (name string, node property.Map) {
	names := e.names("Server")
	name = names[slices.IndexFunc(names, func(name string) bool { return strings.Contains(name, "-"+pool+"-1-") })]
	return name, e.all("ClusterNodes")[0].inputs.Get("nodes").AsMap().Get(name).AsMap()
}

func patchTexts(node property.Map) string {
	var texts []string
	for _, patch := range node.Get("patches").AsArray().All {
		if patch.IsString() {
			texts = append(texts, patch.AsString())
		}
	}
	return strings.Join(texts, "\n")
}

func TestWithNoWayIntoTheNetworkOnlyANewPrivateServerIsRefused(t *testing.T) {
	t.Setenv("TALOS_NATIVE_PROXY", "")
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, ourGateway, privatePool))
	held := cloud.Held()["servers"]
	// No server is deleted from here on, so nothing but the fake API is dialled.
	delete(e.config, "proxy")
	require.NoError(t, e.up(snapshot, ourGateway, `workerPools: {a: {count: 1, serverType: cx23, publicIp: false}, b: {autoscale: {min: 0, max: 1}, serverType: cx23, publicIp: false}}`))
	require.ErrorContains(t, e.up(snapshot, ourGateway, `workerPools: {a: {count: 2, serverType: cx23, publicIp: false}}`), "a blank machine cannot be reached through a control plane")
	require.Equal(t, held, cloud.Held()["servers"])
}

func TestPrivatePoolsThatCouldNotWorkAreRefusedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	const scaled = `autoscale: {min: 0, max: 1}, serverType: cx23`
	for _, c := range [][]string{
		{"workerPools.a.publicIp: its servers could pull no image", privatePool},
		{"nat: give it either serverType", `nat: {}`},
		{"nat: give it either serverType", `nat: {serverType: cx23, gatewayIp: 10.0.0.2}`},
		{"nat.location: the gateway that gatewayIp names has its own", `nat: {location: fsn1, gatewayIp: 10.0.0.2}`},
		{"is not a private IPv4 address", `nat: {gatewayIp: 198.51.100.7}`},
		{"nat.gatewayIp: no server can have it", `nat: {gatewayIp: 10.0.0.1}`},
		{"floatingIp needs a public link", ourGateway, `workerPools: {a: {count: 1, serverType: cx23, publicIp: false, floatingIp: true}}`},
		{"sharedIp needs a public link", ourGateway, `controlPlane: {count: 1, serverType: cx23, publicIp: false, sharedIp: true}`},
		{"controlPlane.sharedIp: the firewall would let nobody reach it", `{access: private, firewall: {}}`, `controlPlane: {count: 1, serverType: cx23, sharedIp: true}`},
		{"could reach no control plane", ourGateway, `controlPlane: {count: 1, serverType: cx23, publicIp: false}`},
		{"give pool b the same", ourGateway, `workerPools: {a: {publicIp: false, ` + scaled + `}, b: {` + scaled + `}}`},
		{"and the load balancer, the pools take 101 places", `workerPools: {a: {count: 99, serverType: cx23}}`},
		{"and the gateway, the pools take 101 places", ourGateway, `workerPools: {a: {autoscale: {min: 98, max: 98}, serverType: cx23}}`},
	} {
		require.ErrorContains(t, newEngine(t, cloud).up(c[1:]...), c[0])
	}
	require.Zero(t, cloud.RequestCount())
}

func TestAPrivateAutoscaledPoolHasOneLink(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	const pool = `workerPools: {a: {autoscale: {min: 0, max: 1}, serverType: cx23, publicIp: false, patches: [{apiVersion: v1alpha1, kind: LinkConfig, name: eth1, mtu: 1400}]}}`
	require.ErrorContains(t, newEngine(t, cloud).up(withSnapshot(cloud), ourGateway, pool), "It has eth0.")
}

func TestLoadBalancersTakePlacesInTheNetwork(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot))
	addBalancer(t, cloud, "ingress", nil, &hcloud.Network{ID: cloudID(t, e, "Network")})
	require.ErrorContains(t, e.up(snapshot, `workerPools: {a: {count: 98, serverType: cx23}}`), "holds 3 servers and load balancers, and 98 more")
	require.Len(t, cloud.Held()["servers"], 1)
}

func TestTheMetadataRouteFitsBesideOtherSettingsOfThePublicLink(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	require.NoError(t, e.up(withSnapshot(cloud), `workerPools: {a: {count: 1, serverType: cx23, floatingIp: true}}`,
		`controlPlanePatches: [{machine: {network: {interfaces: [{interface: eth0, dhcp: true}]}}}]`))
	for _, pool := range []string{"cp", "a"} {
		_, node := firstNodeOf(e, pool)
		require.Contains(t, patchTexts(node), "destination: 169.254.169.254/32, gateway: 172.31.1.1")
	}
}

func TestTheKubeconfigNamesTheAddressThatTheControlPlanesShare(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	const rest = `{firewall: {talosApiSources: [127.0.0.1], kubernetesApiSources: [127.0.0.1]}, clusterToken: inner, onDestroy: leave, workerPools: {a: {count: 1, serverType: cx23}}}`
	outputs, err := e.construct(program(t, snapshot, rest, `controlPlane: {count: 1, serverType: cx23, sharedIp: true}`))
	require.NoError(t, err)
	address := e.all("FloatingIp")[0].outputs.Get("address").AsString()
	require.Equal(t, address, outputs.Get("sharedIp").AsString())
	require.Equal(t, address, e.all("ClusterNodes")[0].inputs.Get("kubeconfigEndpoint").AsString())
	name, controlPlane := firstNodeOf(e, "cp")
	require.Contains(t, patchTexts(controlPlane), fmt.Sprintf(`HCloudVIPConfig, name: %q, link: eth0, apiToken: "inner"`, address))
	require.True(t, controlPlane.Get("patches").HasSecrets())
	_, worker := firstNodeOf(e, "a")
	require.NotContains(t, patchTexts(worker), "inner")
	require.Empty(t, cloud.Server(name).PublicNet.FloatingIPs, "it is for Talos to assign")

	assigned, _, err := cloud.Owner.FloatingIP.Assign(t.Context(), &hcloud.FloatingIP{ID: cloudID(t, e, "FloatingIp")}, cloud.Server(name))
	require.NoError(t, err)
	cloud.Await(assigned)
	// Talos leaves it assigned, and onDestroy is only about a destroy.
	require.NoError(t, e.up(snapshot, rest))
	require.Empty(t, cloud.Held()["floatingIps"])
}
