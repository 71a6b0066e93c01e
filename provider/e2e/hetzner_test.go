package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

const burstTaint = `taints: [{key: burst, value: only, effect: NoExecute}]`

func TestLoweringMinSaysWhyEachServerStaysAndTheTriggerRemovesThem(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
	burst := func(least int) string {
		return fmt.Sprintf(`workerPools: {"fn::secret": {burst: {autoscale: {min: %d, max: 10}, serverType: cx33, labels: {tier: classified}, %s}}}`, least, burstTaint)
	}
	s.declareCluster(burst(4))
	for line := range strings.Lines(s.previewOffline().says("address, instanceId").output) {
		require.Less(t, len(line), 200, line)
	}
	s.up().succeeds()
	s.requireSize("burst", 4)
	node := s.nodes("burst")[0]
	require.Equal(t, "classified", node.Labels["tier"])
	require.Contains(t, node.Spec.Taints, corev1.Taint{Key: "burst", Value: "only", Effect: corev1.TaintEffectNoExecute})
	require.NotContains(t, s.plainState(), "classified")
	require.NotContains(t, s.cloud.UserData(node.Name), hetzner.Token)

	s.declareCluster(`workerPools: {}`, `deletionProtection: true`)
	s.preview().fails("deletionProtection: this update would go from 5 nodes to 1")
	s.up().fails("deletionProtection: this update would go from 5 nodes to 1")
	s.requireSize("burst", 4)

	s.runPod("report", node.Name)
	s.declareCluster(burst(0))
	s.up().succeeds(
		"Pool burst has 4 above its min of 0",
		node.Name+": pod default/report has no controller to recreate it",
		"once it has been unneeded for 10m (autoscaler.scaleDownUnneededTime)")
	require.Equal(t, map[string]int{"BlockedByPod": 1, "WaitingForTimer": 3}, s.state().reasons("burst"))

	s.declareCluster(burst(0), `autoscaler: {scaleDownTrigger: now}`)
	s.up().succeeds("it is idle, and scaleDownTrigger changed")
	s.requireSize("burst", 1)
	require.Equal(t, []string{node.Name}, s.servers("burst"))
	s.previewOffline("--expect-no-changes")

	s.machines.RequireNoViolations()
	s.destroy().succeeds()
	s.cloud.RequireEmpty()
}
