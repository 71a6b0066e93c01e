//go:build slow

package hetzner_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

var (
	wholeSweep = flag.Bool("sweep", false, "kill the create at every one of its calls, not at one")
	sweepSeed  = flag.Uint64("sweep.seed", 1, "choose the call at which the create is killed")
)

const (
	withAutoscaler = `workerPools: {burst: {autoscale: {min: 1, max: 2}, serverType: cx23}}`
	// leastCalls is how many changing calls that create makes at least.
	leastCalls = 25
)

// TestAKillAtAnyCallOfAWholeCreateIsSurvived counts the calls to Hetzner, Talos
// and Kubernetes alike, from the first key to the autoscaler's first server.
func TestAKillAtAnyCallOfAWholeCreateIsSurvived(t *testing.T) {
	if !*wholeSweep {
		dice := rand.New(rand.NewPCG(*sweepSeed, 0))
		require.NotEmpty(t, killAWholeCreate(t, 1+dice.Int64N(leastCalls), dice.IntN(2) == 0))
		return
	}
	var group errgroup.Group
	group.SetLimit(4)
	var ended atomic.Bool
	for call := int64(1); !ended.Load() && !t.Failed(); call++ {
		for _, side := range []string{"before", "after"} {
			group.Go(func() error {
				t.Run(fmt.Sprint(side, " call ", call), func(t *testing.T) {
					if hit := killAWholeCreate(t, call, side == "after"); hit != "" {
						fmt.Printf("Hetzner create: survived a kill %s call %d, %s\n", side, call, hit)
						return
					}
					ended.Store(true)
					require.Greater(t, call, int64(leastCalls), "it made too few calls")
				})
				return nil
			})
		}
	}
	require.NoError(t, group.Wait())
}

// killAWholeCreate describes the call that it hit, unless the create ended before it.
func killAWholeCreate(t *testing.T, call int64, after bool) (hit string) {
	cloud := hetznertest.Start(t, hetzner.Options{})
	machines, e := cloud.Sim, newEngine(t, cloud)
	e.whole = true
	if hit = upUntil(t, e, cloud, call, after); hit == "" {
		return ""
	}

	requireKept := func() {}
	if len(machines.Calls(sim.Method("Bootstrap"), func(c sim.Call) bool { return c.Err == nil })) > 0 {
		requireKept = machines.Sentinel()
	}
	require.NoError(t, e.up(withAutoscaler))

	servers := cloud.Held()["servers"]
	require.Len(t, servers, 2)
	require.ElementsMatch(t, servers, machines.Status().KubernetesNodes)
	require.Equal(t, e.names("Server"), machines.Status().EtcdMembers)
	requireKept()
	machines.RequireNoViolations()
	return hit
}

// upUntil kills the run before a changing call, or after it with the reply lost.
func upUntil(t *testing.T, e *engine, cloud *hetznertest.Cloud, call int64, after bool) string {
	var seen atomic.Int64
	hit := make(chan string, 1)
	kill := func(what string) {
		e.killed.Store(true)
		hit <- what
		e.cancel()
	}
	defer cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		switch {
		case request.Controller != "":
		case e.killed.Load():
			return refused
		case !changes(request) || seen.Add(1) != call:
		case after:
			return hetzner.Verdict{AfterWork: func() { kill(request.Route) }, LoseReply: hetzner.ByReset}
		default:
			kill(request.Route)
			return refused
		}
		return hetzner.Verdict{}
	})()
	hook := sim.Hook{Match: func(c sim.Call) bool { return c.Changing && seen.Add(1) == call }}
	if after {
		hook.LoseReply, hook.After = true, func(_ context.Context, c sim.Call) { kill(c.Method + c.Resource) }
	} else {
		hook.Before = func(_ context.Context, c sim.Call) error { kill(c.Method + c.Resource); return context.Canceled }
	}
	defer cloud.Sim.AddHook(hook)()

	err := e.up(withAutoscaler)
	if len(hit) == 0 {
		require.NoError(t, err)
		return ""
	}
	require.Error(t, err)
	return <-hit
}
