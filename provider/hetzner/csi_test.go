package hetzner_test

import (
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func addVolume(t *testing.T, cloud *hetznertest.Cloud, name string, server int64) *hcloud.Volume {
	created, _, err := cloud.Owner.Volume.Create(t.Context(), hcloud.VolumeCreateOpts{
		Name: name, Size: 10, Server: &hcloud.Server{ID: server}, Labels: map[string]string{"pvc-namespace": "shop", "pvc-name": "data"},
	})
	require.NoError(t, err)
	cloud.Await(created.Action)
	return created.Volume
}

func TestAChangeThatWouldStrandAVolumeMakesNoServer(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	const first = `workerPools: {a: {count: 1, serverType: cx23}}`
	const moved = `workerPools: {a: {count: 1, serverType: cx23, locations: [nbg1]}}`
	require.NoError(t, e.up(snapshot, first))
	ids := serverIDs(t, cloud)
	volume := addVolume(t, cloud, "orders", ids["a-1"])

	for _, text := range []string{
		moved, "location: nbg1\n" + first, `workerPools: {}`,
		`workerPools: {a: {autoscale: {min: 0, max: 1}, serverType: cx23, locations: [nbg1, fsn1]}}`,
	} {
		require.ErrorContains(t, e.up(snapshot, text), "no node would be left there for orders (claim shop/data) in fsn1, attached to ", text)
		require.Equal(t, ids, serverIDs(t, cloud), text)
	}
	require.NoError(t, e.up(snapshot, first))

	t.Log("Once it is detached the pool may move, and a destroy keeps it.")
	detached, _, err := cloud.Owner.Volume.Detach(t.Context(), volume)
	require.NoError(t, err)
	cloud.Await(detached)
	require.NoError(t, e.up(snapshot, moved))
	addVolume(t, cloud, "attached", serverIDs(t, cloud)["a-1"])
	require.NoError(t, e.destroy())
	require.ElementsMatch(t, []string{"orders", "attached"}, cloud.Held()["volumes"])
}

func TestAVolumeStopsNoChangeThatLeavesItANode(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ holder, change string }{
		"a roll":                     {"a-1", `workerPools: {a: {count: 1, serverType: cx33}}`},
		"an autoscaled pool":         {"a-1", `workerPools: {b: {autoscale: {min: 0, max: 1}, serverType: cx23}}`},
		"schedulable control planes": {"a-1", `patches: [{cluster: {allowSchedulingOnControlPlanes: true}}]`},
		"a control plane's own":      {"cp-1", `workerPools: {}`},
		"another server's":           {"", `location: nbg1`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
			require.NoError(t, e.up(snapshot, `workerPools: {a: {count: 1, serverType: cx23}}`))
			holder := serverIDs(t, cloud)[c.holder]
			if c.holder == "" {
				holder = cloud.AddServer(hcloud.ServerCreateOpts{Name: "database", Location: &hcloud.Location{Name: "fsn1"}}).ID
			}
			addVolume(t, cloud, "orders", holder)
			require.NoError(t, e.up(snapshot, c.change))
		})
	}
}

func TestTheDriversSettingsAreCheckedAndItsPassphraseStaysSecret(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.ErrorContains(t, e.up(snapshot, `csi: {defaultStorageClass: true}`), "csi.enabled: the driver is off by default")
	require.ErrorContains(t, e.up(snapshot, `csi: {enabled: true, encryptionPassphrase: ""}`), "csi.encryptionPassphrase: it is empty")
	require.Zero(t, cloud.RequestCount())

	outputs, err := e.construct(program(t, snapshot, `csi: {enabled: true, encryptionPassphrase: sesame}`))
	require.NoError(t, err)
	require.True(t, e.all("CloudControllerManager")[0].inputs.Get("csi").HasSecrets())
	require.True(t, e.all("Sweep")[0].inputs.Get("controllers").Secret())
	require.False(t, outputs.Get("networkId").Secret())
}
