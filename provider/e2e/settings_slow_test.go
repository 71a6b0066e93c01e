//go:build slow

package e2e

import (
	"testing"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestAPreviewRefusesWhatWouldStopANodeAndRepeatsWhatIsNotInForce(t *testing.T) {
	t.Parallel()
	const file = `patches: [{machine: {files: [{path: /etc/motd, op: create, content: hello}]}}]`
	machines := withoutKubernetes(t, []sim.MachineOptions{{Installed: true, Disks: []sim.Disk{{Name: "sda"}, {Name: "sdb"}}}})
	s := newStack(t, machines)

	t.Log("The machine's address is not known yet.")
	s.declare(clusterOf(file, `nodes: {cp-1: {role: controlplane, address: `+later("@0", "vm")+`}}`), resource("vm", "Secrets"))
	offline(t, machines, func() { s.preview().fails("cp-1: machine.files[0].path (/etc/motd) is created outside /var") })

	s.declare(clusterOf(untilEtcd, `nodes: {cp-1: {role: controlplane, address: @0, installDisk: /dev/sdb}}`))
	s.up().succeeds("cp-1: Talos is installed on /dev/sda")
	offline(t, machines, func() {
		s.preview("--expect-no-changes").succeeds("cp-1: Talos is installed on /dev/sda", "set reinstall")
	})
}
