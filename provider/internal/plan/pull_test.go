package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestALargeClusterPullsInBoundedWavesAndPreviewsThatInOneLine(t *testing.T) {
	t.Parallel()
	s := declared("cp-1")
	for i := range 39 {
		s.declare(fmt.Sprint("w-", i), fmt.Sprint("198.18.0.", 1+i))
	}
	require.Equal(t, converged, s.up(faults{}).end)
	s.spec.TalosVersion = version("v1.13.10")
	require.Equal(t, 1, strings.Count(s.preview().Describe(), "pull "))

	pullsIn := func(r *run, round string) int {
		return len(slices.DeleteFunc(slices.Clone(r.log), func(line string) bool { return !strings.HasPrefix(line, round+". pull ") }))
	}
	s.unpublished = "v1.13.10"
	r := s.up(faults{})
	require.Equal(t, gaveUp, r.end)
	require.Equal(t, 32, r.steps, "nothing starts once a pull has failed:\n%s", r)

	s.unpublished = ""
	r = s.up(faults{kills: func(step plan.Step) bool { return step.Kind != plan.Pull }})
	require.Equal(t, []int{32, 8}, []int{pullsIn(r, "1"), pullsIn(r, "2")}, r)
	require.Contains(t, r.log, "3. drain cp-1")
}
