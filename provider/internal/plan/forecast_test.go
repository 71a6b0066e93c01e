package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestVersionsAreRefusedOnlyIfNoUnknownNodeCouldAllowThem(t *testing.T) {
	s := declared("cp-1 w-1")
	require.Equal(t, converged, s.up(faults{}).end)
	s.edit("w-1", func(n *cluster.Node) { n.Paused = true })
	s.spec.KubernetesVersion = version("v1.36.3")
	require.Equal(t, converged, s.up(faults{}).end)

	// w-1, which still runs 1.35, has an unknown field.
	delete(s.spec.Nodes, "w-1")
	s.spec.KubernetesVersion = version("v1.35.2")
	require.Empty(t, plan.ForecastVersions(s.spec, s.record))
	s.spec.KubernetesVersion = version("v1.34.1")
	require.Equal(t, []string{"kubernetesVersion: the cluster runs v1.36.3, and Kubernetes cannot go back to v1.34.1. Set a 1.36 release."}, plan.ForecastVersions(s.spec, s.record))
}
