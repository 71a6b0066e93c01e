package hetzner_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

// gpu is the ID of the schematic that registerGPU registers.
const gpu = "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c"

func registerGPU(t *testing.T, cloud *hetznertest.Cloud) {
	address, err := url.Parse(cloud.Sim.ImageFactoryURL())
	require.NoError(t, err)
	schematic := factory.Schematic{Customization: factory.Customization{ExtraKernelArgs: []string{"noapic", "nolapic"}}}
	_, err = factory.Client{URL: address, Dial: new(net.Dialer).DialContext}.Register(t.Context(), schematic)
	require.NoError(t, err)
}

func contentOf(cloud *hetznertest.Cloud, id int64) string {
	content, _ := cloud.SnapshotContent(id)
	kind := "plain"
	if content.Schematic == gpu {
		kind = "gpu"
	}
	return strings.Join([]string{content.TalosVersion, kind, content.Arch}, " ")
}

// snapshotsOf gives the IDs of the snapshots that a selector finds, by what they hold.
func snapshotsOf(t *testing.T, cloud *hetznertest.Cloud, selector string) map[string]int64 {
	images, err := cloud.Owner.Image.AllWithOpts(t.Context(), hcloud.ImageListOpts{ListOpts: hcloud.ListOpts{LabelSelector: selector}, Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}})
	require.NoError(t, err)
	ids := map[string]int64{}
	for _, image := range images {
		ids[contentOf(cloud, image.ID)] = image.ID
	}
	require.Len(t, ids, len(images))
	return ids
}

// booted says what the server of a pool was ordered with.
func booted(t *testing.T, cloud *hetznertest.Cloud, pool string) string {
	for _, request := range cloud.Requests("POST /servers") {
		var order struct {
			Name  string
			Image json.RawMessage
		}
		require.NoError(t, json.Unmarshal(request.Body, &order))
		var id int64
		if strings.Contains(order.Name, "-"+pool+"-") && json.Unmarshal(order.Image, &id) == nil {
			return contentOf(cloud, id)
		}
	}
	return ""
}

func TestEachReleaseInUseHasOneSnapshotForAsLongAsItIsInUse(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	registerGPU(t, cloud)
	e := newEngine(t, cloud)
	const (
		plain  = `a: {count: 1, serverType: cx23}`
		arm    = `b: {count: 1, serverType: cax11, schematic: ` + gpu + `}`
		scaled = `c: {autoscale: {min: 0, max: 1}, serverType: cx23, schematic: ` + gpu + `}`
		canary = `d: {autoscale: {min: 0, max: 1}, serverType: cx23, talosVersion: v1.13.10}`
	)
	up := func(version string, pools ...string) map[string]int64 {
		require.NoError(t, e.up(`onDestroy: leave`, `talosVersion: `+version, `workerPools: {`+strings.Join(pools, ", ")+`}`))
		return snapshotsOf(t, cloud, "")
	}
	first := up("v1.13.9", plain, arm, scaled, canary)
	require.Equal(t, only(first, "v1.13.9 plain amd64", "v1.13.9 gpu amd64", "v1.13.9 gpu arm64", "v1.13.10 plain amd64"), first)
	require.Equal(t, []string{"v1.13.9 plain amd64", "v1.13.9 gpu arm64"}, []string{booted(t, cloud, "a"), booted(t, cloud, "b")})
	scaler := e.all("Autoscaler")[0].inputs
	require.Equal(t, only(first, "v1.13.9 plain amd64"), snapshotsOf(t, cloud, scaler.Get("image").AsString()))
	require.Equal(t, only(first, "v1.13.10 plain amd64"), snapshotsOf(t, cloud, scaler.Get("poolImages").AsMap().Get("d").AsString()))
	for name, node := range e.all("ClusterNodes")[0].inputs.Get("nodes").AsMap().All {
		require.Equal(t, strings.Contains(name, "-b-"), node.AsMap().Get("schematic").IsString(), name)
	}

	t.Log("The cluster follows the canary, whose snapshot is not built again. No server is replaced.")
	servers := serverIDs(t, cloud)
	second := up("v1.13.10", plain, arm, canary)
	require.Equal(t, only(second, "v1.13.10 plain amd64", "v1.13.10 gpu arm64"), second)
	require.Equal(t, first["v1.13.10 plain amd64"], second["v1.13.10 plain amd64"])
	require.Equal(t, servers, serverIDs(t, cloud))
	require.True(t, e.all("Autoscaler")[0].inputs.Get("poolImages").IsNull())

	t.Log("The newest snapshot goes with its last pool, and a destroy that leaves the cluster keeps the oldest too.")
	require.Equal(t, only(second, "v1.13.10 plain amd64"), up("v1.13.10", plain))
	both := up("v1.13.10", plain, scaled)
	require.Len(t, both, 2)
	require.NoError(t, e.destroy())
	require.Equal(t, both, snapshotsOf(t, cloud, ""))
}

func TestAPoolsSchematicIsBuiltBesideTheUsersSnapshotAndDestroyed(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	registerGPU(t, cloud)
	e := newEngine(t, cloud)
	require.NoError(t, e.up(withSnapshot(cloud), fmt.Sprintf(`workerPools: {b: {count: 1, serverType: cx23, schematic: %s}}`, gpu)))
	require.Equal(t, []string{"v1.13.9 plain amd64", "v1.13.9 gpu amd64"}, []string{booted(t, cloud, "cp"), booted(t, cloud, "b")})
	requireAllInState(t, cloud, e)
	require.NoError(t, e.destroy())
	require.Equal(t, map[string][]string{"snapshots": {"mine"}}, cloud.Held())
}
