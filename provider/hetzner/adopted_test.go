package hetzner_test

import (
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
)

func TestADestroyKeepsTheLoadBalancersThatServicesOnlyAdopted(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, ctx, service := newEngine(t, cloud), t.Context(), map[string]string{"hcloud-ccm/service-uid": "1"}
	older := addBalancer(t, cloud, "older", service, nil)
	// Hetzner tells the time in seconds.
	time.Sleep(time.Until(older.Created.Add(time.Second)))
	require.NoError(t, e.up(withSnapshot(cloud)))

	network := &hcloud.Network{ID: cloudID(t, e, "Network")}
	attached, _, err := cloud.Owner.LoadBalancer.AttachToNetwork(ctx, older, hcloud.LoadBalancerAttachToNetworkOpts{Network: network})
	require.NoError(t, err)
	protected, _, err := cloud.Owner.LoadBalancer.ChangeProtection(ctx, addBalancer(t, cloud, "protected", service, network), hcloud.LoadBalancerChangeProtectionOpts{Delete: new(true)})
	require.NoError(t, err)
	cloud.Await(attached, protected)
	addBalancer(t, cloud, "labelled", map[string]string{"hcloud-ccm/service-uid": "2", "team": "shop"}, network)
	addBalancer(t, cloud, "the-managers", service, network)

	require.NoError(t, e.destroy())
	require.ElementsMatch(t, []string{"older", "protected", "labelled"}, cloud.Held()["loadBalancers"])
	require.Empty(t, cloud.Held()["networks"])
}
