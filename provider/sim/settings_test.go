package sim_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func encrypting(volume string) string {
	return "{apiVersion: v1alpha1, kind: VolumeConfig, name: " + volume + ", encryption: {provider: luks2, keys: [{slot: 0, nodeID: {}}]}}"
}

func (o operator) apply(i int, mode machine.ApplyConfigurationRequest_Mode, patches ...string) {
	o.t.Helper()
	_, err := o.cluster.Connect(o.At(i)).ApplyConfiguration(o.Context(), &machine.ApplyConfigurationRequest{
		Data: o.cluster.ControlPlane(o.At(i).Status().Hostname, patches...), Mode: mode,
	})
	require.NoError(o.t, err)
}

func (o operator) rebootInto(i int, patches ...string) {
	o.t.Helper()
	o.apply(i, machine.ApplyConfigurationRequest_STAGED, patches...)
	o.restart(i, func(c *client.Client) error { return c.Reboot(o.Context()) })
}

func (o operator) awaitViolations(count int) string {
	o.WaitFor("the boot to fail", func() bool { return len(o.Violations()) == count && o.At(0).Status().Stage == sim.StageBooting })
	return o.Violations()[count-1]
}

func TestSettingsThatTalosAcceptsWaitForABootOrStopIt(t *testing.T) {
	const live = machine.ApplyConfigurationRequest_NO_REBOOT
	o := operate(t, etcdOnly(1), 1)
	late := []string{
		`cluster: {etcd: {extraArgs: {election-timeout: "5000"}}}`, "{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}",
		"{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: registry.example, username: me, password: hunter2}",
	}
	o.apply(0, live, late...)
	require.Equal(t, []string{"etcd", "environment", "registry credentials"}, o.At(0).Status().NotInForce)

	t.Log("A file outside /var stops the boot with the API open, so it can be taken back.")
	o.rebootInto(0, "machine: {files: [{path: /etc/motd, op: create, content: hello}]}")
	o.cluster.Connect(o.At(0))
	require.Contains(t, o.awaitViolations(1), `could not boot: writeUserFiles failed: create operation not allowed outside of /var: "/etc/motd"`)
	o.rebootInto(0, late...)
	o.WaitForStage(sim.StageRunning)
	require.Empty(t, o.At(0).Status().NotInForce)

	t.Log("Encryption does nothing until the next boot, which it stops.")
	o.apply(0, live, encrypting("EPHEMERAL"))
	require.Contains(t, o.Violations()[1], "can no longer boot: EPHEMERAL: block dev type mismatch: xfs != luks")
	o.apply(0, live)
	require.Len(t, o.Violations(), 1)

	t.Log("A staged config cannot mend STATE, and the machine then has no API.")
	o.apply(0, live, encrypting("STATE"))
	o.rebootInto(0)
	require.Contains(t, o.awaitViolations(2), "could not boot: STATE: block dev type mismatch: xfs != luks")
	require.Nil(t, o.At(0).ActiveConfig())
}
