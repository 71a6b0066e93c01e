package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// BenchmarkAPlanFor500Nodes leaves rendering out: a run renders each config once.
func BenchmarkAPlanFor500Nodes(b *testing.B) {
	large := declared("cp-1 cp-2 cp-3")
	for i := range 497 {
		large.declare(fmt.Sprint("w-", i), fmt.Sprintf("198.18.%d.%d", i/250, 1+i%250))
	}
	measure := func(name string, edit func(*cluster.Spec)) {
		s := large.clone()
		edit(&s.spec)
		goal := s.goal()
		snapshot := s.look(goal, s.record, cluster.Snapshot{}, s.record.Pins.Endpoint)
		require.Nil(b, plan.Make(goal, s.record, snapshot, plan.NewProgress()).Refusal)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				plan.Make(goal, s.record, snapshot, plan.NewProgress())
			}
		})
	}
	measure("create", func(*cluster.Spec) {})
	require.Equal(b, converged, large.up(faults{}).end)
	measure("settled", func(*cluster.Spec) {})
	measure("reboot", func(spec *cluster.Spec) { spec.Patches = patch("patches", rebootPatch) })
	measure("Talos", func(spec *cluster.Spec) { spec.TalosVersion = version("v1.13.10") })
	measure("Kubernetes", func(spec *cluster.Spec) { spec.KubernetesVersion = version("v1.35.3") })
	measure("shrink", func(spec *cluster.Spec) {
		for i := range 250 {
			delete(spec.Nodes, fmt.Sprint("w-", i))
		}
	})
}
