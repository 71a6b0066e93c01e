package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestBadInputFailsWithEveryFaultBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(`talosVersion: v1.12.6`, `timeouts: {boot: soon}`, `nodes:
  cp-1: {role: controlplane, address: @0}
  w-1: {role: worker, address: @0}
  W_2: {role: agent, address: @1}`))
	offline(t, machines, func() {
		s.up().fails(
			"kubernetesVersion: v1.36.3 is outside the range that Talos 1.12 runs, which is Kubernetes 1.30 to 1.35",
			`timeouts.boot: "soon" is not a duration`,
			`nodes["w-1"].address: `+machines.Address(0)+` is also nodes["cp-1"].address`,
			`nodes.W_2.role: "agent" is not a choice here; use one of controlplane, worker`,
			`nodes.W_2: the name becomes the hostname`,
		)
	})
	require.Zero(t, s.state().of("Secrets"))

	s.declare(clusterOf(`talosVersion: latest`, `nodes: {w-1: {role: worker, address: @0}}`))
	s.preview().fails(`talosVersion: "latest"`, "nodes: there is no control plane")
}

func TestAPatchThatOnlyWorkersRejectTouchesNoNode(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, `patches: [{cluster: {etcd: {extraArgs: {election-timeout: "5000"}}}}]`))
	offline(t, machines, func() { s.up().fails("patches[0]", "w-1", "etcd") })
}

func TestAMissingInstallDiskIsRefusedWithTheDisksThatExist(t *testing.T) {
	t.Parallel()
	hardware := simtest.Machines(2)
	hardware[1].Disks = []sim.Disk{{Name: "nvme0n1", Transport: "nvme"}}
	machines := withoutKubernetes(t, hardware)
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, untilEtcd, `patches: [{machine: {install: {disk: /dev/sda}}}]`))
	readOnly(t, machines, func() { s.up().fails("w-1", "/dev/sda", "/dev/nvme0n1") })
}

func TestAPreviewWithUnknownNodesOpensNoConnection(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	health := resource("health", "ClusterHealth", `talosconfig: ${cluster.talosconfig}`, `nodes: ${cluster.nodes}`)
	offline(t, machines, func() {
		s.declare(clusterOf(`nodes: {cp-1: {role: controlplane, address: @0}, cp-2: {role: controlplane, address: `+later("@1", "vm")+`}}`), resource("vm", "Secrets"), health)
		s.preview().succeeds("join cp-1 and cp-2 as control plane", `known: nodes["cp-2"].address`, "use an odd number", "kubernetesEndpoint: it is not set")

		s.declare(clusterOf(`nodes: {"fn::select": ["${vm.revision}", [{}, {cp-1: {role: controlplane, address: @1}}]]}`), resource("vm", "Cluster", oneNode, "talosVersion: v1.13.9", "kubernetesVersion: v1.36.3"), health)
		s.preview().succeeds("once these inputs are known: nodes\n")
	})
}
