package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/quorum"
)

// checkIdentities refuses to write to any machine but the one that is meant.
func checkIdentities(s *state, out *findings) {
	claimed := map[string]*node{}
	for _, n := range s.nodes {
		machine, other := n.Machine, s.OtherName(n.Node)
		// A later check may refuse what such a machine has settled on.
		if s.SelfConfigured(n.Node) {
			out.warn("%s", selfConfigured(n))
		}
		switch reason := inventory.Mismatch(n.Spec.Role, n.Spec.MAC, machine); {
		case n.Spec.Paused && other == "":
		case reason != "":
			out.refuse("%s: %s.", n.Name, reason)
		case other != "":
			out.refuse("%s: the machine at %s is the node %s. Correct the address; to rename a node, drop it in one `pulumi up` and add it in the next.", n.Name, machine.Address, other)
		default:
			proof := cmp.Or(machine.ID, machine.Certificate)
			if twin := claimed[proof]; twin != nil && proof != "" {
				out.refuse("%s at %s and %s at %s are the same machine. Give each node a machine of its own.", twin.Name, twin.Machine.Address, n.Name, machine.Address)
			}
			claimed[proof] = n
			if n.Predecessor != nil {
				checkReplacement(s, out, n, n.Predecessor)
			}
		}
	}
}

func checkReplacement(s *state, out *findings, n *node, old *inventory.Leaver) {
	controlPlanes := 0
	for _, rec := range s.Record.Nodes {
		if rec.Role == cluster.ControlPlane && rec.MachineID != "" {
			controlPlanes++
		}
	}
	switch {
	case old.ControlPlane() && s.bootstrapped && controlPlanes == 1 && len(s.Etcd.Members) <= 1:
		out.refuse("%s is the only control plane, so it cannot leave before the new machine at %s joins. "+
			"If the old machine still runs, declare the new one under a new name. If it is lost, %s.", n.Name, n.Machine.Address, s.wayBack())
	case old.Machine != nil && s.InService(old) && !n.NewInstance:
		out.refuse("%s: another machine answers at %s, but the one on record is healthy at %s. "+
			"Correct the address; to replace the machine, change instanceId or declare the new one under a new name.", n.Name, n.Machine.Address, old.Machine.Address)
	}
}

// checkRemovals refuses the removals that the program itself forbids.
func checkRemovals(s *state, out *findings) {
	for _, input := range [][2]string{{"kubernetesEndpoint", s.Spec.KubernetesEndpoint}, {"kubeconfigEndpoint", s.Spec.KubeconfigEndpoint}} {
		if l := s.LeavingHost(input[1]); l != nil {
			out.refuse("cannot remove %s: %s (%s) names it. Point %[2]s at a control plane that stays, in this update or an earlier one.", l.Title(), input[0], input[1])
		}
	}
	// Nodes that join during the run are recorded, and would change the numbers.
	if len(s.progress.Running)+len(s.progress.Done) > 0 {
		return
	}
	if objection := s.Spec.ObjectionToRemovals(s.Record); objection != "" {
		out.refuse("%s", objection)
	}
}

// checkQuorum refuses an update that etcd would stop halfway. A preview has only
// old news of health, so it warns.
func checkQuorum(s *state, out *findings) {
	switch reason := cmp.Or(forecastRemovals(s), forecastLoss(s)); {
	case reason == "":
	case s.progress.Offline:
		out.warn("%s", reason)
	default:
		out.refusals, out.transient = []string{reason}, true
	}
}

// forecastRemovals asks etcd's questions in the order in which the members would
// leave and join, and says why one would not pass, before any is made.
func forecastRemovals(s *state) string {
	known := s.Etcd.HasQuorum() && !s.Etcd.Split
	leaving := slices.DeleteFunc(s.LeavingControlPlanes(), func(l *inventory.Leaver) bool { return known && l.Member == nil })
	if !s.bootstrapped || len(leaving) == 0 {
		return ""
	}
	etcd := s.etcd().Voters()
	if !s.Etcd.HasQuorum() {
		return s.removalWithoutQuorum(leaving[0])
	}
	if s.Etcd.Split {
		return fmt.Sprintf("cannot remove %s: %s, and it is not clear which holds your data. %s", leaving[0].Title(), etcd.Problem, health.Finding{Condition: s.Etcd.QuorumCondition(0)}.Remedy())
	}
	for _, l := range leaving {
		if !s.InService(l) {
			etcd, _ = etcd.CanRemove(l.Member.ID)
		}
	}
	// A newcomer that etcd does not admit is no help, and no reason to refuse.
	for _, n := range s.controlPlanes {
		if s.joining(n) && (n.Member == nil || n.Member.Learner) && !s.waitsForLiveLeaver(n) {
			etcd, _ = etcd.CanAdd()
		}
	}
	for _, l := range s.liveLeavers(leaving) {
		var verdict quorum.Verdict
		if etcd, verdict = etcd.CanRemove(l.Member.ID); len(etcd.Members) == 0 {
			return fmt.Sprintf("cannot remove %s: it is the last member of etcd, and no new control plane can join before it leaves. Declare one under a name and address of its own.", l.Title())
		} else if !verdict.Allowed {
			return fmt.Sprintf("cannot remove %s: %s Bring back the control planes that are down, or drop them in its place.", l.Title(), verdict.Reason)
		}
		if slices.ContainsFunc(s.controlPlanes, func(n *node) bool { return s.joining(n) && displaces(n, l) }) {
			etcd, _ = etcd.CanAdd()
		}
	}
	return ""
}

// forecastLoss says why etcd cannot regain its quorum, where the machines prove it.
func forecastLoss(s *state) string {
	if !s.showsLoss() || s.progress.Offline {
		return ""
	}
	var emptied []string
	members := 0
	for _, n := range s.controlPlanes {
		if n.Record.Seen.MemberID == 0 && inventory.RestoreMark(n.Machine) == "" {
			continue
		}
		// An etcd that has just been started has yet to write its data.
		if members++; n.Machine.Up() && n.Machine.Etcd.HasData == cluster.No && !n.Machine.Services["etcd"].Running() {
			emptied = append(emptied, n.Name)
		}
	}
	if members == 0 || members-len(emptied) >= health.Quorum(members) {
		return ""
	}
	if !s.lossStands() {
		return fmt.Sprintf("etcd has not started on %s.", health.List(emptied))
	}
	return fmt.Sprintf("etcd has no quorum, and its data is gone from %s. The cluster is never bootstrapped a second time: %s.", health.List(emptied), s.wayBack())
}

// wayBack is what remains when etcd has lost its quorum for good.
func (s *state) wayBack() string {
	if s.Spec.Restore != nil && s.restoreID() == "" {
		return "rebuild etcd from a snapshot with restore, under a new id, since the present one is spent"
	}
	return "rebuild etcd from a snapshot with restore"
}
