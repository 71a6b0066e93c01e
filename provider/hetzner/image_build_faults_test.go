//go:build faults

package hetzner_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

func TestADownloadThatBreaksOffIsTriedAgainOnTheSameServer(t *testing.T) {
	t.Parallel()
	for name, login := range map[string]*url.Userinfo{"by the rescue system": nil, "by the provider": url.UserPassword("me", "hunter2")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			e := newEngine(t, cloud)
			if login != nil {
				usePrivateFactory(t, cloud, e, login, login)
			}
			cloud.CutDownloads(2)
			require.NoError(t, e.up())
			requireOnlySnapshot(t, cloud, "v1.13.9 plain amd64")
			require.Len(t, cloud.Requests("POST /servers/{id}/actions/enable_rescue"), 1)
		})
	}
}

func TestAFactorysRefusalIsNamedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	usePrivateFactory(t, cloud, e, url.UserPassword("me", "other"), url.UserPassword("me", "hunter2"))
	err := e.up()
	require.ErrorContains(t, err, "401 Unauthorized; check the user and password in imageFactoryUrl")
	require.NotContains(t, err.Error(), "hunter2")
	require.NotContains(t, err.Error(), "curl", "the rescue system was asked to fetch what needs a password")
	require.Empty(t, cloud.Held()["servers"])
}

func TestOnlyAnUpdateThatBootsNoServerGoesOnWithoutItsSnapshot(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	require.NoError(t, e.up())
	everywhere := []string{"fsn1", "nbg1", "hel1", "ash", "hil"}
	stock(cloud, hetzner.SoldOutUnannounced, everywhere...)

	for _, pool := range []string{`count: 1`, `autoscale: {min: 0, max: 1}`} {
		err := e.up(nextTalos, `workerPools: {a: {serverType: cx33, `+pool+`}}`)
		require.ErrorContains(t, err, "build the snapshot Talos v1.13.10", pool)
		require.ErrorContains(t, err, "Hetzner has no capacity for it now", pool)
		requireOnlySnapshot(t, cloud, "v1.13.9 plain amd64")
	}

	require.NoError(t, e.up(nextTalos))
	require.Equal(t, "v1.13.10", e.all("ClusterNodes")[0].inputs.Get("talosVersion").AsString())
	require.Empty(t, cloud.Held()["snapshots"])

	t.Log("An account at its limit of servers goes on too, and the first update that can build the snapshot does.")
	stock(cloud, hetzner.InStock, everywhere...)
	cloud.SetQuota(hetzner.Servers, 1)
	require.NoError(t, e.up(nextTalos))
	cloud.SetQuota(hetzner.Servers, -1)
	require.NoError(t, e.up(nextTalos))
	requireOnlySnapshot(t, cloud, "v1.13.10 plain amd64")
	requireAllInState(t, cloud, e)
}
