//go:build faults

package reconcile_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAReinstallAndARestoreWipeThePartitionOfEtcd(t *testing.T) {
	t.Parallel()
	w, v := onTalos(t, "v1.14.1", 3, 0, 0), newVault(t)
	w.spec.ControlPlanePatches = patches("{apiVersion: v1alpha1, kind: VolumeConfig, name: ETCD, provisioning: {maxSize: 8GiB}}")
	w.mustUp()
	requireKept := w.valuables()
	from := w.snapshot(v)

	w.edit("cp-2", func(n *cluster.Node) { n.Reinstall = "once" })
	w.mustUp()
	require.Equal(t, names("STATE EPHEMERAL ETCD"), w.machine("cp-2").Wipes()[0].Partitions)

	w.swap("cp-1 cp-3")
	w.ForgetCalls()
	w.spec.Backup, w.spec.Restore = &v.Backup, v.restore("first", from)
	w.mustUp()
	require.Equal(t, names("EPHEMERAL ETCD"), w.Calls(sim.Method("Reset"))[0].Partitions)
	requireKept()
	w.requireCluster(names("cp-1 cp-2 cp-3"), names("cp-1 cp-2 cp-3"))
}
