package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// Properties for clusterOf.
const (
	oneNode    = `nodes: {cp-1: {role: controlplane, address: @0}}`
	twoNodes   = `nodes: {cp-1: {role: controlplane, address: @0}, w-1: {role: worker, address: @1}}`
	untilEtcd  = `waitFor: etcd`
	impatience = `timeouts: {reach: 5s}`
)

// unprotected is the setting that lets an example be destroyed.
const unprotected = "deletionProtection=false"

// clusterOf is a resources section with a Cluster named "cluster". It supplies
// the versions that the properties leave out. Follow it with resource for more.
func clusterOf(properties ...string) string {
	for name, version := range map[string]string{"talosVersion": sim.DefaultTalosVersion, "kubernetesVersion": "v1.36.3"} {
		if !strings.Contains(strings.Join(properties, "\n"), name) {
			properties = append(properties, name+": "+version)
		}
	}
	return "resources:\n" + resource("cluster", "Cluster", properties...)
}

// resource is one entry of a resources section.
func resource(name, typeName string, properties ...string) string {
	text := "  " + name + ":\n    type: talos-native:" + typeName
	if len(properties) > 0 {
		text += "\n    properties:\n      " + strings.ReplaceAll(strings.Join(properties, "\n"), "\n", "\n      ")
	}
	return text
}

// later is an expression for a string that is unknown until a Secrets resource
// of the given name has been created, as a VM's address would be.
func later(text, secretsName string) string {
	return `{"fn::select": [0, {"fn::split": ["|", "` + text + `|${` + secretsName + `.clusterId}"]}]}`
}

// withoutKubernetes starts machines on which only Talos and etcd run.
func withoutKubernetes(t *testing.T, machines []sim.MachineOptions) *simtest.Sim {
	t.Helper()
	return simtest.Start(t, sim.Options{Machines: machines, NoKubernetes: true})
}

// offline requires that a step opens no connection to any machine.
func offline(t *testing.T, machines *simtest.Sim, step func()) {
	t.Helper()
	before := machines.Connections()
	step()
	require.Equal(t, before, machines.Connections(), "connections were opened")
}

// readOnly requires that a step asks no machine to change.
func readOnly(t *testing.T, machines *simtest.Sim, step func()) {
	t.Helper()
	machines.ForgetCalls()
	step()
	require.Empty(t, machines.Calls(sim.Changing), "changing calls were made")
}

// talosctl runs the real talosctl in the stack's folder.
func (s *stack) talosctl(t *testing.T, args ...string) result {
	t.Helper()
	command := exec.CommandContext(t.Context(), simtest.Talosctl(t), args...)
	command.Dir, command.Env = s.dir, s.env
	output, err := command.CombinedOutput()
	return result{t: t, command: "talosctl " + strings.Join(args, " "), output: string(output), err: err}
}

// useExample makes a folder of examples/ the program. Its config keys get the
// addresses of the machines in turn, and vip a spare one, which is returned.
func (s *stack) useExample(name string, keys ...string) (vip string) {
	s.t.Helper()
	example, err := os.ReadFile(filepath.Join(root, "examples", name, "Pulumi.yaml"))
	require.NoError(s.t, err)
	s.useProject(string(example))
	vip = s.machines.SpareAddress()
	settings := []string{"config", "set-all", "--plaintext", "vip=" + vip, "--plaintext", unprotected}
	for i, key := range keys {
		settings = append(settings, "--plaintext", key+"="+s.machines.Address(i))
	}
	s.pulumi(settings...).succeeds()
	return vip
}

// talosctlHealth runs talosctl's own health check, on the machines with these numbers.
func (s *stack) talosctlHealth(t *testing.T, talosconfig string, controlPlanes, workers []int) result {
	t.Helper()
	addresses := func(numbers []int) string {
		var list []string
		for _, i := range numbers {
			list = append(list, s.machines.Address(i))
		}
		return strings.Join(list, ",")
	}
	first := s.machines.Address(controlPlanes[0])
	return s.talosctl(t, "--talosconfig", s.write("talosconfig", talosconfig), "--nodes", first, "health", "--server=false", "--wait-timeout", "2m",
		"--control-plane-nodes="+addresses(controlPlanes), "--worker-nodes="+addresses(workers))
}
