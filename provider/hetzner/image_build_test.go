package hetzner_test

import (
	"encoding/json"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

const nextTalos = `talosVersion: v1.13.10`

// stock sets the supply of every type whose snapshot would fit a cx23.
func stock(cloud *hetznertest.Cloud, shortage hetzner.Shortage, locations ...string) {
	for _, location := range locations {
		cloud.SetCapacity("cx23", location, shortage)
		cloud.SetCapacity("cpx11", location, shortage)
	}
}

// lastOrder gives the location of the server that was last asked for.
func lastOrder(t *testing.T, cloud *hetznertest.Cloud) string {
	var order struct{ Location string }
	requests := cloud.Requests("POST /servers")
	require.NoError(t, json.Unmarshal(requests[len(requests)-1].Body, &order))
	return order.Location
}

func requireOnlySnapshot(t *testing.T, cloud *hetznertest.Cloud, content string) {
	t.Helper()
	snapshots := snapshotsOf(t, cloud, "")
	require.Len(t, snapshots, 1)
	require.Contains(t, snapshots, content)
	_, whole := cloud.SnapshotContent(snapshots[content])
	require.True(t, whole)
}

func TestASnapshotIsBuiltInTheNearestLocationThatHasAServer(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	require.NoError(t, e.up())

	stock(cloud, hetzner.SoldOutUnannounced, "fsn1")
	stock(cloud, hetzner.SoldOut, "nbg1")
	require.NoError(t, e.up(nextTalos))
	require.Equal(t, "hel1", lastOrder(t, cloud))
	requireOnlySnapshot(t, cloud, "v1.13.10 plain amd64")
	requireAllInState(t, cloud, e)
}

// usePrivateFactory points the provider at a factory that demands one login, with another.
func usePrivateFactory(t *testing.T, cloud *hetznertest.Cloud, e *engine, demanded, given *url.Userinfo) {
	address, err := cloud.ServePrivateFactory(demanded)
	require.NoError(t, err)
	address.User = given
	e.config["imageFactoryUrl"] = address.String()
}

func TestAnImageThatTheRescueSystemCannotFetchIsSentToIt(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]*url.Userinfo{"out of its reach": nil, "behind a password": url.UserPassword("me", "hunter2")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			e := newEngine(t, cloud)
			usePrivateFactory(t, cloud, e, login, login)
			require.NoError(t, e.up())
			requireOnlySnapshot(t, cloud, "v1.13.9 plain amd64")
		})
	}
}
