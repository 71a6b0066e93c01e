package autoscale_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
)

func TestARotationReplacesEveryServerThatIsNotKnownToBeNew(t *testing.T) {
	s := pool(3, 0, 9).with("s1", old)
	delete(s.Nodes, "s2")
	var names []string
	for _, removal := range autoscale.Stale(s.Goal, s.World) {
		names = append(names, removal.Name)
	}
	require.ElementsMatch(t, []string{"s1", "s2"}, names)
	require.Empty(t, autoscale.RenewalObjections(s.Goal, s.with("s3", pinned).World))
}

func TestARotationStopsAtAPinnedServerAndShrinksNoPool(t *testing.T) {
	s := pool(2, 0, 1).with("s1", old).with("s1", pinned)
	objections := autoscale.RenewalObjections(s.Goal, s.World)
	require.Len(t, objections, 2)
	require.Contains(t, objections[0], "s2 would have to go for good")
	require.Contains(t, objections[1], "s1 would be cut off")
}
