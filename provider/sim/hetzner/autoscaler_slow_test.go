//go:build slow

package hetzner_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTheAutoscalerKeepsToItsBoundsAndTimers(t *testing.T) {
	t.Parallel()
	c := newCloudCluster(t)
	c.grantRights()
	c.deployManager("v1.35.0")

	c.deployAutoscaler(2, 4, "--scale-down-eventually")
	c.awaitCrash("unknown flag: --scale-down-eventually")

	t.Log("the minimum is not created unless a flag says so")
	c.deployAutoscaler(2, 4)
	c.awaitStatus("Running", "minSize: 2")
	require.Empty(t, c.burst())

	t.Log("no capacity shows as a back-off")
	c.SetCapacity("cx23", "fsn1", hetzner.SoldOutUnannounced)
	c.deployAutoscaler(2, 4, "--enforce-node-group-min-size=true")
	c.awaitStatus("status: Backoff", "resource_unavailable")
	c.SetCapacity("cx23", "fsn1", hetzner.InStock)
	c.awaitStatus("cloudProviderTarget: 2", "ready: 3")

	t.Log("lower bounds remove nothing before the timer has run")
	c.deployAutoscaler(0, 1, "--scale-down-unneeded-time=1000h")
	c.awaitStatus("maxSize: 1", "candidates: 2")
	require.Len(t, c.burst(), 2)
	require.Equal(t, "DeletionCandidateOfClusterAutoscaler", simtest.Taints(c.node(c.burst()[0]))[0].Key)

	t.Log("the pool shrinks to its minimum, and the manager deletes the Node")
	c.deployAutoscaler(1, 4)
	c.awaitBurst(1)
	c.Sim.WaitFor("the Node to go", func() bool { return slices.Equal(c.Sim.Status().KubernetesNodes, append(c.burst(), "cp")) })
	require.Len(t, c.burst(), 1)

	t.Log("a clean exit takes the report along, and leaves the servers")
	require.NoError(t, c.kube.AppsV1().Deployments(system).Delete(c.ctx, "autoscaler", metav1.DeleteOptions{}))
	c.Sim.WaitFor("the report to go", func() bool {
		_, err := c.kube.CoreV1().ConfigMaps(system).Get(c.ctx, "cluster-autoscaler-status", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	require.Len(t, c.burst(), 1)
}
