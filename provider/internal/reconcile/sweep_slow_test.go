//go:build slow

package reconcile_test

import (
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

var (
	wholeSweep = flag.Bool("sweep", false, "kill each operation at every one of its calls, not at one")
	sweepSeed  = flag.Uint64("sweep.seed", 1, "choose the call at which each operation is killed")
	sweepFrom  = flag.Int("sweep.from", 1, "begin the whole sweep at this call")
	sweepTo    = flag.Int("sweep.to", 1000, "end the whole sweep at this call")
)

// operation is something that can be done to one cluster again and again.
type operation struct {
	name string
	// calls is how many changing calls it makes at least.
	calls int
	// start sets the cluster up, and returns what does the operation once.
	start func(*testing.T) func(*cut)
}

var operations = []operation{
	{"create", 5, sweepCreate},
	{"destroy", 4, sweepDestroy},
	{"scale up", 3, sweepScaleUp},
	{"scale down", 9, sweepScaleDown},
	{"replace a lost control plane", 3, sweepLostControlPlane},
	{"replace a live control plane", 9, sweepLiveControlPlane},
	{"change with a reboot", 15, sweepReboot},
	{"upgrade Talos", 16, sweepTalosUpgrade},
	{"upgrade Kubernetes", 7, sweepKubernetesUpgrade},
	{"rotate the Talos CA", 6, sweepTalosCA},
	{"rotate the Kubernetes CA", 9, sweepKubernetesCA},
	{"rotate the tokens", 11, sweepTokens},
	{"restore", 7, sweepRestore},
	{"reinstall", 14, sweepReinstall},
	{"defragment", 4, sweepDefragment},
}

// TestAKillAtAnyCallIsSurvived interrupts each operation before a changing call,
// or after it with the reply lost, throws its state away, and runs it again.
func TestAKillAtAnyCallIsSurvived(t *testing.T) {
	// The clusters mostly wait, so more run at once than t.Parallel would allow.
	var group errgroup.Group
	group.SetLimit(5)
	run := func(name string, test func(*testing.T)) {
		group.Go(func() error { t.Run(name, test); return nil })
	}
	for _, op := range operations {
		if !*wholeSweep {
			run(op.name, op.killOnce)
			continue
		}
		for _, side := range []string{"before", "after"} {
			run(op.name+"/"+side, func(t *testing.T) { op.sweep(t, side) })
		}
	}
	require.NoError(t, group.Wait())
}

func (op operation) killOnce(t *testing.T) {
	name := fnv.New64()
	name.Write([]byte(op.name))
	dice := rand.New(rand.NewPCG(*sweepSeed, name.Sum64()))
	c := &cut{call: 1 + dice.IntN(op.calls), after: dice.IntN(2) == 0}
	op.start(t)(c)
	require.NotEmpty(t, c.hit, "it made fewer than %d calls", c.call)
}

// sweep moves the cut on until the operation ends before it.
func (op operation) sweep(t *testing.T, side string) {
	do := op.start(t)
	for call := *sweepFrom; call <= *sweepTo; call++ {
		c, began := &cut{call: call, after: side == "after"}, time.Now()
		if do(c); c.hit == "" {
			require.Greater(t, call, op.calls, "it made too few calls")
			fmt.Printf("%s: swept %s each of %d calls\n", op.name, side, call-1)
			return
		}
		fmt.Printf("%s: survived a kill %s call %d, %s (%.0fs)\n", op.name, side, call, c.hit, time.Since(began).Seconds())
	}
}

// cut is the point at which a run is killed.
type cut struct {
	call  int
	after bool
	// hit describes the call, unless the run ended before it.
	hit string
}

// kill runs something until the cut.
func (c *cut) kill(w *world, run func(context.Context) error) {
	w.t.Helper()
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	hit := make(chan sim.Call, 1)
	hook := sim.Hook{Match: sim.Changing, Skip: c.call - 1, Times: 1}
	if c.after {
		hook.LoseReply, hook.After = true, func(_ context.Context, call sim.Call) { hit <- call; kill() }
	} else {
		hook.Before = func(_ context.Context, call sim.Call) error { hit <- call; kill(); return context.Canceled }
	}
	defer w.AddHook(hook)()
	err := run(ctx)
	select {
	case call := <-hit:
		c.hit = fmt.Sprintf("%s%s on %s", call.Method, call.Resource, call.Address)
		w.t.Logf("killed at call %d, %s", c.call, c.hit)
	default:
		require.NoError(w.t, err)
	}
}

func (c *cut) killUp(w *world) {
	w.t.Helper()
	c.kill(w, func(ctx context.Context) error {
		_, _, err := w.attempt(ctx)
		return err
	})
}

// up kills an update and finishes it.
func (c *cut) up(w *world) {
	w.t.Helper()
	c.killUp(w)
	w.converge()
}

// converge requires an update to leave the declared nodes, no others, and no cordon.
func (w *world) converge() {
	w.t.Helper()
	w.mustUp()
	all := slices.Sorted(maps.Keys(w.spec.Nodes))
	w.requireCluster(w.spec.Names(cluster.ControlPlane), all)
	for _, name := range all {
		require.False(w.t, w.node(name).Spec.Unschedulable, name)
	}
}

// fresh gives each round a world of its own, which ends with it.
func fresh(t *testing.T, round func(*testing.T, *cut)) func(*cut) {
	return func(c *cut) {
		if !t.Run(fmt.Sprint(c.call), func(t *testing.T) { round(t, c) }) {
			t.FailNow()
		}
	}
}

func sweepCreate(t *testing.T) func(*cut) {
	return fresh(t, func(t *testing.T, c *cut) {
		w := newWorld(t, 3, 1, sim.Options{})
		c.killUp(w)
		requireKept := func() {}
		if len(w.Calls(sim.Method("Bootstrap"), func(call sim.Call) bool { return call.Err == nil })) > 0 {
			requireKept = w.Sentinel()
		}
		w.converge()
		requireKept()
	})
}

func sweepDestroy(t *testing.T) func(*cut) {
	return fresh(t, func(t *testing.T, c *cut) {
		w := newWorld(t, 3, 1, sim.Options{NoKubernetes: true})
		w.mustUp()
		c.kill(w, func(ctx context.Context) error {
			_, err := reconcile.Destroy(ctx, w.env(), w.job(), "")
			return err
		})
		require.NoError(t, w.destroy())
		w.WaitForStage(sim.StageMaintenance)
		w.RequireNoViolations()
	})
}

// kept runs a round on a cluster that must keep a ConfigMap throughout.
func kept(w *world, round func(*cut)) func(*cut) {
	requireKept := w.Sentinel()
	return func(c *cut) {
		round(c)
		requireKept()
	}
}

func sweepScaleUp(t *testing.T) func(*cut) {
	w := running(t, 1, 0, 3)
	return kept(w, func(c *cut) {
		w.drop("cp-2", "cp-3", "w-1")
		w.converge()
		w.declare("cp-2", 1)
		w.declare("cp-3", 2)
		w.declare("w-1", 3)
		c.up(w)
	})
}

func sweepScaleDown(t *testing.T) func(*cut) {
	w := running(t, 2, 1, 0)
	return kept(w, func(c *cut) {
		w.declare("cp-2", 1)
		w.declare("w-1", 2)
		w.converge()
		w.drop("cp-2", "w-1")
		c.up(w)
		w.WaitForStage(sim.StageMaintenance, w.At(1), w.At(2))
	})
}

func sweepLostControlPlane(t *testing.T) func(*cut) {
	w := running(t, 3, 0, 0)
	return kept(w, func(c *cut) {
		w.swap("cp-3")
		w.refresh()
		c.up(w)
	})
}

// The only control plane is also the endpoint, so that has to move too.
func sweepLiveControlPlane(t *testing.T) func(*cut) {
	w, old := running(t, 1, 0, 1), 0
	return kept(w, func(c *cut) {
		w.drop(fmt.Sprint("cp-", old+1))
		w.declare(fmt.Sprint("cp-", 2-old), 1-old)
		c.up(w)
		w.WaitForStage(sim.StageMaintenance, w.At(old))
		old = 1 - old
	})
}

func sweepReboot(t *testing.T) func(*cut) {
	w := running(t, 3, 0, 0)
	return kept(w, func(c *cut) {
		setting := fmt.Sprint("ROUND: call-", c.call)
		w.spec.Patches = patches("machine: {env: {" + setting + "}}")
		c.up(w)
		for name := range w.spec.Nodes {
			require.Contains(t, string(w.machine(name).ActiveConfig()), setting)
		}
	})
}

func sweepTalosUpgrade(t *testing.T) func(*cut) {
	w := running(t, 1, 1, 0)
	return kept(w, func(c *cut) {
		w.spec.TalosVersion.Patch++
		c.up(w)
		w.requireTalos(w.spec.TalosVersion.String(), "cp-1 w-1")
	})
}

func sweepKubernetesUpgrade(t *testing.T) func(*cut) {
	w := running(t, 1, 1, 0)
	return kept(w, func(c *cut) {
		w.spec.KubernetesVersion.Patch++
		c.up(w)
		for name := range w.spec.Nodes {
			require.Equal(t, w.spec.KubernetesVersion.String(), w.node(name).Status.NodeInfo.KubeletVersion)
		}
		proxy, err := w.Kubernetes().AppsV1().DaemonSets("kube-system").Get(w.Context(), "kube-proxy", metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, "registry.k8s.io/kube-proxy:"+w.spec.KubernetesVersion.String(), proxy.Spec.Template.Spec.Containers[0].Image)
	})
}

func sweepRestore(t *testing.T) func(*cut) {
	w, v := running(t, 2, 1, 0), newVault(t)
	w.spec.Backup = &v.Backup
	return kept(w, func(c *cut) {
		w.spec.Restore = v.restore(fmt.Sprint("call-", c.call), w.snapshot(v))
		w.swap("cp-1")
		c.up(w)
	})
}

// The control plane is the default endpoint. Each node is wiped once in each round.
func sweepReinstall(t *testing.T) func(*cut) {
	w, rounds := running(t, 2, 1, 0), 0
	return kept(w, func(c *cut) {
		rounds++
		w.reinstall(fmt.Sprint(rounds), "cp-1", "w-1")
		c.up(w)
		require.Len(t, w.machine("cp-1").Wipes(), rounds)
		require.Len(t, w.machine("w-1").Wipes(), rounds)
		require.Empty(t, w.machine("cp-2").Wipes())
	})
}
