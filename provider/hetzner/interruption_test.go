package hetzner_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

const everyKind = `workerPools: {egress: {count: 1, serverType: cx23, floatingIp: true}}`

func changes(request hetzner.Request) bool { return request.Method != http.MethodGet }

func changingRequests(cloud *hetznertest.Cloud) int {
	return len(slices.DeleteFunc(cloud.Requests(), func(request hetzner.Request) bool { return !changes(request) }))
}

// An interruption strikes at one changing call of a create.
type interruption struct {
	name    string
	verdict hetzner.Verdict
	// kills ends the run, with nothing saved of the calls under way.
	kills bool
	// resumes runs the create again before the destroy.
	resumes bool
}

var (
	refused = hetzner.Verdict{Fail: hetzner.Unauthorized}
	lost    = hetzner.Verdict{LoseReply: hetzner.ByReset}
)

func TestACreateThatIsKilledAtAnyCallResumesWithNoDuplicate(t *testing.T) {
	t.Parallel()
	interruptEachCall(t,
		interruption{name: "killed before", verdict: refused, kills: true, resumes: true},
		interruption{name: "killed after", verdict: lost, kills: true, resumes: true})
}

func interruptEachCall(t *testing.T, interruptions ...interruption) {
	cloud := startCloud(t)
	require.NoError(t, newEngine(t, cloud).up(everyKind))
	whole := inventory(cloud)
	calls := changingRequests(cloud)
	require.Greater(t, calls, 15)
	t.Logf("a create makes %d changing calls", calls)

	// The cases mostly sleep, so more run at once than t.Parallel would allow.
	var group errgroup.Group
	group.SetLimit(12)
	for _, how := range interruptions {
		for call := 1; call <= calls; call++ {
			group.Go(func() error {
				t.Run(fmt.Sprintf("%s call %d", how.name, call), func(t *testing.T) { how.strike(t, call, whole) })
				return nil
			})
		}
	}
	require.NoError(t, group.Wait())
}

func (how interruption) strike(t *testing.T, call int, whole map[string][]string) {
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	var seen atomic.Int64
	stop := cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		switch {
		case e.killed.Load():
			return refused
		case !changes(request) || seen.Add(1) != int64(call):
			return hetzner.Verdict{}
		}
		t.Log("struck at", request.Route)
		e.killed.Store(how.kills)
		return how.verdict
	})
	err := e.up(everyKind)
	stop()
	require.GreaterOrEqual(t, seen.Load(), int64(call))
	require.Equal(t, how.kills, err != nil, "the run ended with: %v", err)

	if how.resumes {
		require.NoError(t, e.up(everyKind))
	}
	if how.resumes || !how.kills {
		require.Equal(t, whole, inventory(cloud))
		requireAllInState(t, cloud, e)
	}
	require.NoError(t, e.destroy())
	held := cloud.Held()
	if how.kills && !how.resumes && call == 1 {
		// Nothing had been saved, so no delete ran. A key costs nothing.
		delete(held, "sshKeys")
	}
	require.Empty(t, held)
}

// inventory is what the project holds. Primary IPs are named by their IDs, so
// only their number counts.
func inventory(cloud *hetznertest.Cloud) map[string][]string {
	held := cloud.Held()
	clear(held["primaryIps"])
	return held
}

func requireAllInState(t *testing.T, cloud *hetznertest.Cloud, e *engine) {
	t.Helper()
	for kind, child := range map[string]string{
		"servers": "Server", "networks": "Network", "firewalls": "Firewall", "placementGroups": "PlacementGroup", "loadBalancers": "LoadBalancer", "floatingIps": "FloatingIp",
	} {
		require.ElementsMatch(t, cloud.Holdings()[kind], e.names(child), kind)
	}
}
