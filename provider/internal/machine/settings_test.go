package machine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestOneMachineIsHeldToTheSameSettingsAsACluster(t *testing.T) {
	t.Parallel()
	const (
		login     = "{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: registry.example, username: me, password: hunter2}"
		encrypted = "{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, encryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}}"
		twoNames  = "machine: {network: {hostname: cp-1}}"
	)
	s := newSite(t, simtest.Machines(1))
	require.Contains(t, s.refused(s.spec(0, "cp-1", "{apiVersion: v1alpha1, kind: DHCPv4Config, name: eth0}"), machine.Record{}), "names a link that the machine lacks. It has enp0s3.")
	require.Contains(t, s.refused(s.spec(0, "cp-1", twoNames), machine.Record{}), "has both machine.network.hostname and a HostnameConfig")
	_, err := machine.PreviewSettings(s.spec(0, "cp-1", twoNames), machine.Record{}, nil)
	require.ErrorContains(t, err, "has both machine.network.hostname and a HostnameConfig")

	t.Log("A machine that got both names joined keeps that one, with a warning.")
	plain := s.spec(0, "cp-1cp-1")
	record := s.up(plain, machine.Record{})
	warnings, err := machine.PreviewSettings(s.spec(0, "cp-1", twoNames), record, s.spec(0, "cp-1", twoNames).Config)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	s.up(s.spec(0, "cp-1", twoNames, label), record)
	require.Contains(t, s.warned(), "Keep one of the two")
	record = s.up(plain, s.refresh(plain, record))

	_, err = machine.PreviewSettings(s.spec(0, "cp-1cp-1", encrypted), record, plain.Config)
	require.ErrorContains(t, err, "EPHEMERAL is not encrypted")
	require.Contains(t, s.refused(in(machine.Staged, s.spec(0, "cp-1cp-1", encrypted)), record), "or reset the machine")

	require.Contains(t, s.refused(in(machine.NoReboot, s.spec(0, "cp-1cp-1", login)), record), "takes effect only after a reboot")
	s.changes()
	s.up(s.spec(0, "cp-1cp-1", login), record)
	require.Equal(t, []string{"ApplyConfiguration STAGED", "Reboot"}, s.changes())
	s.RequireNoViolations()
}
