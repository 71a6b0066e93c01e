//go:build bench

package e2e

// These measure and print. They fail only if the work fails, never for its speed.

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// The talosctl that can be had knows Talos up to 1.12, and Kubernetes up to 1.35.
const benchTalos, benchKubernetes = "v1.12.6", "v1.35.2"

func compare(work string, took time.Duration, against string, reference time.Duration, target float64) {
	ratio := took.Seconds() / reference.Seconds()
	fmt.Printf("%-44s %6.1fs / %6.1fs %-26s = %5.2f  (at most %.2f: %s)\n", work, took.Seconds(), reference.Seconds(), against, ratio, target, met(ratio <= target))
}

func met(ok bool) string {
	if ok {
		return "met"
	}
	return "MISSED"
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// median times some work three times.
func median(work func()) time.Duration {
	return slices.Sorted(slices.Values([]time.Duration{timed(work), timed(work), timed(work)}))[1]
}

func fleet(t *testing.T, count int, delays sim.Delays) *simtest.Sim {
	return fleetOn(t, benchTalos, count, delays)
}

func fleetOn(t *testing.T, talos string, count int, delays sim.Delays) *simtest.Sim {
	machines := simtest.MachinesOn(talos, count)
	return simtest.Start(t, sim.Options{Machines: machines, Delays: delays})
}

// declareFleet makes the first three machines control planes, and the rest workers.
func declareFleet(s *stack, talos string, properties ...string) {
	nodes := "nodes:"
	for i := range s.machines.Machines() {
		role := "worker"
		if i < 3 {
			role = "controlplane"
		}
		nodes += fmt.Sprintf("\n  node-%03d: {role: %s, address: @%d}", i, role, i)
	}
	s.patience = 15 * time.Minute
	s.declare(clusterOf(append(properties, nodes, "talosVersion: "+talos, "kubernetesVersion: "+benchKubernetes)...))
}

func addresses(machines []*sim.Machine) []string {
	var list []string
	for _, machine := range machines {
		list = append(list, machine.Address())
	}
	return list
}

func talosctlHealth(t *testing.T, s *stack) {
	all := addresses(s.machines.Machines())
	s.talosctl(t, "--talosconfig", "talosconfig", "-e", all[0], "-n", all[0], "health", "--server=false",
		"--control-plane-nodes", strings.Join(all[:3], ","), "--worker-nodes", strings.Join(all[3:], ",")).succeeds()
}

func TestSpeedOfACreate(t *testing.T) {
	delays := sim.Fast()
	delays.Install, delays.Boot = 18*time.Second, 12*time.Second
	var start, ours, scripted time.Duration

	t.Run("etcd and kube-apiserver", func(t *testing.T) {
		machines := fleet(t, 1, sim.Fast())
		alone := machines.NewCluster(machines.Address(0))
		alone.Configure(machines.At(0), alone.ControlPlane("cp"))
		alone.Bootstrap(machines.At(0))
		start = timed(func() { machines.Kubernetes() })
	})
	t.Run("pulumi", func(t *testing.T) {
		s := newStack(t, fleet(t, 53, delays))
		declareFleet(s, benchTalos)
		ours = timed(func() { s.up().succeeds() })
	})
	t.Run("talosctl", func(t *testing.T) {
		s := newStack(t, fleet(t, 53, delays))
		scripted = timed(func() { createWithTalosctl(t, s) })
	})
	compare("Create 3+50 nodes", ours, "critical path", delays.Install+delays.Shutdown+delays.Boot+start, 1.15)
	compare("Create 3+50 nodes", ours, "talosctl script", scripted, 0.8)
}

func createWithTalosctl(t *testing.T, s *stack) {
	all := addresses(s.machines.Machines())
	s.talosctl(t, "gen", "config", "bench", "https://"+all[0]+":6443", "--kubernetes-version", benchKubernetes).succeeds()
	applied := make([]result, len(all))
	var applying sync.WaitGroup
	for i, address := range all {
		file := "worker.yaml"
		if i < 3 {
			file = "controlplane.yaml"
		}
		applying.Go(func() { applied[i] = s.talosctl(t, "apply-config", "--insecure", "-n", address, "-f", file) })
	}
	applying.Wait()
	for _, ran := range applied {
		ran.succeeds()
	}
	for deadline := time.Now().Add(simtest.Patience); ; time.Sleep(time.Second) {
		if ran := s.talosctl(t, "--talosconfig", "talosconfig", "-e", all[0], "-n", all[0], "bootstrap"); ran.err == nil || time.Now().After(deadline) {
			ran.succeeds()
			break
		}
	}
	talosctlHealth(t, s)
}

func TestSpeedOfAnUpgrade(t *testing.T) {
	delays := sim.Fast()
	delays.Install, delays.Boot = 18*time.Second, 12*time.Second
	s := newStack(t, fleet(t, 23, delays))
	declareFleet(s, benchTalos)
	s.up().succeeds()

	declareFleet(s, "v1.12.7", "rollout: {maxUnavailableWorkers: 5}")
	took := timed(func() { s.up().succeeds() })
	s.machines.RequireNoViolations()
	const waves = 3 + 20/5
	compare("Upgrade 3+20 nodes, 5 workers at a time", took, "critical path", waves*(delays.ImagePull+delays.Shutdown+delays.Install+delays.Boot+delays.Kubelet), 1.15)
}

// This needs Talos 1.13: the upgrade call of 1.12 pulls the installer again, into another store.
func TestSpeedOfAnUpgradeWithSlowPulls(t *testing.T) {
	delays := sim.Fast()
	delays.Install, delays.Boot, delays.ImagePull = 18*time.Second, 12*time.Second, 12*time.Second
	s := newStack(t, fleetOn(t, "v1.13.9", 23, delays))
	declareFleet(s, "v1.13.9")
	s.up().succeeds()

	declareFleet(s, "v1.13.10", "rollout: {maxUnavailableWorkers: 5}")
	took := timed(func() { s.up().succeeds() })
	s.machines.RequireNoViolations()
	for _, machine := range s.machines.Machines() {
		require.Equal(t, "v1.13.10", machine.Status().TalosVersion)
	}
	const waves = 3 + 20/5
	compare("Upgrade 3+20 nodes, with pulls of 12 s", took, "critical path, one pull", delays.ImagePull+waves*(delays.Install+delays.Shutdown+delays.Boot+delays.Kubelet), 1.15)
}

func TestSpeedOfAHealthVerdict(t *testing.T) {
	s := newStack(t, fleet(t, 100, sim.Fast()))
	declareFleet(s, benchTalos)
	s.up().succeeds()
	text := s.state().of("Cluster").text("talosconfig")
	s.write("talosconfig", text)

	check := reconcile.HealthCheck{Level: cluster.LevelReady, Nodes: map[string]cluster.Node{}}
	for i, address := range addresses(s.machines.Machines()) {
		node := cluster.Node{Role: cluster.Worker, Address: cluster.Address{Host: address}}
		if i < 3 {
			node.Role = cluster.ControlPlane
		}
		check.Nodes[fmt.Sprintf("node-%03d", i)] = node
	}
	var err error
	check.Talosconfig, err = pki.ParseTalosconfig(text)
	require.NoError(t, err)
	dialer, err := dial.New("")
	require.NoError(t, err)
	var report health.Report
	look := func() { report = reconcile.LookAtHealth(t.Context(), reconcile.Env{Dial: dialer}, check) }

	theirs, ours := median(func() { talosctlHealth(t, s) }), median(look)
	require.Equal(t, health.True, report.Status, report.Summary)
	compare("One health verdict on 100 nodes", ours, "talosctl health", theirs, 0.5)

	for i := 90; i < 100; i++ {
		s.machines.At(i).Hang()
	}
	ours = timed(look)
	for i := 90; i < 100; i++ {
		require.Contains(t, report.Explain(), fmt.Sprintf("node-%03d: Talos does not answer", i))
	}
	compare("The same with 10 hung, all named", ours, "probe deadline", observe.ProbeDeadline, 1.2)
}

func TestSpeedAtFiveHundredNodes(t *testing.T) {
	work := []struct {
		name   string
		target float64
	}{{"Preview", 11}, {"Refresh", 11}, {"A label on one node", 2}, {"A label on every node", 11}}
	took, memory, stateSize := map[int][]time.Duration{}, 0, map[int]int{}
	for _, count := range []int{50, 500} {
		t.Run(strconv.Itoa(count), func(t *testing.T) {
			s := newStack(t, fleet(t, count, sim.Fast()))
			declareFleet(s, benchTalos)
			s.up().succeeds()
			stateSize[count] = len(compact(t, s.plainState()))

			project, err := os.ReadFile(s.path("Pulumi.yaml"))
			require.NoError(t, err)
			memory = s.peakMemory(func() {
				took[count] = append(took[count], timed(func() { s.preview("--expect-no-changes").succeeds() }), timed(func() { s.refresh().succeeds() }))
				s.useProject(strings.Replace(string(project), "node-010: {", "node-010: {labels: {tier: gold}, ", 1))
				took[count] = append(took[count], timed(func() { s.up().succeeds() }))
				declareFleet(s, benchTalos, "patches: [{machine: {nodeLabels: {tier: gold}}}]")
				took[count] = append(took[count], timed(func() { s.up().succeeds() }))
			})
			require.Contains(t, string(s.machines.At(count-1).ActiveConfig()), "tier: gold")
		})
	}
	require.False(t, t.Failed())
	for i, each := range work {
		compare(each.name+" at 500 nodes", took[500][i], "the same at 50", took[50][i], each.target)
	}
	perNode := (stateSize[500] - stateSize[50]) / 450
	fmt.Printf("%-44s %6d MB  (under 300: %s)\n", "The provider's peak memory in those", memory>>20, met(memory < 300<<20))
	fmt.Printf("%-44s %6d bytes  (at most 2048: %s)\n", "State for each node", perNode, met(perNode <= 2048))
}

// compact drops the indentation of exported state.
func compact(t *testing.T, exported string) []byte {
	data, err := json.Marshal(json.RawMessage(exported))
	require.NoError(t, err)
	return data
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMemory is the most resident memory, in bytes, that a provider had during the work.
func (s *stack) peakMemory(work func()) (peak int) {
	ctx, stop := context.WithCancel(s.t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			pids, _ := os.ReadFile(s.path("provider.pids"))
			for pid := range strings.FieldsSeq(string(pids)) {
				status, _ := os.ReadFile("/proc/" + pid + "/status")
				if match := highWaterMark.FindSubmatch(status); match != nil {
					kilobytes, _ := strconv.Atoi(string(match[1]))
					peak = max(peak, kilobytes<<10)
				}
			}
		}
	})
	work()
	return
}
