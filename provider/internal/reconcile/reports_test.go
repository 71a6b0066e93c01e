package reconcile_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

// servesAPI reports whether a machine's own API server has its port open.
func (w *world) servesAPI(m *sim.Machine) bool {
	conn, err := loopback(w.Context(), "tcp", net.JoinHostPort(m.Address(), "6443"))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestASlowEtcdIsUnknownAndNoReasonToRestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.mustUp()

	w.At(0).Inject(sim.EtcdSlow)
	report := w.refresh().Health
	require.Equal(t, health.Unknown, report.Conditions[health.EtcdHasQuorum].Status, report.Summary)
	require.Equal(t, health.Unknown, report.Nodes["cp-1"].Conditions[health.EtcdMemberHealthy].Status)
	require.Equal(t, health.Unknown, report.Status)
	require.NotContains(t, w.said.String(), "no quorum")
	w.At(0).Clear(sim.EtcdSlow)

	t.Log("A listing that is cut short and a call that times out do not add up to lost data.")
	w.AddHook(sim.Hook{Match: sim.Method("List"), Times: 2, Before: func(context.Context, sim.Call) error { return status.Error(codes.Canceled, "context canceled") }})
	w.AddHook(sim.Hook{Match: sim.Method("EtcdStatus"), Times: 2, Before: func(context.Context, sim.Call) error {
		return status.Error(codes.Unknown, "etcdserver: request timed out")
	}})
	w.mustUp()
	require.NotRegexp(t, "restore|gone|no quorum", w.said.String())
}

func TestNoSocketErrorIsShownWhileAMachineReboots(t *testing.T) {
	t.Parallel()
	delays := sim.Fast()
	delays.Linger, delays.Boot = 600*time.Millisecond, 600*time.Millisecond
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true, Delays: delays})
	require.NoError(t, w.up())
	require.NotRegexp(t, `\.sock|dial |connection refused|connection reset|rpc error|transport|EOF|restore|no quorum`, w.said.String())
}

func TestACrashingKubeletIsNamedWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 1, sim.Options{NoKubernetes: true})
	w.spec.WaitFor = cluster.LevelAPI
	w.spec.ControlPlanePatches = patches("machine: {kubelet: {extraArgs: {network-plugin: cni}}}")
	w.spec.WorkerPatches = []cluster.Patch{{Path: "workerPatches[0]", Text: "machine: {kubelet: {extraArgs: {max-pods: hunter2}}}", Secret: true}}
	message := w.upFails("cp-1: its kubelet service has crashed", "unknown flag: --network-plugin")
	require.NotRegexp(t, "Waited|kube-apiserver logs|logs -k", message, "no wait cures it, and there is no API server to ask")

	t.Log("A refresh is not given the patches of an update that failed.")
	w.saved = new(w.spec)
	w.saved.WorkerPatches = nil
	var kubelet health.Condition
	w.WaitFor("the worker's kubelet to crash", func() bool {
		kubelet = w.refresh().Health.Nodes["w-1"].Conditions[health.KubeletHealthy]
		return kubelet.Reason == "ServiceCrashed"
	})
	require.Contains(t, kubelet.Message, "invalid argument")
	require.NotContains(t, kubelet.Message, "hunter2")
}

func TestAFailedUpdateIsNotBlamedOnSomeoneElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	label := func(value string) { w.spec.Patches = patches("machine: {nodeLabels: {step: " + value + "}}") }

	label("killed")
	w.killAfter(sim.Method("ApplyConfiguration"))
	w.refresh()
	w.spec.Patches = nil
	require.Contains(t, w.preview().Text, "restore the config of cp-1 (changed since the last update that finished)")

	label("failed")
	w.spec.WaitFor = cluster.LevelAPI
	restore := impatient(&w.spec.Timeouts.Health, time.Millisecond)
	w.upFails("the cluster is not healthy")
	restore()
	w.spec.Patches, w.spec.WaitFor = nil, cluster.LevelEtcd
	require.Contains(t, w.preview().Text, "restore the config of cp-1, which was changed since the last update that finished")
	w.mustUp()
}

func TestABootThatStopsIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.spec.Patches = patches("machine: {files: [{path: /etc/missing, op: overwrite, content: hello}]}")
	err := w.up()
	require.ErrorContains(t, err, `cp-1: its boot has stopped, since writeUserFiles failed (file must exist: "/etc/missing")`)
	require.NotContains(t, err.Error(), "Waited")
}

func TestAVolumeThatDoesNotOpenIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.mustUp()
	config := string(w.At(0).ActiveConfig()) + "---\n" + encrypting("EPHEMERAL") + "\n"
	require.NoError(t, w.talos(0).Apply(w.Context(), []byte(config), talos.Staged))
	w.At(0).Reboot()

	credentials, err := w.secrets.TalosClient("", time.Now(), time.Hour)
	require.NoError(t, err)
	check := reconcile.HealthCheck{Talosconfig: pki.Talosconfig{Client: credentials}, Nodes: w.spec.Nodes, Level: cluster.LevelEtcd, Timeout: time.Minute}
	_, err = reconcile.AwaitHealth(w.Context(), w.env(), check)
	require.ErrorContains(t, err, "cannot be reached by waiting:\n  cp-1: its volume EPHEMERAL has failed (")
	require.ErrorContains(t, err, "block dev type mismatch")
}

func encrypting(volume string) string {
	return "{apiVersion: v1alpha1, kind: VolumeConfig, name: " + volume + ", encryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}}"
}
