package sim_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTalosctlAloneBuildsAndRunsACluster(t *testing.T) {
	t.Parallel()

	program, dir := simtest.Talosctl(t), t.TempDir()
	// talosctl misses the end of an upgrade unless it finds the machine down once.
	delays := sim.Fast()
	delays.Boot = 4 * time.Second
	s := simtest.Start(t, sim.Options{Machines: simtest.Machines(2), Delays: delays})
	cp, worker := s.Address(0), s.Address(1)

	talosctl := func(line string) string {
		t.Helper()
		cmd := exec.CommandContext(s.Context(), program, strings.Fields(line)...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TALOSCONFIG=" + dir + "/talosconfig"}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "talosctl %s\n%s", line, output)
		return string(output)
	}

	talosctl("gen config demo https://" + cp + ":6443 --install-image ghcr.io/siderolabs/installer:v1.12.6 --kubernetes-version 1.34.1")
	require.Contains(t, talosctl("get disks --insecure -n "+cp), "sda")
	talosctl("apply-config --insecure -n " + cp + " -f controlplane.yaml")
	talosctl("apply-config --insecure -n " + worker + " -f worker.yaml")
	talosctl("config endpoint " + cp)

	s.WaitForInstall(s.At(0))
	talosctl("bootstrap -n " + cp)
	s.WaitForReady() // spares the test some of health's five-second pauses
	talosctl("health --server=false -n " + cp + " --control-plane-nodes " + cp + " --worker-nodes " + worker)

	status := s.Status()
	require.Len(t, status.EtcdMembers, 1)
	require.Len(t, status.KubernetesNodes, 2)
	require.Equal(t, "v1.12.6", status.Machines[1].TalosVersion, "the installer decides the version")
	require.Contains(t, talosctl("get members -n "+cp), status.Machines[1].Hostname)
	require.Contains(t, talosctl("etcd snapshot backup.db -n "+cp), "snapshot info")

	talosctl("upgrade -n " + worker + " --image ghcr.io/siderolabs/installer:v1.12.7")
	require.Equal(t, "v1.12.7", s.At(1).Status().TalosVersion)

	talosctl("reset -n " + worker + " --system-labels-to-wipe STATE --system-labels-to-wipe EPHEMERAL")
	s.WaitForStage(sim.StageOff, s.At(1))
	s.RequireNoViolations()
}
