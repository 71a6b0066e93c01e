package hetzner_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

func countedPool(count int) string {
	return fmt.Sprintf(`workerPools: {a: {count: %d, serverType: cx23}}`, count)
}

func TestDeletionProtectionSetsHetznersOwnAndLiftsNoOther(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	const on = `deletionProtection: true`
	protected := func() (names []string) {
		for _, name := range e.names("Server") {
			if cloud.Server(name).Protection == (hcloud.ServerProtection{Delete: true, Rebuild: true}) {
				names = append(names, name)
			}
		}
		return names
	}
	inConsole := func(name string, on bool) {
		action, _, err := cloud.Owner.Server.ChangeProtection(t.Context(), cloud.Server(name), hcloud.ServerChangeProtectionOpts{Delete: &on, Rebuild: &on})
		require.NoError(t, err)
		cloud.Await(action)
	}
	require.NoError(t, e.up(snapshot, countedPool(1)))
	own := e.names("Server")[0]
	inConsole(own, true)
	require.NoError(t, e.up(snapshot, on, countedPool(2)))
	require.Len(t, protected(), 3)

	inConsole(e.names("Server")[2], false)
	e.refresh()
	require.NoError(t, e.up(snapshot, on, countedPool(1)))
	require.Len(t, protected(), 2)
	requireAllInState(t, cloud, e)

	require.NoError(t, e.up(snapshot, countedPool(1)))
	require.Equal(t, []string{own}, protected())
	require.ErrorContains(t, e.destroy(), "Turn off its protection in the Hetzner Console")
}

func TestTheNextUpRemovesAServerWhoseCreateWasKilledAndReverted(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	e.withIntent = true
	require.NoError(t, e.up(snapshot, countedPool(1)))
	ids := serverIDs(t, cloud)
	stop := cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		e.killed.CompareAndSwap(false, request.Route == "POST /servers")
		return hetzner.Verdict{}
	})
	require.ErrorContains(t, e.up(snapshot, countedPool(2)), "killed")
	stop()
	require.Len(t, cloud.Held()["servers"], 3)
	require.Len(t, e.names("Server"), 2)

	t.Log("A silent server that this state has never declared may be a node of a newer one.")
	first := cloud.Server(e.names("Server")[0])
	unknown := cloud.AddServer(hcloud.ServerCreateOpts{Name: e.names("Network")[0] + "-b-1-abcdef", Labels: first.Labels})
	require.NoError(t, e.up(snapshot, countedPool(1)))
	ids["b-1"] = unknown.ID
	require.Equal(t, ids, serverIDs(t, cloud))
}
