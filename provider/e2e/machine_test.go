package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTheMachineByMachineExampleLivesItsWholeLife(t *testing.T) {
	t.Parallel()
	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(4)})
	s := newStack(t, machines)
	s.useExample("machine-by-machine", "cp1", "cp2", "cp3", "w1")
	offline(t, machines, func() {
		s.preview().succeeds("will bring the machine at " + machines.Address(3) + " to its config").omits("warning")
	})

	s.up().succeeds().omits("warning")
	require.Equal(t, []string{"cp-1", "cp-2", "cp-3"}, machines.Status().EtcdMembers)
	require.Equal(t, []string{"cp-1", "cp-2", "cp-3", "w-1"}, machines.Status().KubernetesNodes)
	require.Len(t, machines.Calls(sim.Method("Bootstrap"), func(call sim.Call) bool { return call.Err == nil }), 1)
	require.Contains(t, string(machines.At(3).ActiveConfig()), "disk: ssd")
	offline(t, machines, func() { s.preview("--expect-no-changes").succeeds() })

	machines.RequireNoViolations()
	s.destroy().succeeds().omits("warning")
	for _, machine := range machines.Status().Machines {
		require.Equal(t, sim.StageMaintenance, machine.Stage)
	}
}

// configOf is a variable that holds a node's config, made from the Secrets named "secrets".
func configOf(name, role string) string {
	return "  " + name + `-config: {"fn::invoke": {function: "talos-native:getMachineConfig", return: machineConfig, arguments: {
    secretsYaml: "${secrets.secretsYaml}", clusterName: home, kubernetesEndpoint: @0, talosVersion: v1.13.9, kubernetesVersion: v1.36.3, configContract: v1.13,
    name: ` + name + `, node: {role: ` + role + `, address: @0, installDisk: /dev/sda}}}}`
}

func TestOneConfigOnOneMachine(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s := newStack(t, machines)
	apply := func(name, config string, properties ...string) string {
		return resource(name, "MachineConfigApply", append(properties, `talosconfig: ${talosconfig}`, `address: @0`, "machineConfig: ${"+config+"-config}")...)
	}
	declare := func(resources ...string) {
		s.declare(append([]string{"variables:", configOf("cp-1", "controlplane"), configOf("w-1", "worker"),
			`  talosconfig: {"fn::invoke": {function: "talos-native:getClientConfig", return: talosconfig, arguments: {secretsYaml: "${secrets.secretsYaml}", clusterName: home}}}`,
			"resources:", resource("secrets", "Secrets")}, resources...)...)
	}
	declare(apply("cp", "cp-1"))
	s.up().succeeds()

	t.Log("A worker's config is aimed at the control plane.")
	declare(apply("cp", "cp-1"), apply("worker", "w-1"))
	readOnly(t, machines, func() {
		s.up().fails("the machine at " + machines.Address(0) + " is the control plane cp-1, and would be sent a worker's config")
	})

	t.Log("A staged config is pending until somebody reboots the machine.")
	staged := []string{`mode: staged`, `onDestroy: reset`, `patches: [{"fn::secret": "machine: {env: {PASSWORD: hunter2}}"}, {machine: {nodeLabels: {tier: gold}}}]`}
	declare(apply("cp", "cp-1", staged...))
	offline(t, machines, func() {
		s.preview().succeeds("stage the config on cp-1", "+ machine.nodeLabels.tier: gold", "+ machine.env[secret]").omits("hunter2")
	})
	s.up().succeeds("staged and pending")
	readOnly(t, machines, func() {
		s.refresh().succeeds("staged and pending")
		require.Equal(t, "pending", s.state().named("cp").text("status"))
		machines.At(0).Reboot()
		machines.WaitFor("the reboot", func() bool { return strings.Contains(string(machines.At(0).ActiveConfig()), "tier: gold") })
		s.refresh().succeeds().omits("pending")
		require.Equal(t, "applied", s.state().named("cp").text("status"))
		s.up("--expect-no-changes").succeeds()
	})
	require.NotContains(t, s.plainState(), "hunter2")

	t.Log("The delete of a renamed resource spares the machine that its successor took.")
	declare(apply("renamed", "cp-1", staged...))
	readOnly(t, machines, func() { s.up().succeeds("cp-1 is not reset") })
}
