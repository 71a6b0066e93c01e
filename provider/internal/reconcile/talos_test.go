package reconcile_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func (w *world) connector() *talos.Connector {
	w.t.Helper()
	credentials, err := w.secrets.TalosClient("", time.Now(), time.Hour)
	require.NoError(w.t, err)
	connector, err := talos.NewConnector(loopback, credentials)
	require.NoError(w.t, err)
	return connector
}

// talos connects to the i-th machine as the provider does.
func (w *world) talos(i int) *talos.Client {
	w.t.Helper()
	client, err := w.connector().Connect(w.Context(), cluster.Address{Host: w.Address(i)})
	require.NoError(w.t, err)
	w.t.Cleanup(client.Close)
	return client
}

func TestAFieldThatTheMachineDoesNotKnowIsNamedWithoutItsValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0, 0, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.12.11"}, {TalosVersion: "v1.13.9"}}})
	w.WaitForStage(sim.StageMaintenance)
	for i := range w.Machines() {
		err := w.talos(i).Apply(w.Context(), []byte("version: v1alpha1\nmachine: {vault: {password: hunter2}, keys: [hunter2]}"), talos.Auto)
		require.ErrorAs(t, err, new(*talos.RejectedError))
		require.ErrorContains(t, err, "machine.keys, machine.vault.password")
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCallsThatTalosCutsShortMisleadNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 2, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	cancelled := func(context.Context, sim.Call) error { return status.Error(codes.Canceled, "context canceled") }

	remove := w.AddHook(sim.Hook{Match: sim.Method("Read"), Before: cancelled})
	_, err := w.talos(0).Read(w.Context(), nil, render.Inspect)
	require.ErrorContains(t, err, "boot ID", "a lost boot ID would pass for a reboot")
	remove()

	w.AddHook(sim.Hook{Match: sim.Method("EtcdForfeitLeadership"), Before: cancelled})
	require.NoError(t, w.talos(0).LeaveEtcd(w.Context()), "a leader that cannot hand over still leaves")
	w.WaitFor("cp-2 to be the only member", func() bool {
		seen, err := w.talos(1).Member(w.Context())
		return err == nil && len(seen.Members) == 1 && seen.Voting()
	})
}

func TestControlPlanePodsAreHealthyOnlyOnceTheyServeTheCurrentConfig(t *testing.T) {
	t.Parallel()
	w := onTalos(t, "v1.14.0", 1, 0, 0)
	w.spec.WaitFor = cluster.LevelRegistered
	w.spec.ControlPlanePatches = patches("machine: {controlPlane: {scheduler: {disabled: true}}}")
	w.mustUp()

	observer := observe.New(w.Context(), observe.Options{Dial: loopback, Connector: w.connector()})
	defer observer.Close()
	address := w.spec.Nodes["cp-1"].Address
	condition := func(name string) health.Condition {
		snapshot := observer.Look(observe.Request{Targets: []cluster.Target{{Address: address, ControlPlane: true}}, Kubernetes: true, Endpoint: w.record.Pins.Endpoint})
		return health.Evaluate([]health.Subject{{Name: "cp-1", Address: address}}, snapshot, cluster.LevelRegistered).Nodes["cp-1"].Conditions[name]
	}
	await := func(name, reason string) {
		t.Helper()
		w.WaitFor(name+" to have the reason "+reason, func() bool { return condition(name).Reason == reason })
	}
	edit := func(old, edited string) {
		t.Helper()
		config := string(w.At(0).ActiveConfig())
		require.Contains(t, config, old)
		require.NoError(t, w.talos(0).Apply(w.Context(), []byte(strings.Replace(config, old, edited, 1)), talos.NoReboot))
	}
	require.Equal(t, health.Condition{Status: health.True, Reason: "Disabled"}, condition(health.SchedulerPodHealthy))

	t.Log("An argument that repeats a default changes the config, but not the version that the pod bears.")
	edit("    controllerManager:\n", "    controllerManager:\n        extraArgs: {profiling: \"false\"}\n")
	await(health.ControllerManagerPodHealthy, "PodReady")

	t.Log("The old pod is no proof of a new admission config.")
	w.At(0).Inject(sim.StaticPodsNotFetched)
	edit("enforce: baseline", "enforce: restricted")
	await(health.APIServerPodHealthy, "PodOutdated")
	w.At(0).Clear(sim.StaticPodsNotFetched)
	await(health.APIServerPodHealthy, "PodReady")

	t.Log("A Ready pod is no proof that the API server serves.")
	w.At(0).Inject(sim.APIServerUnready)
	w.WaitFor("the API server to count as down", func() bool {
		return strings.Contains(condition(health.APIServerPodHealthy).Message, "runs, but does not serve (its informer-sync check fails)")
	})
	w.At(0).Clear(sim.APIServerUnready)
	await(health.APIServerPodHealthy, "PodReady")
}
