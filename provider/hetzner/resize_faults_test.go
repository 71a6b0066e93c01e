//go:build faults

package hetzner_test

import (
	"context"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

func TestAResizeThatIsKilledWithTheServerOffIsFinished(t *testing.T) {
	t.Parallel()
	cloud := hetznertest.Start(t, hetzner.Options{})
	e := newEngine(t, cloud)
	e.whole, e.parent = true, "talos-native:hetzner:Cluster"
	require.NoError(t, e.up(typedPool("cx23", "replace")))
	ids, name := serverIDs(t, cloud), e.names("Server")[0]
	addresses := cloud.Server(name).PublicNet.IPv4

	stop := cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		if e.killed.CompareAndSwap(false, request.Route == "POST /servers/{id}/actions/change_type"); !e.killed.Load() || request.Controller != "" {
			return hetzner.Verdict{}
		}
		e.cancel()
		return refused
	})
	require.Error(t, e.up(typedPool("cx33", "resize")))
	stop()
	require.Equal(t, hcloud.ServerStatusOff, cloud.Server(name).Status)

	require.NoError(t, e.up(typedPool("cx33", "resize")))
	server := cloud.Server(name)
	require.Equal(t, ids, serverIDs(t, cloud))
	require.Equal(t, []any{"cx33", 40, hcloud.ServerStatusRunning, addresses}, []any{server.ServerType.Name, server.PrimaryDiskSize, server.Status, server.PublicNet.IPv4})
	require.NotContains(t, server.Labels, "talos-native/resizing")
	cloud.Sim.RequireNoViolations()

	t.Log("A server that somebody else has powered off stays off, and is named.")
	off, _, err := cloud.Owner.Server.Poweroff(t.Context(), server)
	require.NoError(t, err)
	cloud.Await(off)
	err = e.up(typedPool("cx33", "resize"), `timeouts: {reach: 2s, health: 3s}`)
	require.ErrorContains(t, err, name+": its server is powered off")
	require.ErrorContains(t, err, "put its number in its pool's exclude")
	require.NotContains(t, err.Error(), "paused")
	require.Equal(t, hcloud.ServerStatusOff, cloud.Server(name).Status)
}
