//go:build slow

package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// Each round kills the update at one step. The next finds a worker off, and the one
// after that a new worker to join, whichever pass the others are in.
func TestARotationOfEverythingSurvivesAKillAtEveryStep(t *testing.T) {
	t.Parallel()
	start := &story{t: t, stack: newStack(realConfigs)}
	start.keys = newKeyring(pki.Placeholder(), pki.Rotations{})
	for _, command := range []string{"set kubernetesEndpoint " + balancer, "given cp-1 cp-2 cp-3 w-1", "rotate talosCa 1", "rotate kubernetesCa 1", "rotate tokens 1", "declare w-2"} {
		start.do(command)
	}
	// One renderer serves every round, which spares most of the time.
	configs := start.configs(start.goal().Spec)
	start.configs = func(cluster.Spec) plan.Configs { return configs }
	start.do("drop w-2")

	for last := 1; ; last++ {
		s, steps := &story{t: t, stack: start.clone()}, 0
		r := s.up(faults{kills: func(plan.Step) bool { steps++; return steps == last }})
		if r.end != killed {
			require.Equal(t, converged, r.end, r)
			require.Greater(t, last, 25)
			return
		}
		told := fmt.Sprintf("killed at step %d:\n%s\n", last, r)
		s.do("machine w-1 is off")
		r = s.up(faults{})
		told += r.String() + "\n"
		require.Equal(t, gaveUp, r.end, told)
		require.Contains(t, r.String(), "w-1", told)

		s.do("machine w-1 is back")
		s.do("declare w-2")
		r = s.up(faults{})
		require.Equal(t, converged, r.end, told+r.String())
		require.Empty(t, s.unsettled(), told+r.String())
	}
}
