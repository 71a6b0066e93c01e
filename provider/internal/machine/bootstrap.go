package machine

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// owesBootstrap reports whether the other control planes must be looked at.
func (r *run) owesBootstrap() bool {
	return len(r.spec.ControlPlanes) > 0 && (!r.record.Bootstrapped || r.founder != nil)
}

// nextForEtcd picks the move that starts etcd, once in a cluster's life. The
// snapshot must cover every control plane and the Kubernetes API.
//
// The founder is always the first of the sorted list, whichever resource asks.
// So two resources that both bootstrap reach the same machine, and Talos turns
// the second away. An accepted request lives only in memory, so it is made again
// after a reboot and by the next run, until etcd's data is seen.
func (r *run) nextForEtcd(snapshot cluster.Snapshot) move {
	founder := snapshot.At(r.spec.ControlPlanes[0])
	exists := snapshot.Kubernetes.Answered
	for _, address := range r.spec.ControlPlanes {
		exists = exists || snapshot.At(address).Etcd.HasData == cluster.Yes
	}
	r.record.Bootstrapped = r.record.Bootstrapped || exists
	pending := r.founder != nil && r.founder.BootID == founder.BootID
	switch {
	case r.record.Bootstrapped && (r.founder == nil || founder.Etcd.Voting()):
		return move{verb: finish}
	case pending && inventory.BootstrapFailed(founder, snapshot.Now.Sub(r.foundedAt)):
		return move{verb: refuse, text: fmt.Sprintf("%s accepted the bootstrap, and etcd failed to start (%s). Remove the cause; the next update asks it again", founder.Address, founder.Services["etcd"].Detail)}
	case r.record.Bootstrapped || pending || founder.Services["etcd"].Running():
		return waitFor("Read `talosctl service etcd` and `talosctl logs etcd` on that machine.", "etcd was bootstrapped on %s and has not started (%s)", founder.Address, etcdProblem(founder))
	}

	found := map[string]cluster.Address{}
	for _, address := range r.spec.ControlPlanes {
		if reason := unfitControlPlane(snapshot.At(address), found); reason != "" {
			return move{verb: refuse, text: "bootstrap.controlPlanes: " + reason}
		}
	}
	for _, address := range r.spec.ControlPlanes {
		if reason := inventory.BootstrapBlocker(snapshot.At(address)); reason != "" {
			return waitFor("Every control plane must be configured and answer before the first bootstrap, so no other control plane's resource may depend on this one.",
				"the control plane at %s is no proof that etcd is new: %s", address, reason)
		}
	}
	return move{verb: bootstrap, machine: founder, text: "bootstrap etcd on " + founder.Address.String()}
}

// unfitControlPlane says why a machine cannot be one of the listed control
// planes, or is empty. found holds the machines that were listed before it.
func unfitControlPlane(machine *cluster.Machine, found map[string]cluster.Address) string {
	twin, listed := found[machine.ID]
	switch {
	case machine.Presence == cluster.Foreign:
		return inventory.Mismatch(cluster.ControlPlane, "", machine)
	case !machine.Up():
		return ""
	case machine.Config.Role != cluster.ControlPlane:
		return fmt.Sprintf("the machine at %s is the worker %s. List only the control planes", machine.Address, machine.Hostname)
	case machine.Config.Mark.Owner != "":
		return fmt.Sprintf("the machine at %s is the node %s of a Cluster resource, which does its own bootstrap. Remove bootstrap", machine.Address, machine.Hostname)
	case listed:
		return fmt.Sprintf("%s and %s are the same machine. Give each control plane's own address, never a VIP", twin, machine.Address)
	}
	found[machine.ID] = machine.Address
	return ""
}
