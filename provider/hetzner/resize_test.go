package hetzner_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	api "github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func typedPool(serverType, onTypeChange string) string {
	return fmt.Sprintf(`workerPools: {a: {count: 1, serverType: %s, onTypeChange: %s}}`, serverType, onTypeChange)
}

// rescale does what the Console does.
func rescale(t *testing.T, cloud *hetznertest.Cloud, name, serverType string, upgradeDisk bool) {
	server := cloud.Server(name)
	stop, _, err := cloud.Owner.Server.Poweroff(t.Context(), server)
	require.NoError(t, err)
	cloud.Await(stop)
	change, _, err := cloud.Owner.Server.ChangeType(t.Context(), server, hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: serverType}, UpgradeDisk: upgradeDisk})
	require.NoError(t, err)
	cloud.Await(change)
}

func TestANewTypeUnderResizeKeepsTheServerAndGoesToTheEngine(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, typedPool("cx33", "replace")))
	name, changed := e.names("Server")[0], changingRequests(cloud)
	require.NoError(t, e.up(snapshot, typedPool("cx33", "resize")))
	require.NoError(t, e.up(snapshot, typedPool("cx43", "resize")))
	require.Equal(t, "cx43", e.all("ClusterNodes")[0].inputs.Get("sizes").AsMap().Get(name).AsString())

	cloud.SetCapacity("cx53", "fsn1", hetzner.SoldOut)
	for serverType, says := range map[string]string{
		"cax31": "its architecture would change from x86 to arm", "cx23": "its disk of 80 GB cannot shrink to 40 GB", "cx53": "cx53 is sold out in fsn1",
	} {
		require.ErrorContains(t, e.up(snapshot, typedPool(serverType, "resize")), says)
	}
	require.ErrorContains(t, e.up(typedPool("cx33", "grow")), "resize")
	require.ErrorContains(t, e.up(`workerPools: {a: {autoscale: {min: 0, max: 1}, serverType: cx23, onTypeChange: resize}}`), "autoscaled servers are replaced, not resized")
	require.Equal(t, changed, changingRequests(cloud))
}

func TestAServerThatWasRescaledInTheConsoleAndThenMatchedIsKept(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"replace", "resize"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
			require.NoError(t, e.up(snapshot, typedPool("cx23", setting)))
			ids := serverIDs(t, cloud)
			rescale(t, cloud, e.names("Server")[0], "cx33", false)
			require.NoError(t, e.up(snapshot, typedPool("cx33", setting)))
			require.Equal(t, ids, serverIDs(t, cloud))
			requireAllInState(t, cloud, e)
		})
	}
}

func TestAServerThatCannotGoBackFromTheConsolesTypeIsRefusedBeforeItIsDrained(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, typedPool("cx23", "resize")))
	rescale(t, cloud, e.names("Server")[0], "cx33", true)
	e.refresh()
	require.ErrorContains(t, e.up(snapshot, typedPool("cx23", "resize")), "its disk of 80 GB cannot shrink to 40 GB")
}

func TestAServerIsMarkedWhileItIsOffAndIsStartedEvenIfTheTypeCannotBeHad(t *testing.T) {
	t.Parallel()
	cloud, ctx := startCloud(t), t.Context()
	server := cloud.AddServer(hcloud.ServerCreateOpts{Name: "a", Labels: map[string]string{"talos-native/role": "worker"}})
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, address)
	}
	client, id := api.New(dial, hetzner.Token, cloud.URL()), strconv.FormatInt(server.ID, 10)
	shows := func(want cluster.Instance) {
		t.Helper()
		instances, err := client.Instances(ctx)
		require.NoError(t, err)
		require.Equal(t, want, instances[id])
	}
	require.NoError(t, client.Stop(ctx, id, time.Minute))
	shows(cluster.Instance{Size: "cx23", Off: true, Resizing: true})
	cloud.SetCapacity("cx43", "fsn1", hetzner.SoldOutUnannounced)
	require.ErrorContains(t, client.Start(ctx, id, "cx43"), "The server was started again as it was")
	shows(cluster.Instance{Size: "cx23"})

	cloud.LoseReply("POST /servers/{id}/actions/change_type", hetzner.ByReset)
	for _, serverType := range []string{"cx33", "cx23"} {
		require.NoError(t, client.Stop(ctx, id, time.Minute))
		require.NoError(t, client.Start(ctx, id, serverType))
		shows(cluster.Instance{Size: serverType})
	}
}
