package hetzner_test

import (
	"context"
	"fmt"
	"slices"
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
	e.withIntent, e.parent = true, "talos-native:hetzner:Cluster"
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

func TestASilentServerThatMayHaveJoinedIsNoStray(t *testing.T) {
	t.Parallel()
	for name, drop := range map[string]func(e *engine, snapshot string) error{
		"Intent is passed over": func(e *engine, snapshot string) error {
			e.passedOver = []string{"Intent", "Server"}
			return e.up(snapshot, countedPool(1))
		},
		"an adoption was killed before it came to the servers": func(e *engine, snapshot string) error {
			const adopt = `adopt: if-unchanged`
			e.state = nil
			if err := e.up(snapshot, adopt, countedPool(2)); err != nil {
				return err
			}
			unsaved := slices.Concat(e.all("Server"), e.all("Intent"))
			e.state = slices.DeleteFunc(e.state, func(entry *saved) bool { return slices.Contains(unsaved, entry) })
			return e.up(snapshot, adopt, countedPool(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
			e.withIntent, e.parent = true, "talos-native:hetzner:Cluster"
			require.NoError(t, e.up(snapshot, countedPool(2)))
			ids := serverIDs(t, cloud)
			require.NoError(t, drop(e, snapshot))
			require.Equal(t, ids, serverIDs(t, cloud))
		})
	}
}
