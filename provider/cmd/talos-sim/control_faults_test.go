//go:build faults

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAFailedPullOrInstallLeavesAMachineBlankUntilItIsAllowed(t *testing.T) {
	for fail, allow := range map[string]string{"fail-pulls": "allow-pulls", "fail-install": "allow-install"} {
		t.Run(fail, func(t *testing.T) {
			t.Parallel()
			s := simtest.Start(t, sim.Options{NoKubernetes: true, Machines: simtest.Machines(1)})
			m, cluster := s.At(0), s.NewCluster(s.Address(0))

			require.NoError(t, act(s.Simulator, fail, m.Address()))
			cluster.Configure(m, cluster.ControlPlane("cp-1"))
			s.WaitFor("maintenance mode after a reboot", func() bool {
				status := m.Status()
				return status.Boots == 2 && status.Stage == sim.StageMaintenance
			})

			require.NoError(t, act(s.Simulator, allow, m.Address()))
			cluster.Configure(m, cluster.ControlPlane("cp-1"))
			s.WaitFor("a boot from the disk", func() bool { return m.Status().MachineID != "" })
		})
	}
}
