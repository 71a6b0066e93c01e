package sim_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAnInstallerOutlivesItsCallerAndASecondRunCostsTheFallback(t *testing.T) {
	options := etcdOnly(1)
	options.Delays = sim.Fast()
	options.Delays.Install = 300 * time.Millisecond
	o := operate(t, options, 1)
	talos := o.cluster.Connect(o.At(0))

	const image = "ghcr.io/siderolabs/installer:v1.13.10"
	store := &common.ContainerdInstance{Driver: common.ContainerDriver_CRI, Namespace: common.ContainerdNamespace_NS_SYSTEM}
	pull := func() error {
		stream, err := talos.ImageClient.Pull(o.Context(), &machine.ImageServicePullRequest{Containerd: store, ImageRef: image})
		for err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	logged := func(text string, times int) {
		o.WaitFor(text, func() bool {
			stream, err := talos.Logs(o.Context(), "system", common.ContainerDriver_CONTAINERD, "machined", false, -1)
			require.NoError(t, err)
			reader, err := client.ReadStream(stream)
			require.NoError(t, err)
			log, err := io.ReadAll(reader)
			return err == nil && strings.Count(string(log), text) == times
		})
	}
	installAndHangUp := func(run int) {
		ctx, hangUp := context.WithCancel(o.Context())
		defer hangUp()
		_, err := talos.LifecycleClient.Upgrade(ctx, &machine.LifecycleServiceUpgradeRequest{
			Containerd: store, Source: &machine.InstallArtifactsSource{ImageName: image},
		})
		require.NoError(t, err)
		logged("starting upgrade", run)
		hangUp()
		logged("upgrade completed", run)
	}

	publish := o.Unpublish(image)
	require.ErrorContains(t, pull(), "not found")
	publish()
	require.ErrorIs(t, pull(), io.EOF)
	o.Unpublish(image)
	require.ErrorIs(t, pull(), io.EOF, "the machine holds the image")

	installAndHangUp(1)
	o.RequireNoViolations()
	installAndHangUp(2)
	o.requireViolations(`^cp-1 .* ran the installer again before its reboot, which overwrote Talos v1.13.9`)

	o.restart(0, func(talos *client.Client) error { return talos.Rollback(o.Context()) })
	require.Equal(t, "v1.13.10", o.At(0).Status().TalosVersion, "the fallback is the new version too")

	t.Log("An installed machine takes a config that names no disk, and the installer then refuses it.")
	talos = o.cluster.Connect(o.At(0))
	_, err := talos.ApplyConfiguration(o.Context(), &machine.ApplyConfigurationRequest{
		Data: o.cluster.ControlPlane("cp-1", "machine: {install: {disk: {$patch: delete}}}"), Mode: machine.ApplyConfigurationRequest_NO_REBOOT,
	})
	require.NoError(t, err)
	upgrade, err := talos.LifecycleClient.Upgrade(o.Context(), &machine.LifecycleServiceUpgradeRequest{
		Containerd: store, Source: &machine.InstallArtifactsSource{ImageName: image},
	})
	require.NoError(t, err)
	reply, err := upgrade.Recv()
	require.NoError(t, err)
	require.Contains(t, reply.GetProgress().GetMessage(), "either install disk or diskSelector should be defined")
}
