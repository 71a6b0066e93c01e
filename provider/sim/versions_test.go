package sim_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTalosMinorsAnswerDifferently(t *testing.T) {
	t.Parallel()

	type answers struct {
		blankVersion, blankReboot, blankNoRebootApply codes.Code
		workerBootstrap, lifecycleUpgrade, kubelet136 codes.Code
	}
	for version, want := range map[string]answers{
		"v1.12.6": {
			blankVersion: codes.Unimplemented, blankReboot: codes.Unimplemented, blankNoRebootApply: codes.Unimplemented,
			workerBootstrap: codes.FailedPrecondition, lifecycleUpgrade: codes.Unimplemented, kubelet136: codes.InvalidArgument,
		},
		"v1.13.9": {
			blankVersion: codes.OK, blankReboot: codes.PermissionDenied, blankNoRebootApply: codes.OK,
			workerBootstrap: codes.Unimplemented, lifecycleUpgrade: codes.Internal, kubelet136: codes.OK,
		},
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			s := simtest.Start(t, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: version}, {TalosVersion: version}}})
			ctx, cluster := s.Context(), s.NewCluster(s.Address(0))
			code := func(_ any, err error) codes.Code { return status.Code(err) }
			dryRun := func(config []byte) *machine.ApplyConfigurationRequest {
				return &machine.ApplyConfigurationRequest{Data: config, Mode: machine.ApplyConfigurationRequest_NO_REBOOT, DryRun: true}
			}

			blank := s.MaintenanceClient(s.Address(1))
			got := answers{
				blankVersion:       code(blank.Version(ctx)),
				blankReboot:        status.Code(blank.Reboot(ctx)),
				blankNoRebootApply: code(blank.ApplyConfiguration(ctx, dryRun(cluster.Worker("w-1")))),
			}

			cluster.Configure(s.At(0), cluster.ControlPlane("cp-1"))
			cluster.Configure(s.At(1), cluster.Worker("w-1"))
			s.WaitForStage(sim.StageRunning, s.At(1))
			worker := cluster.Connect(s.At(1))

			got.workerBootstrap = status.Code(worker.Bootstrap(ctx, &machine.BootstrapRequest{}))
			got.kubelet136 = code(worker.ApplyConfiguration(ctx,
				dryRun(cluster.Worker("w-1", `{machine: {kubelet: {image: "ghcr.io/siderolabs/kubelet:v1.36.1"}}}`))))

			// The image was not pulled first.
			upgrade, err := worker.LifecycleClient.Upgrade(ctx, &machine.LifecycleServiceUpgradeRequest{
				Source: &machine.InstallArtifactsSource{ImageName: "ghcr.io/siderolabs/installer:v1.13.9"},
			})
			require.NoError(t, err)
			got.lifecycleUpgrade = code(upgrade.Recv())

			require.Equal(t, want, got)
		})
	}
}
