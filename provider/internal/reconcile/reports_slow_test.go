//go:build slow

package reconcile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestHealthDoesNotRestOnTalossPodStatus(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{})
	apiServer := func(report health.Report) health.Condition {
		return report.Nodes["cp-1"].Conditions[health.APIServerPodHealthy]
	}
	w.mustUp()
	w.WaitFor("Talos to call its pods ready", func() bool { return w.At(0).Status().Ready })

	t.Log("Talos goes on calling the API server Ready, since its poll needs that very server.")
	w.At(0).Inject(sim.APIServerDown)
	w.WaitFor("the container to exit", func() bool {
		report := w.refresh().Health
		require.Equal(t, health.False, apiServer(report).Status)
		require.Equal(t, health.Unknown, report.Nodes["cp-1"].Conditions[health.SchedulerPodHealthy].Status)
		return apiServer(report).Reason == "PodExited"
	})
	require.Contains(t, w.said.String(), "The cluster is not healthy: cp-1: its kube-apiserver has exited (Error: the API server cannot run)")
	w.At(0).Clear(sim.APIServerDown)

	t.Log("Until its serving certificate is approved, the kubelet gives Talos no status at all.")
	w.spec.Patches = patches("machine: {kubelet: {extraArgs: {rotate-server-certificates: true}}}")
	defer impatient(&w.spec.Timeouts.Health, min(simtest.Patience, time.Minute))()
	_, result, err := w.attempt(t.Context())
	require.NoError(t, err)
	require.Equal(t, health.True, apiServer(result.Health).Status)
	const warning = "Talos warns on cp-1: kubelet server certificate rotation is enabled, but CSR is not approved"
	w.refresh()
	require.Contains(t, w.said.String(), warning)

	credentials, err := w.secrets.TalosClient("", time.Now(), time.Hour)
	require.NoError(t, err)
	before := strings.Count(w.said.String(), warning)
	check := reconcile.HealthCheck{Talosconfig: pki.Talosconfig{Client: credentials}, Nodes: w.spec.Nodes, Level: cluster.LevelReady, Timeout: time.Minute}
	_, err = reconcile.AwaitHealth(w.Context(), w.env(), check)
	require.NoError(t, err)
	require.Equal(t, before+1, strings.Count(w.said.String(), warning), "a ClusterHealth passes, and warns too")
}
