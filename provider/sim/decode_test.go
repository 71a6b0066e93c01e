package sim_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAnOldTalosCannotDecodeWhatCameLater(t *testing.T) {
	t.Parallel()

	s := simtest.Start(t, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.10.9"}, {TalosVersion: "v1.11.6"}}})
	s.WaitForStage(sim.StageMaintenance)
	apply := func(i int, text string) error {
		_, err := s.MaintenanceClient(s.Address(i)).ApplyConfiguration(s.Context(), &machine.ApplyConfigurationRequest{Data: []byte(text), DryRun: true})
		return err
	}

	const zswap = "apiVersion: v1alpha1\nkind: ZswapConfig\nmaxPoolPercent: 20"
	require.ErrorContains(t, apply(0, zswap), `failed to parse config: "ZswapConfig" "v1alpha1": not registered`)
	require.NoError(t, apply(1, zswap))
	require.ErrorContains(t, apply(1, "version: v1alpha1\nmachine: {install: {grubUseUKICmdline: true}}"), "unknown keys found during decoding")
}
