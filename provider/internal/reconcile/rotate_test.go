package reconcile

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

func TestOnlyADeclaredNodeShowsThatADestroyLacksANewCA(t *testing.T) {
	declared, dropped := cluster.Address{Host: "192.0.2.1"}, cluster.Address{Host: "192.0.2.2"}
	job := Job{Secrets: pki.Placeholder()}
	job.Spec.Nodes = map[string]cluster.Node{"cp": {Address: declared}}
	stranger := &cluster.Machine{Presence: cluster.Foreign, Stranger: cluster.Stranger{Cluster: job.Secrets.ClusterID()}}
	snapshot := cluster.Snapshot{Machines: map[cluster.Address]*cluster.Machine{declared: {Presence: cluster.Ours}, dropped: stranger}}
	require.False(t, rotatedSince(snapshot, job))

	snapshot.Machines[declared] = stranger
	require.True(t, rotatedSince(snapshot, job))
}
