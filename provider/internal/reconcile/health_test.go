package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestHungNodesHideNoOtherFinding(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 3, sim.Options{NoKubernetes: true})
	w.mustUp()
	credentials, err := w.secrets.TalosClient("", time.Now(), time.Hour)
	require.NoError(t, err)
	w.At(1).Hang()
	w.At(2).Hang()
	require.NoError(t, w.At(0).RaiseEtcdAlarm(w.Context(), sim.AlarmNoSpace))

	check := reconcile.HealthCheck{Talosconfig: pki.Talosconfig{Client: credentials}, Nodes: w.spec.Nodes, Level: cluster.LevelEtcd}
	report, err := reconcile.AwaitHealth(w.Context(), w.env(), check)
	for _, finding := range []string{
		"w-1: Talos does not answer at " + w.Address(1) + " (no answer in time)",
		"w-2: Talos does not answer at " + w.Address(2) + " (no answer in time)",
		"etcd has raised the alarm NOSPACE",
	} {
		require.ErrorContains(t, err, finding)
	}
	require.Equal(t, health.True, report.Nodes["w-3"].Conditions[health.TalosReachable].Status)
	require.Equal(t, health.Unknown, report.Nodes["w-1"].Conditions[health.KubeletHealthy].Status)
}
