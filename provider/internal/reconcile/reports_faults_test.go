//go:build faults

package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAKubeletWhoseImageCannotBePulledSaysWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true})
	w.Unpublish("/kubelet:")
	w.spec.WaitFor = cluster.LevelAPI
	defer impatient(&w.spec.Timeouts.Health, 15*time.Second)()
	message := w.upFails("cp-1: its kubelet's image cannot be pulled (failed to pull image", ": not found", "talosctl service kubelet restart")
	require.NotContains(t, message, "Waited", "Talos has given up")

	t.Log("While Talos retries, only its console has the cause.")
	w.saved = new(w.spec)
	w.At(0).Inject(sim.RegistryDenies)
	require.NoError(t, w.talos(0).RestartKubelet(w.Context()))
	kubelet := func() health.Condition { return w.refresh().Health.Nodes["cp-1"].Conditions[health.KubeletHealthy] }
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.Regexp(c, `its kubelet service is preparing \(failed to pull image .*401 Unauthorized`, kubelet().Message)
	}, 10*time.Second, 100*time.Millisecond)
	require.False(t, kubelet().Lasting)
}
