package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// The model has one etcd, so this is no story.
func TestNoControlPlaneIsRemovedWhileThereAreTwoEtcdClusters(t *testing.T) {
	s := created()["cp-1 cp-2 cp-3"].clone()
	delete(s.spec.Nodes, "cp-3")
	snapshot := s.look(s.goal(), s.record, cluster.Snapshot{}, s.record.Pins.Endpoint)
	for address, machine := range snapshot.Machines {
		if machine.Etcd.Members = s.members[:2]; address.Host == home("cp-3") {
			machine.Etcd.Members = s.members[2:]
		}
	}
	refusal := plan.Make(s.goal(), s.record, snapshot, plan.NewProgress()).Refusal
	require.NotNil(t, refusal)
	require.Equal(t, []string{"cannot remove cp-3: the control planes belong to different etcd clusters, and it is not clear which holds your data. " +
		"Compare `talosctl etcd members` on each control plane, and reset those of the wrong cluster."}, refusal.Reasons)
}
