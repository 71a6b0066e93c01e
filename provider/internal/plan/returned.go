package plan

import (
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// With STATE empty, Talos takes a config from the platform's user data or from
// talos.config= before it opens maintenance mode, and no API shows the user data.
// Such a leaver comes back from its reset as a node with a new machine ID. It is
// marked as ours, removed once more, and this time powered off.

// leaveID is the ChangeID of a node that is removed.
const leaveID = "leave"

// cameBack is the machine that has configured itself in the place of a leaver and
// bears no mark yet, or nil. Only our own reset makes it the leaver: that of this
// run, or the one that our cordon shows a killed run to have been at. Without
// that, or with another MAC address, the address has passed to somebody else.
func (s *state) cameBack(l *inventory.Leaver) *cluster.Machine {
	macs := []string{l.Record.Seen.MAC}
	if done, wasReset := s.progress.Done[leaverWho(l)][Reset]; wasReset {
		macs = done.Machine.MACs
	} else if !drainedToLeave(s.Snapshot.Kubernetes.Nodes[l.NodeName]) {
		return nil
	}
	for _, address := range []cluster.Address{l.Address, l.MaintenanceAddress} {
		there := s.Snapshot.At(address)
		unmarked := there.Config != nil && there.Config.Mark.Owner == ""
		declared := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.Machine.ID == there.ID })
		same := slices.ContainsFunc(there.MACs, func(mac string) bool { return slices.Contains(macs, mac) })
		if l.Machine == nil && there.Up() && unmarked && same && !declared {
			return there
		}
	}
	return nil
}

func drainedToLeave(node cluster.KubeNode) bool {
	return node.Cordon.ChangeID == leaveID && node.Cordon.State != cluster.Draining
}

// reclaim marks such a machine, so that every later run knows it for the leaver.
func reclaim(s *state, l *inventory.Leaver, machine *cluster.Machine) Step {
	step := leaverStep(l, Claim, "mark "+l.Title()+", which has come back from its reset with a config")
	step.Machine, step.Config = machine, machine.Config
	step.Mark = cluster.Mark{Owner: s.Record.Owner, IntentToken: s.Record.IntentToken, NodesToken: s.Record.NodesToken, Node: l.Name, Returned: "true"}
	return step
}

// returned reports whether a leaver's machine has been reset once already. One whose
// user data is a copy of its old config needs no new mark.
func (s *state) returned(l *inventory.Leaver) bool {
	if l.Machine == nil {
		return false
	}
	done, wasReset := s.progress.Done[leaverWho(l)][Reset]
	return l.Machine.Config.Mark.Returned != "" || wasReset && done.Machine.ID != l.Machine.ID
}

// awaitSecondJoin lets a control plane that came back join etcd before it is taken
// out again. If it joined while it shut down, 1 of 2 voters could be left.
func (s *state) awaitSecondJoin(l *inventory.Leaver) *Blocker {
	done, wasReset := s.progress.Done[leaverWho(l)][Reset]
	since := done.At
	if marked, ok := s.progress.Done[leaverWho(l)][Claim]; ok {
		since, wasReset = marked.At, true
	}
	state := l.Machine.Services["etcd"].State
	settled := l.Machine.Etcd.HasData == cluster.Yes || state == "Finished" || state == "Failed"
	if !l.ControlPlane() || !s.bootstrapped || settled || !wasReset || s.Snapshot.Now.Sub(since) > min(installAfter, s.Spec.Timeouts.Boot) {
		return nil
	}
	return delay("it has come back from its reset, and may be about to join etcd again")
}

func powerOff(l *inventory.Leaver) Step {
	step := leaverStep(l, Reset, fmt.Sprintf("reset %s at %s again, and power it off", l.Title(), l.Machine.Address))
	step.PowerOff = true
	step.Warning = fmt.Sprintf("%s came back from its reset with a config, which it has from its user data or from talos.config=. So it is removed again, and powered off. "+
		"It rejoins the cluster if it is started: delete the machine, or remove that config first.", l.Title())
	return step
}
