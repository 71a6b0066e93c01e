package reconcile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestASyncDeletesOnlyIfItsPreviewSaidSo(t *testing.T) {
	sync := func(prune bool, creating string) plan.Plan {
		machine := &cluster.Machine{Config: &cluster.Config{Mark: cluster.Mark{Creating: creating}}}
		return plan.Plan{Steps: []plan.Step{{Kind: plan.SyncManifests, Text: "sync", Machine: machine, Sync: plan.Sync{Prune: prune}}}}
	}
	vetoed := func(previewed, found plan.Plan) bool {
		l := &listing{forecast: func() allowances { return allowancesOf(previewed, cluster.Spec{}) }}
		return len(l.veto(found, cluster.Snapshot{}, plan.NewProgress())) > 0
	}
	require.True(t, vetoed(plan.Plan{}, sync(true, "")))
	require.False(t, vetoed(sync(true, ""), sync(true, "")))
	require.False(t, vetoed(plan.Plan{}, sync(false, "")))
	require.False(t, vetoed(plan.Plan{}, sync(true, "true")), "a create has nothing to lose")

	recreating := sync(false, "")
	recreating.Steps[0].Sync.Recreate = true
	require.True(t, vetoed(plan.Plan{}, recreating))
	require.False(t, vetoed(recreating, recreating))
	require.True(t, vetoed(recreating, sync(true, "")))
}
