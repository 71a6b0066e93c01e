package e2e

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestASecretPatchStaysOutOfPreviewsAndPlainState(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s := newStack(t, machines)
	declare := func(password string) {
		s.write("patch.yaml", `machine: {env: {REGISTRY_PASSWORD: `+password+`}, nodeLabels: {hidden: `+password+`}}`)
		s.declare(clusterOf(untilEtcd, `nodes:
  cp-1:
    role: controlplane
    address: @0
    patches:
      - fn::secret: {fn::readFile: ./patch.yaml}
      - {machine: {nodeLabels: {second: plain-two}}}
      - {machine: {nodeLabels: {third: plain-three}}}`), "outputs: {nodes: '${cluster.nodes}', status: '${cluster.nodeStatus}'}")
	}
	leaks := []string{"hunter2", "swordfish", base64.StdEncoding.EncodeToString([]byte("-----BEGIN "))[:12]}

	declare("hunter2")
	s.preview().succeeds("plain-three").omits(leaks...)
	s.up("--diff").succeeds().omits(leaks...)
	require.Contains(t, string(machines.At(0).ActiveConfig()), "hunter2")

	declare("swordfish")
	s.refresh("--diff").succeeds().omits(leaks...)
	s.preview().succeeds("to update").omits(leaks...)
	state := s.plainState()
	require.Contains(t, state, "plain-three")
	for _, leak := range leaks {
		require.NotContains(t, state, leak)
	}
}

func TestARunningClusterTakesOnlyRealChanges(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	const secrets = `secretsYaml: ${bundle.secretsYaml}`
	declare := func(more string, properties ...string) {
		s.declare(clusterOf(append(properties, untilEtcd)...), resource("bundle", "Secrets"), resource("other", "Secrets"),
			resource("health", "ClusterHealth", untilEtcd, `talosconfig: ${cluster.talosconfig}`, `nodes: ${cluster.nodes}`, `triggers: ["${cluster.revision}"]`),
			more, "outputs: {revision: '${cluster.revision}', kubeconfig: '${cluster.kubeconfig}', nodes: '${cluster.nodes}'}")
	}
	declare("", oneNode, secrets)
	s.up().succeeds()
	created := s.state()

	t.Log("Another spelling is no change.")
	declare("", `nodes: {cp-1: {role: Control-Plane, address: " @0:50000 "}}`, secrets, `talosVersion: 1.13.9`, `timeouts: {boot: 600s}`)
	offline(t, machines, func() { s.up("--expect-no-changes").succeeds() })

	t.Log("The secrets and the name are write-once.")
	offline(t, machines, func() {
		declare("", oneNode, `secretsYaml: ${other.secretsYaml}`)
		s.up().fails("these are not the secrets that cluster " + created.of("Cluster").text("clusterId"))
		declare("", oneNode, `secretsYaml: ""`)
		s.up().fails("secretsYaml: it is empty")
		declare("", oneNode, secrets, `clusterName: renamed`)
		s.preview().fails("clusterName").omits("replace")
	})

	t.Log("A change of provider config replaces nothing, and secrets that are no longer given are kept.")
	declare("", oneNode)
	s.pulumi("config", "set", "talos-native:proxy", machines.SOCKSProxyURL()).succeeds()
	offline(t, machines, func() { s.up().succeeds().omits("replace") })
	require.Equal(t, created.of("ClusterNodes").text("record"), s.state().of("ClusterNodes").text("record"))

	t.Log("A patch that is unknown in the preview takes one update.")
	patch := `patches: [{machine: {nodeLabels: {tier: ` + later("gold", "vm") + `}}}]`
	offline(t, machines, func() {
		declare(resource("vm", "Secrets"), oneNode, patch, "kubernetesVersion: v1.35.2")
		s.preview().fails("the cluster runs v1.36.3, and Kubernetes cannot go back to v1.35.2")
		declare(resource("vm", "Secrets"), oneNode, patch)
		s.preview().succeeds("known: patches[0].machine.nodeLabels.tier", "[0]: 1 => [unknown]").omits("replace", "~ kubeconfig")
	})
	s.up().succeeds()
	require.Contains(t, string(machines.At(0).ActiveConfig()), "tier: gold")
	s.preview("--expect-no-changes").succeeds()

	t.Log("A new worker is previewed in words, joins, and is checked.")
	declare(resource("vm", "Secrets"), twoNodes, patch)
	offline(t, machines, func() { require.Regexp(t, `(?i)(join|configure).*w-1`, s.preview().succeeds().output) })
	machines.ForgetCalls()
	s.up().succeeds()
	require.Empty(t, machines.Calls(sim.Changing, func(call sim.Call) bool { return call.Address == machines.Address(0) }))
	grown := s.state()
	require.Equal(t, "True", grown.of("ClusterHealth").text("nodeStatus", "w-1", "conditions", "TalosReachable", "status"))
	require.Equal(t, created.of("Cluster").text("kubeconfig"), grown.of("Cluster").text("kubeconfig"))
	require.NotEmpty(t, machines.ProxiedConnections(), "the children use the changed config")
	machines.RequireNoViolations()
}

func TestTheWrongMachineIsNamedAndNotWrittenTo(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(oneNode, untilEtcd))
	s.up().succeeds()
	require.NoError(t, machines.AddName("worker.test", machines.Address(0)))

	readOnly(t, machines, func() {
		t.Log("A worker's address leads to the control plane.")
		s.env = append(s.env, "TALOS_NATIVE_PROXY="+machines.SOCKSProxyURL())
		s.declare(clusterOf(untilEtcd, `nodes: {cp-1: {role: controlplane, address: @0}, w-1: {role: worker, address: worker.test}}`))
		require.Regexp(t, `w-1.*cp-1|cp-1.*w-1`, s.up().fails("worker.test").output)

		t.Log("A node's address leads to a machine of another cluster.")
		stranger := newStack(t, machines)
		stranger.declare(clusterOf(untilEtcd, `nodes: {boss: {role: controlplane, address: @1}, helper: {role: worker, address: @0}}`))
		stranger.up().fails("helper", machines.Address(0), "another cluster")
		stranger.destroy().succeeds()
	})
}

func TestDeletionProtectionCanBeLiftedOnADeadCluster(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(1))
	s := newStack(t, machines)
	s.declare(clusterOf(oneNode, untilEtcd, `deletionProtection: true`))
	s.up().succeeds()
	readOnly(t, machines, func() { s.destroy().fails("protected") })

	machines.At(0).PowerOff()
	s.declare(clusterOf(oneNode, untilEtcd, `onDestroy: leave`, `timeouts: {reach: 1s, boot: 1s, health: 1s}`))
	s.up().fails("cp-1")
	machines.At(0).PowerOn()
	machines.WaitForStage(sim.StageRunning)
	readOnly(t, machines, func() { s.destroy().succeeds() })
}
