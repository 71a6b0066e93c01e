//go:build faults

package hetzner_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

// routesOf lists those of the project's one network.
func routesOf(t *testing.T, cloud *hetznertest.Cloud) (routes []string) {
	networks, err := cloud.Owner.Network.All(t.Context())
	require.NoError(t, err)
	for _, route := range networks[0].Routes {
		routes = append(routes, fmt.Sprintf("%s via %s", route.Destination, route.Gateway))
	}
	return routes
}

func routeToGateway(e *engine) []string {
	return []string{"0.0.0.0/0 via " + e.all("NatGateway")[0].outputs.Get("privateAddress").AsString()}
}

func TestAPrivateServerComesAfterItsGatewayAndRouteAndGoesBeforeThem(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, ourGateway, privatePool, `network: {ipRange: 10.7.0.0/16}`))
	up := func(lines ...string) error {
		return e.up(append(lines, snapshot, `network: {ipRange: 10.7.0.0/16}`)...)
	}
	name, node := firstNodeOf(e, "a")
	server, gateway := cloud.Server(name), e.names("NatGateway")[0]
	require.True(t, server.PublicNet.IPv4.IsUnspecified() && server.PublicNet.IPv6.IsUnspecified())
	require.Equal(t, server.PrivateNet[0].IP.String(), node.Get("address").AsString())
	require.Contains(t, patchTexts(node), "routes: [{gateway: 10.7.0.1}]")
	require.NotContains(t, patchTexts(node), "eth1")
	require.Equal(t, routeToGateway(e), routesOf(t, cloud))
	require.Contains(t, cloud.UserData(gateway), "ip saddr 10.7.0.0/16 masquerade")
	require.Len(t, cloud.Server(gateway).PublicNet.Firewalls, 1)
	routed := slices.IndexFunc(cloud.Requests(), func(r hetzner.Request) bool { return strings.HasSuffix(r.Route, "add_route") })
	require.Less(t, routed, slices.IndexFunc(cloud.Requests(), func(r hetzner.Request) bool { return strings.Contains(string(r.Body), name) }))

	t.Log("A refresh finds no drift, and then a gateway that is off and a route that is gone.")
	e.refresh()
	requests := cloud.RequestCount()
	require.NoError(t, up(ourGateway, privatePool))
	require.Equal(t, requests, cloud.RequestCount())
	network, _, err := cloud.Owner.Network.GetByID(t.Context(), cloudID(t, e, "Network"))
	require.NoError(t, err)
	unrouted, _, err := cloud.Owner.Network.DeleteRoute(t.Context(), network, hcloud.NetworkDeleteRouteOpts{Route: network.Routes[0]})
	require.NoError(t, err)
	stopped, _, err := cloud.Owner.Server.Poweroff(t.Context(), cloud.Server(gateway))
	require.NoError(t, err)
	cloud.Await(unrouted, stopped)
	e.refresh()
	require.NoError(t, up(ourGateway, privatePool))
	require.Equal(t, routeToGateway(e), routesOf(t, cloud))
	require.Equal(t, hcloud.ServerStatusRunning, cloud.Server(gateway).Status)

	t.Log("Another gateway takes the route over, and no node is replaced.")
	require.NoError(t, up(`nat: {serverType: cax11, location: nbg1}`, privatePool))
	require.Nil(t, cloud.Server(gateway))
	require.Equal(t, routeToGateway(e), routesOf(t, cloud))
	require.Equal(t, server.ID, cloud.Server(name).ID)

	t.Log("Public addresses roll the pool. The route stays for as long as an autoscaled server needs it.")
	outdated := cloud.AddServer(hcloud.ServerCreateOpts{
		Name: "outdated", Labels: map[string]string{"hcloud/node-group": e.names("Sweep")[0] + "-b-fsn1"},
		PublicNet: &hcloud.ServerCreatePublicNet{}, Networks: []*hcloud.Network{network},
	})
	const publicPool = `workerPools: {a: {count: 1, serverType: cx23}}`
	require.ErrorContains(t, up(publicPool), "these servers have no other way out: outdated.")
	require.Equal(t, routeToGateway(e), routesOf(t, cloud))
	deleted, _, err := cloud.Owner.Server.DeleteWithResult(t.Context(), outdated)
	require.NoError(t, err)
	cloud.Await(deleted.Action)
	require.NoError(t, up(publicPool))
	require.Empty(t, routesOf(t, cloud))
	require.Equal(t, e.names("Server"), cloud.Held()["servers"])
	require.Nil(t, cloud.Server(name))
}

func TestOnlyARouteToOurGatewayIsTakenFromAUsersNetwork(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	cidr := func(text string) *net.IPNet {
		_, parsed, err := net.ParseCIDR(text)
		require.NoError(t, err)
		return parsed
	}
	theirs := hcloud.NetworkRoute{Destination: cidr("0.0.0.0/0"), Gateway: net.ParseIP("10.3.0.200")}
	network, _, err := cloud.Owner.Network.Create(t.Context(), hcloud.NetworkCreateOpts{
		Name: "mine", IPRange: cidr("10.3.0.0/16"), Routes: []hcloud.NetworkRoute{theirs},
		Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: hcloud.NetworkZoneEUCentral, IPRange: cidr("10.3.0.0/24")}},
	})
	require.NoError(t, err)
	own := fmt.Sprintf(`network: {id: %d}`, network.ID)
	require.ErrorContains(t, e.up(snapshot, own, privatePool, ourGateway), "already has one, to 10.3.0.200")
	require.ErrorContains(t, e.up(snapshot, own, privatePool, `nat: {gatewayIp: 10.4.0.2}`), "10.4.0.2 is no server's address in network mine")
	require.Empty(t, e.names("Server"))
	require.NoError(t, e.up(snapshot, own, privatePool, `nat: {gatewayIp: 10.3.0.200}`))
	require.Equal(t, e.names("Server"), cloud.Held()["servers"])
	require.NoError(t, e.destroy())
	require.Equal(t, []string{"0.0.0.0/0 via 10.3.0.200"}, routesOf(t, cloud))

	unrouted, _, err := cloud.Owner.Network.DeleteRoute(t.Context(), network, hcloud.NetworkDeleteRouteOpts{Route: theirs})
	require.NoError(t, err)
	cloud.Await(unrouted)
	require.NoError(t, e.up(snapshot, own, privatePool, ourGateway))
	require.Equal(t, routeToGateway(e), routesOf(t, cloud))
	require.NoError(t, e.destroy())
	require.Empty(t, routesOf(t, cloud))
	require.Equal(t, map[string][]string{"snapshots": {"mine"}, "networks": {"mine"}}, cloud.Held())
}

func TestRevertingAKilledChangeOfGatewayDoesNotSucceedWithoutARoute(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, ourGateway, privatePool))
	routes := routesOf(t, cloud)

	// The kill comes when state has the second gateway, and the route has left the first.
	first, name := e.all("NatGateway")[0], e.names("Sweep")[0]+"-nat-second"
	second, err := e.step(e.start(t.Context()), first.urn.Rename(name), first.inputs.Set("name", property.New(name)))
	require.NoError(t, err)
	e.save(second)
	network, _, err := cloud.Owner.Network.GetByID(t.Context(), cloudID(t, e, "Network"))
	require.NoError(t, err)
	unrouted, _, err := cloud.Owner.Network.DeleteRoute(t.Context(), network, hcloud.NetworkDeleteRouteOpts{Route: network.Routes[0]})
	require.NoError(t, err)
	cloud.Await(unrouted)

	require.ErrorContains(t, e.up(snapshot, ourGateway, privatePool), "the network has no default route")
	e.refresh()
	require.NoError(t, e.up(snapshot, ourGateway, privatePool))
	require.Equal(t, routes, routesOf(t, cloud))
	require.Nil(t, cloud.Server(name))
}
