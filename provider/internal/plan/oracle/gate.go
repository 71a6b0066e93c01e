package oracle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// voter reports whether a machine proved just now to be a healthy voter.
func (s *survey) voter(machine *cluster.Machine) bool {
	return machine != nil && machine.Up() && s.etcd.Healthy[machine.Etcd.MemberID] && s.etcd.Has(machine.Etcd.MemberID)
}

// inService reports whether a leaver still does its job, so that its going is a loss.
func (s *survey) inService(l *leaver) bool {
	if l.controlPlane() {
		return s.voter(l.machine)
	}
	return l.machine != nil && l.machine.Up() && (l.machine.Services["kubelet"].Healthy || l.kube.LeaseFresh)
}

// servingPeer is a healthy voter other than except: one that stays, if possible.
func (s *survey) servingPeer(except *cluster.Machine) *cluster.Machine {
	for _, n := range s.nodes {
		if n.machine != except && s.voter(n.machine) {
			return n.machine
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.ours)) {
		if machine := s.ours[id]; machine != except && s.voter(machine) {
			return machine
		}
	}
	return nil
}

// noQuorum says what is wrong with etcd. Unlike health, it counts the leavers.
func (s *survey) noQuorum() string {
	count := len(s.controlPlanes())
	for _, l := range s.leavingControlPlanes() {
		if l.successor == nil {
			count++
		}
	}
	return s.etcd.QuorumCondition(count).Message
}

// tally counts etcd's voters. Learners count for nothing.
type tally struct {
	voters, healthy int
	// down names the voters that are not healthy.
	down []string
}

func (s *survey) tally() tally {
	var t tally
	for _, member := range s.etcd.Members {
		if member.Learner {
			continue
		}
		if t.voters++; s.etcd.Healthy[member.ID] && !s.goingDown(member.ID) {
			t.healthy++
		} else {
			t.down = append(t.down, cmp.Or(s.owner(member), member.Name))
		}
	}
	return t
}

// goingDown reports whether this run is taking a member down, or may be.
func (s *survey) goingDown(id uint64) bool {
	for _, n := range s.nodes {
		if n.member != nil && n.member.ID == id {
			step, running := s.progress.Running[n.who()]
			return s.rebooting(n) || running && disruptive(step.Kind)
		}
	}
	return false
}

func disruptive(kind Kind) bool {
	return slices.Contains([]Kind{Reboot, Upgrade, Try, LeaveEtcd, RemoveMember, Reset}, kind)
}

func (t tally) without(member *cluster.Member, healthy bool) tally {
	if member != nil && !member.Learner {
		if t.voters--; healthy {
			t.healthy--
		}
	}
	return t
}

func (t tally) quorate() bool { return t.healthy >= health.Quorum(t.voters) }

func (t tally) blame() string {
	if len(t.down) == 0 {
		return ""
	}
	return " Not healthy: " + health.List(t.down) + "."
}

// lane lets one control plane at a time be disrupted or join.
func (p *planner) lane(who Who) *Blocker {
	takesLane := func(s Step) bool {
		return s.Role == cluster.ControlPlane && s.Who != who && (disruptive(s.Kind) || s.Kind == Drain || s.Kind == Install || s.Kind == Configure)
	}
	for _, step := range p.progress.Running {
		if takesLane(step) {
			return queued("first: " + step.Text)
		}
	}
	for _, step := range p.plan.Steps {
		if step.Blocked == nil && takesLane(step) {
			return queued("first: " + step.Text)
		}
	}
	for _, n := range p.nodes {
		if n.controlPlane() && n.who() != who && p.rebooting(n) {
			return queued(n.name + " must reboot first")
		}
	}
	return nil
}

// gate is what every step that takes a control plane down must pass: a healthy
// majority of etcd has to remain while it is down. It returns a warning for the
// one case that goes ahead without.
func (p *planner) gate(n *node) (blocker *Blocker, warning string) {
	if blocker := p.lane(n.who()); blocker != nil || !p.bootstrapped {
		return blocker, ""
	}
	remedy := "Restore or replace the control planes that are down, then run `pulumi up` again."
	if !n.machine.Services["etcd"].Running() {
		return nil, "" // It takes no vote with it.
	}
	if !p.etcd.HasQuorum() {
		// An election in progress looks the same as a lost quorum. So the step
		// passes only to undo a change, and only if no member is out of sight.
		if p.repairing(n) && p.etcd.Answering >= len(p.spec.Names(cluster.ControlPlane)) {
			return nil, ""
		}
		return &Blocker{HealthTimeout, p.noQuorum(), remedy}, ""
	}
	t := p.tally()
	left := t.healthy
	if p.voter(n.machine) {
		left--
	}
	switch {
	case left >= health.Quorum(t.voters):
		return nil, ""
	case t.voters <= 2 && left == t.voters-1 && len(p.etcd.Members) == t.voters && len(p.spec.Names(cluster.ControlPlane)) <= 2:
		return nil, fmt.Sprintf("etcd and the Kubernetes API stop while %s is down, since the cluster has only %s. Three would keep them up.",
			n.name, health.Count(t.voters, "control plane"))
	}
	return &Blocker{HealthTimeout, fmt.Sprintf("taking it down would leave %d of %d etcd members healthy, and quorum needs %d.%s",
		left, t.voters, health.Quorum(t.voters), t.blame()), remedy}, ""
}

// removalGate judges the removal of a member by the cluster that it leaves behind.
func (p *planner) removalGate(l *leaver) *Blocker {
	if blocker := p.lane(l.who()); blocker != nil || !p.bootstrapped {
		return blocker
	}
	remedy := "Bring back the control planes that are down, or drop them too."
	if !p.etcd.HasQuorum() {
		return &Blocker{HealthTimeout, p.noQuorum(), remedy}
	}
	if after := p.tally().without(l.member, p.voter(l.machine)); l.member != nil && !after.quorate() {
		return &Blocker{HealthTimeout, after.shortfall(), remedy}
	}
	servesAPI := func(m *cluster.Machine) bool { return p.voter(m) && m.StaticPods[cluster.APIServer].Ready }
	another := func(m *cluster.Machine) bool { return m.ID != l.machine.ID && servesAPI(m) }
	if servesAPI(l.machine) && !slices.ContainsFunc(slices.Collect(maps.Values(p.ours)), another) {
		return &Blocker{HealthTimeout, "it runs the only API server that works", "Repair the API server of a control plane that stays; if a config change broke it, revert that change."}
	}
	return nil
}

func (t tally) shortfall() string {
	return fmt.Sprintf("that would leave %d of %d etcd members healthy, and quorum needs %d.%s", t.healthy, t.voters, health.Quorum(t.voters), t.blame())
}

// admission lets a control plane join. Dead members go first: with two of three
// alive, a fourth voter raises quorum to three, and a failed join would then
// stop the cluster. etcd itself admits nobody while a voter is down.
func (p *planner) admission() *Blocker {
	if blocker := p.lane(Who{}); blocker != nil {
		return blocker
	}
	for _, l := range p.leavers {
		if l.controlPlane() && !p.inService(l) && (l.member != nil || l.machine != nil) {
			return queued(l.title() + " must be out first")
		}
	}
	if blocker := p.behindNewVoters(); blocker != nil {
		return blocker
	}
	remedy := "Bring back the control planes that are down, or drop them from nodes."
	if !p.etcd.HasQuorum() {
		return &Blocker{HealthTimeout, p.noQuorum(), remedy}
	}
	if t := p.tally(); t.healthy < len(p.etcd.Members) {
		return &Blocker{HealthTimeout, fmt.Sprintf("etcd admits a member only while all are healthy voters, and %d of %d are.%s", t.healthy, len(p.etcd.Members), t.blame()), remedy}
	}
	return nil
}

// behindNewVoters waits for the control planes that were configured to be healthy voters.
func (p *planner) behindNewVoters() *Blocker {
	for _, n := range p.nodes {
		_, configured := p.progress.did(n.who(), Configure)
		if n.controlPlane() && p.joining(n) && !p.voter(n.machine) && (configured || n.recorded && !n.blank()) && !p.leftEtcd(n) {
			return p.behindJoin(n)
		}
	}
	return nil
}

// forecastQuorum walks through the changes of membership in the order in which
// they would run, and says why one would not pass, before any is made.
func (p *planner) forecastQuorum() string {
	var leaving []*leaver
	for _, l := range p.leavers {
		if l.controlPlane() && (l.member != nil || !p.etcd.HasQuorum() || p.etcd.Split) {
			leaving = append(leaving, l)
		}
	}
	if !p.bootstrapped || len(leaving) == 0 {
		return ""
	}
	if !p.etcd.HasQuorum() {
		return fmt.Sprintf("cannot remove %s: %s. Bring back a majority of the control planes; if they are lost for good, %s. The cluster is never bootstrapped a second time.",
			leaving[0].title(), p.noQuorum(), p.wayBack())
	}
	if p.etcd.Split {
		return fmt.Sprintf("cannot remove %s: %s, and it is not clear which holds your data. %s", leaving[0].title(), p.noQuorum(), health.Finding{Condition: p.etcd.QuorumCondition(0)}.Remedy())
	}
	t := p.tally()
	var healthy []*leaver
	for _, l := range leaving {
		if p.voter(l.machine) {
			healthy = append(healthy, l)
			continue
		}
		t = t.without(l.member, false)
		t.down = slices.DeleteFunc(slices.Clone(t.down), func(name string) bool { return name == l.title() })
	}
	// Nobody can join while a voter is down, so then the newcomers are no help.
	for _, n := range p.nodes {
		if n.controlPlane() && p.joining(n) && (n.member == nil || n.member.Learner) && !p.waitsForHealthyLeaver(n) && t.healthy == t.voters {
			t.voters, t.healthy = t.voters+1, t.healthy+1
		}
	}
	slices.SortStableFunc(healthy, replacedFirst)
	for _, l := range healthy {
		if t = t.without(l.member, true); t.voters == 0 {
			return fmt.Sprintf("cannot remove %s: it is the last member of etcd, and no new control plane can join before it leaves. Declare one under a name and address of its own.", l.title())
		} else if !t.quorate() {
			return fmt.Sprintf("cannot remove %s: %s Bring back the control planes that are down, or drop them in its place.", l.title(), t.shortfall())
		}
		succeeded := slices.ContainsFunc(p.controlPlanes(), func(n *node) bool { return p.joining(n) && p.displaces(n, l) })
		if succeeded && t.healthy == t.voters {
			t.voters, t.healthy = t.voters+1, t.healthy+1
		}
	}
	return ""
}
