package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// joinID is the ChangeID of a node that has yet to become a working member.
const joinID = "join"

// claim puts the current mark on the nodes that lack it, before anything else
// is done to them. It also commits a config that a killed run left on trial:
// the node answers, so the trial has succeeded.
func claim(s *state) (tasks []task) {
	for _, n := range s.nodes {
		if !s.needsClaim(n) {
			continue
		}
		step := markStep(s, n, "mark "+n.Name+" as this resource's")
		if s.Unadopted(n.Node) {
			step.Text = "adopt " + n.Name
		}
		if s.SelfConfigured(n.Node) {
			step.Warning = selfConfigured(n)
		}
		tasks = append(tasks, n.task(phaseClaim, step))
	}
	return tasks
}

func (s *state) needsClaim(n *node) bool {
	if !s.usable(n) {
		return false
	}
	have := n.Machine.Config.Mark
	return !sameMark(have, n.mark) || !s.bootstrapped && !s.progress.Offline && have.Founder != n.mark.Founder
}

func markStep(s *state, n *node, text string) Step {
	step := n.step(Claim, text)
	step.Config, step.Mark = n.Machine.Config, n.mark
	if s.Unadopted(n.Node) {
		step.Begin = func(r *cluster.Record) { r.Adopted, r.Adopting = true, true }
	}
	return step
}

// join configures the blank machines. The successor of a working node is listed
// by removeLive, behind that node.
func join(s *state) (tasks []task) {
	needs := s.needControlPlanes()
	for _, n := range s.nodes {
		behindLeaver := n.Predecessor != nil && s.InService(n.Predecessor)
		if n.Blank() && !n.Spec.Paused && !s.progress.has(n.who(), Configure) && !behindLeaver {
			tasks = append(tasks, task{phase: phaseJoin, steps: []Step{configure(s, n)}, node: n, needs: cmp.Or(needs, s.awaitTokens(n))})
		}
	}
	return tasks
}

// needControlPlanes keeps a worker from being configured for a cluster that may
// never exist: until it reaches a control plane it does not answer at all, not
// even to be reset.
func (s *state) needControlPlanes() *Blocker {
	for _, n := range s.controlPlanes {
		switch {
		case s.bootstrapped && n.Machine.Up():
			return nil
		case !s.bootstrapped && n.Machine.Presence == cluster.Silent && !n.Recorded && !n.Spec.Paused:
			return queued("every control plane must answer first")
		}
	}
	if s.bootstrapped && !slices.ContainsFunc(s.Leavers, func(l *inventory.Leaver) bool { return l.ControlPlane() && l.Machine != nil }) {
		// The wait for a control plane has a deadline of its own, unless that is paused.
		if slices.ContainsFunc(s.controlPlanes, func(n *node) bool { return !n.Spec.Paused && !n.Blank() }) {
			return queued("a control plane must answer first")
		}
		return &Blocker{ReachTimeout, "no control plane of the cluster answers", "Bring one back."}
	}
	return nil
}

// displaces reports whether a node takes the name or the address of a leaver.
func displaces(n *node, l *inventory.Leaver) bool {
	sameName := l.Name == n.Name || l.NodeName == cmp.Or(n.final.Hostname, n.Name)
	return sameName || l.Address == n.Spec.Address || l.Indirect && l.Address.Host == n.Spec.PeerHost()
}

func (s *state) waitsForLiveLeaver(n *node) bool {
	return slices.ContainsFunc(s.Leavers, func(l *inventory.Leaver) bool { return s.InService(l) && displaces(n, l) })
}

func configure(s *state, n *node) Step {
	step := n.step(Configure, fmt.Sprintf("configure %s at %s as a %s", n.Name, n.Machine.Address, n.Spec.Role.Noun()))
	if n.Predecessor != nil {
		step.Text = fmt.Sprintf("configure the new %s at %s as a %s", n.Name, n.Machine.Address, n.Spec.Role.Noun())
	}
	if s.progress.Offline && s.Spec.Adopt.Allowed() && n.Predecessor == nil {
		step.Text = fmt.Sprintf("adopt %s at %s, or configure it as a %s if it is blank", n.Name, n.Spec.Address, n.Spec.Role.Noun())
	}
	s.giveJoiningConfig(&step, n, s.joinVersions(n))
	rec := cluster.NodeRecord{
		Role: n.Spec.Role, Address: n.Spec.Address, MaintenanceAddress: n.Spec.MaintenanceAddress, PrivateAddress: n.Spec.PrivateAddress,
		InstanceID: n.Spec.InstanceID, InstallDisk: n.disk, Installer: n.installer,
		RequiredHealth: s.joinedLevel(), ChangeID: joinID,
	}
	if n.Record.Wiped {
		rec = s.wipedRecord(n.Node)
		rec.InstallDisk, rec.Installer = n.disk, n.installer
	}
	step.Begin = func(r *cluster.Record) { r.Nodes[n.Name] = rec }
	return step
}

func (s *state) giveJoiningConfig(step *Step, n *node, components cluster.Components) {
	var err error
	if step.Config, err = s.render(n, s.pinsFor(n), components); err != nil {
		step.Config, step.needs = n.final, &Blocker{Timeout: Fatal, Reason: err.Error()}
	} else if needed := step.Config.On(n.Machine.Talos).Requires; !needed.MetBy(n.Machine.Talos) {
		step.needs = &Blocker{Fatal, fmt.Sprintf("its Talos %s cannot read %s", n.Machine.Talos, needed.Setting), "Take that out of the patches until the node has joined and is upgraded."}
	}
	step.Config, step.Mark = step.Config.On(n.Machine.Talos), n.mark
}

// joinedLevel is the health at which a node has joined.
func (s *state) joinedLevel() cluster.Level { return max(s.waitLevel(), cluster.LevelRegistered) }

// leftEtcd reports whether a declared control plane is no member and has stopped
// trying to be one. It was taken out, as by a removal that was killed and then
// reverted; or Talos gave up its join, which it does after 30 minutes.
func (s *state) leftEtcd(n *node) bool {
	state := n.Machine.Services["etcd"].State
	return n.ControlPlane() && s.usable(n) && s.Etcd.HasQuorum() && n.Member == nil && !s.reinstalls(n) &&
		n.Machine.Etcd.HasData == cluster.No && (state == "Finished" || state == "Failed")
}

// rejoin reboots such control planes: Talos joins etcd only when it boots, and no
// call restarts the service.
func rejoin(s *state) (tasks []task) {
	for _, n := range s.controlPlanes {
		if !s.leftEtcd(n) {
			continue
		}
		step, etcd := n.step(Rejoin, "reboot "+n.Name+", so that it joins etcd again"), n.Machine.Services["etcd"]
		s.giveJoiningConfig(&step, n, n.Machine.Config.Components)
		why := "it has left etcd"
		if etcd.State == "Failed" {
			why = "its etcd has given up joining"
		}
		t := s.rebootToJoin(n, step, why, "Reboot it, or set rollout.allowReboot to true.")
		if etcd.State == "Failed" && s.progress.has(n.who(), Rejoin) {
			t.needs = &Blocker{Fatal, "it was rebooted, and its etcd has failed again (" + etcd.Detail + ")", "Remove the cause; the next update reboots it once more."}
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// rebootToJoin drains a control plane for a step after which it joins etcd.
func (s *state) rebootToJoin(n *node, step Step, why, remedy string) task {
	step.Begin = requireHealth(n.Name, s.joinedLevel(), joinID)
	t := task{phase: phaseJoin, steps: append(drainNode(s, n, "", false), step), node: n, cordons: true}
	if !s.Spec.Rollout.AllowReboot {
		t.needs = &Blocker{Fatal, why + ", and rollout.allowReboot is false", remedy}
	}
	if obstacle := s.wouldNotBoot(n, step); obstacle != "" {
		t.needs = &Blocker{Fatal, why + ", and it would not boot again: " + obstacle, "Set its reinstall to a new value, with a config that an empty machine can boot; or drop it from nodes."}
	}
	return t
}

// joining reports whether a node has yet to become a working member.
func (s *state) joining(n *node) bool {
	switch {
	case n.Spec.Paused, s.reinstalls(n):
		return false
	case n.Blank() || n.Record.MachineID == "" && !n.Machine.Up() || s.leftEtcd(n):
		return true
	}
	return n.Record.ChangeID == joinID && s.level(n) < n.Record.RequiredHealth
}

// firstToJoin is a node of the role that can join before any working one leaves, or nil.
func (s *state) firstToJoin(role cluster.Role) *node {
	return first(s.nodes, func(n *node) bool { return n.Spec.Role == role && s.joining(n) && !s.waitsForLiveLeaver(n) })
}

// newVoter is a control plane that has been configured and does not vote yet, or nil.
func (s *state) newVoter() *node {
	return first(s.controlPlanes, func(n *node) bool {
		configured := s.progress.has(n.who(), Configure) || n.Recorded && !n.Blank()
		return configured && s.joining(n) && !s.Voter(n.Machine) && !s.leftEtcd(n)
	})
}
