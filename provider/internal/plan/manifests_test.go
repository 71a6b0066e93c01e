package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestOneControlPlanesManifestsDoNotShowWhatAnotherHasDropped(t *testing.T) {
	s := &story{t: t, stack: newStack(realConfigs)}
	sync := func() plan.Sync {
		steps := s.preview().Steps
		i := slices.IndexFunc(steps, func(step plan.Step) bool { return step.Kind == plan.SyncManifests })
		require.GreaterOrEqual(t, i, 0)
		return steps[i].Sync
	}
	s.do("given cp-1 cp-2")
	s.do("set pruneManifests true")
	s.do("set controlPlanePatches cluster: {proxy: {disabled: true}}")
	require.False(t, sync().Partial)
	s.do(`set cp-2.patches cluster: {inlineManifests: [{name: a, contents: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"}]}`)
	require.True(t, sync().Partial)
	require.False(t, sync().Prune)
}
