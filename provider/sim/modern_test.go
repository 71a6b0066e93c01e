package sim_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestOnlyTalos114ReadsItsDocuments(t *testing.T) {
	t.Parallel()
	s := simtest.Start(t, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.14.1"}, {TalosVersion: "v1.13.9"}}})
	s.WaitForStage(sim.StageMaintenance)
	cluster := s.NewCluster(s.Address(0))
	with := func(config []byte, document string) []byte {
		return append(config, "\n---\n{apiVersion: v1alpha1, kind: "+document+"}"...)
	}
	dryRun := func(i int, document string) error {
		_, err := s.MaintenanceClient(s.Address(i)).ApplyConfiguration(s.Context(), &machine.ApplyConfigurationRequest{
			Data: with(cluster.Worker("w-1"), document), Mode: machine.ApplyConfigurationRequest_AUTO, DryRun: true,
		})
		return err
	}
	require.NoError(t, dryRun(0, "FilesystemTrimConfig, interval: 72h"))
	require.ErrorContains(t, dryRun(1, "FilesystemTrimConfig, interval: 72h"), "not registered")
	for document, want := range map[string]string{
		"FilesystemTrimConfig, every: 72h":         "unknown keys",
		"KubeletConfig, image: a":                  ".machine.kubelet is already set",
		"ResolverConfig, hostDNS: {enabled: true}": ".machine.features.hostDNS is already set",
		"KubeCoreDNSConfig, enabled: false":        "only allowed on control plane machines",
	} {
		require.ErrorContains(t, dryRun(0, document), want)
	}

	t.Log("etcd's data on a partition of its own outlives EPHEMERAL, and cannot move back.")
	cluster.Configure(s.At(0), with(cluster.ControlPlane("cp-1"), "VolumeConfig, name: ETCD, provisioning: {maxSize: 8GiB}"))
	cluster.Bootstrap(s.At(0))
	s.WaitForStage(sim.StageRunning, s.At(0))
	_, err := cluster.Connect(s.At(0)).ApplyConfiguration(s.Context(), &machine.ApplyConfigurationRequest{Data: cluster.ControlPlane("cp-1"), Mode: machine.ApplyConfigurationRequest_AUTO})
	require.ErrorContains(t, err, `the backing of the "ETCD" system volume cannot be changed`)
	require.NoError(t, cluster.Connect(s.At(0)).ResetGeneric(s.Context(), &machine.ResetRequest{
		Reboot: true, SystemPartitionsToWipe: []*machine.ResetPartitionSpec{{Label: "EPHEMERAL", Wipe: true}},
	}))
	s.WaitFor("the wipe", func() bool { return len(s.At(0).Wipes()) == 1 })
	s.WaitForStage(sim.StageRunning, s.At(0))
	require.Equal(t, []string{"cp-1"}, s.Status().EtcdMembers)
}
