package reconcile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func TestAnAdoptedLearnerIsWipedOnlyAfterAPreview(t *testing.T) {
	vetoed := func(mark cluster.Mark) bool {
		l := &listing{job: Job{Record: cluster.Record{Owner: "us"}}, forecast: func() allowances { return nil }}
		wipe := plan.Step{Kind: plan.WipeEtcd, Who: plan.Who{Name: "cp-3"}, Machine: &cluster.Machine{ID: "new", Config: &cluster.Config{Mark: mark}}}
		return len(l.veto(plan.Plan{Steps: []plan.Step{wipe}}, cluster.Snapshot{}, plan.NewProgress())) > 0
	}
	require.False(t, vetoed(cluster.Mark{Owner: "us"}), "we configured it, and it has yet to join")
	require.True(t, vetoed(cluster.Mark{Owner: "us", Adopted: "true"}))
	require.True(t, vetoed(cluster.Mark{}))
}
