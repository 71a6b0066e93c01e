package resources

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

func TestAPreviewWithUnknownInputsListsOnlyADefragmentationThatIsOwed(t *testing.T) {
	record := cluster.Record{Bootstrapped: true, Defragmented: cluster.Digest("spent")}
	for inputs, owed := range map[string]bool{`defragment: new`: true, `defragment: " spent "`: false, `{}`: false} {
		in := inputsOf(t, inputs)
		text := describeUnknownUpdate(in, reconcile.Job{Spec: readSpec(in, ""), Record: record})
		require.Equal(t, owed, strings.Contains(text, "defragment each etcd member"), inputs)
	}
}

func TestARefreshSavesNewSizesOnlyWithOtherNews(t *testing.T) {
	look := func(size int64, level cluster.Level, alarm health.Status) HealthOutputs {
		return outputsOf(health.Report{
			Conditions: map[string]health.Condition{health.EtcdHasNoAlarm: {Status: alarm}},
			Nodes: map[string]health.NodeReport{
				"cp": {Database: cluster.Database{Size: size, InUse: size / 2, Quota: 100}},
				"w":  {Level: level},
			},
		})
	}
	saved := look(10, cluster.LevelReady, health.True)
	require.Equal(t, &EtcdStatus{Size: 10, SizeInUse: 5}, saved.NodeStatus["cp"].Etcd)
	require.Nil(t, saved.NodeStatus["w"].Etcd)
	require.Equal(t, saved, refreshed(saved, look(79, cluster.LevelReady, health.True)))

	for news, found := range map[string]HealthOutputs{
		"it is nearly full":   look(80, cluster.LevelReady, health.True),
		"it cannot be read":   look(0, cluster.LevelReady, health.True),
		"a node is not well":  look(20, cluster.LevelTalos, health.True),
		"there is some alarm": look(20, cluster.LevelReady, health.False),
	} {
		require.Equal(t, found, refreshed(saved, found), news)
	}
	require.Equal(t, saved, refreshed(look(0, cluster.LevelReady, health.True), saved), "state had no sizes")
}
