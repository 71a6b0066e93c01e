package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const (
	// aimJoin is the ChangeID of a node that has yet to become a working member.
	aimJoin = "join"
	// leaveMaintenance is how long a machine may still look blank after it has
	// accepted its config.
	leaveMaintenance = 15 * time.Second
)

// awaitNodes waits for every node that cannot be worked on yet. Such a node
// holds up no other, unless the gate or a rollout says so.
func (p *planner) awaitNodes() {
	for _, n := range p.nodes {
		if blocker := p.absence(n); blocker != nil && !n.spec.Paused {
			p.add(blocker, n.step(Await, "wait for "+n.name))
		}
	}
}

func (p *planner) absence(n *node) *Blocker {
	machine := n.machine
	configured, justConfigured := p.progress.did(n.who(), Configure)
	_, rebooted := p.progress.did(n.who(), Reboot)
	_, upgraded := p.progress.did(n.who(), Upgrade)
	_, wiped := p.progress.did(n.who(), WipeEtcd)
	const atConsole = "Look at its console."
	switch {
	case n.blank() && justConfigured && machine.Certificate != configured.Machine.Certificate && p.snapshot.Now.Sub(configured.At) > leaveMaintenance:
		return &Blocker{Fatal, "it accepted its config and came back in maintenance mode, so the installation failed",
			"Look at its console, and check its disk, its boot order and that it can pull " + configured.Config.InstallerImage + "."}
	case n.blank() && justConfigured:
		return &Blocker{BootTimeout, "it accepted its config and is still in maintenance mode", atConsole}
	case n.blank():
		return nil
	case machine.Presence == cluster.Silent && n.recorded && n.rec.MachineID == "":
		return &Blocker{BootTimeout, fmt.Sprintf("it was sent its config and does not answer at %s yet (%s)", n.spec.Address, machine.Problem),
			"Look at its console. A worker answers only once it can reach a control plane on port 50001."}
	case machine.Presence == cluster.Silent && (rebooted || upgraded || wiped || n.kube.Cordon.ChangeID == n.aim):
		return &Blocker{BootTimeout, fmt.Sprintf("it has not come back from its reboot at %s (%s)", n.spec.Address, machine.Problem), atConsole + " " + wayOn}
	case machine.Presence == cluster.Silent:
		return p.silence(n)
	case p.rebooting(n):
		return &Blocker{BootTimeout, "it was told to reboot and has not gone down", atConsole}
	case !machine.Up():
		return &Blocker{BootTimeout, "it is " + cmp.Or(machine.Stage, "starting"), atConsole}
	case machine.Address != n.spec.Address && machine.Config.Hash == n.final.Hash:
		return &Blocker{ReachTimeout, fmt.Sprintf("it answers at %s, but not at its address %s", machine.Address, n.spec.Address),
			"Correct address, or add a patch that gives the machine that address."}
	}
	return nil
}

// wayOn is what can be done about a node that stays down.
const wayOn = "If it is gone for good, drop it from nodes; to go on without it, set paused on it."

func (p *planner) silence(n *node) *Blocker {
	blocker := &Blocker{ReachTimeout, fmt.Sprintf("Talos does not answer at %s (%s)", n.machine.Address, n.machine.Problem),
		"Check the address, the machine's power and that port 50000 is open. " + wayOn}
	if n.controlPlane() && p.bootstrapped && !p.etcd.HasQuorum() {
		blocker.Remedy = "Check the address, the machine's power and that port 50000 is open. If a majority of the control planes is lost for good, " + p.wayBack() + "."
	}
	if waiting := p.snapshot.At(n.spec.MaintenanceAddress); waiting.Presence == cluster.Blank {
		blocker.Remedy = fmt.Sprintf("A blank machine with another MAC address answers at %s. If it is meant to replace %s, set macAddress or change instanceId.", waiting.Address, n.name)
	}
	return blocker
}

// join configures the blank machines: all at once in a new cluster, and later
// the workers at once and the control planes one at a time.
func (p *planner) join() {
	noCluster := p.needControlPlanes()
	for _, n := range p.nodes {
		if _, done := p.progress.did(n.who(), Configure); !n.blank() || n.spec.Paused || done {
			continue
		}
		if n.predecessor != nil && p.inService(n.predecessor) {
			continue // retireHealthy lists it behind its predecessor.
		}
		blocker := first(p.behindPredecessors(n), noCluster)
		if blocker == nil && n.controlPlane() && p.bootstrapped {
			blocker = p.admission()
		}
		p.add(blocker, p.configure(n))
	}
}

// needControlPlanes keeps a worker from being configured for a cluster that may
// never exist: until it reaches a control plane it does not answer at all, not
// even to be reset.
func (p *planner) needControlPlanes() *Blocker {
	for _, n := range p.nodes {
		switch {
		case !n.controlPlane():
		case p.bootstrapped && n.machine.Up():
			return nil
		case !p.bootstrapped && n.machine.Presence == cluster.Silent && !n.recorded && !n.spec.Paused:
			return queued("every control plane must answer first")
		}
	}
	if p.bootstrapped && !slices.ContainsFunc(p.leavers, func(l *leaver) bool { return l.controlPlane() && l.machine != nil }) {
		// The wait for a control plane has a deadline of its own, unless that is paused.
		if slices.ContainsFunc(p.controlPlanes(), func(n *node) bool { return !n.spec.Paused && !n.blank() }) {
			return queued("a control plane must answer first")
		}
		return &Blocker{ReachTimeout, "no control plane of the cluster answers", "Bring one back."}
	}
	return nil
}

// behindPredecessors holds a node back while a leaver still has its name or
// address. Talos would evict an etcd member of the same hostname unasked.
func (p *planner) behindPredecessors(n *node) *Blocker {
	for _, l := range p.leavers {
		if p.displaces(n, l) {
			return queued(l.title() + " must be out first")
		}
	}
	return nil
}

func (p *planner) displaces(n *node, l *leaver) bool {
	sameName := l.Name == n.name || l.NodeName == cmp.Or(n.final.Hostname, n.name)
	return sameName || l.Address == n.spec.Address || l.Indirect && l.Address.Host == n.spec.PeerHost()
}

func (p *planner) configure(n *node) Step {
	step := n.step(Configure, fmt.Sprintf("configure %s at %s as a %s", n.name, n.machine.Address, n.spec.Role.Noun()))
	if n.predecessor != nil {
		step.Text = fmt.Sprintf("configure the new %s at %s as a %s", n.name, n.machine.Address, n.spec.Role.Noun())
	}
	if p.progress.Offline && p.spec.Adopt.Allowed() && n.predecessor == nil {
		step.Text = fmt.Sprintf("adopt %s at %s, or configure it as a %s if it is blank", n.name, n.spec.Address, n.spec.Role.Noun())
	}
	p.giveJoiningConfig(&step, n, p.joinVersions(n))
	rec := cluster.NodeRecord{
		Role: n.spec.Role, Address: n.spec.Address, MaintenanceAddress: n.spec.MaintenanceAddress, PrivateAddress: n.spec.PrivateAddress,
		InstanceID: n.spec.InstanceID, InstallDisk: n.disk, Installer: n.installer,
		RequiredHealth: p.joinedLevel(), ChangeID: aimJoin,
	}
	step.Begin = func(r *cluster.Record) { r.Nodes[n.name] = rec }
	return step
}

func (p *planner) giveJoiningConfig(step *Step, n *node, components cluster.Components) {
	var err error
	if step.Config, err = p.goal.Configs.Render(p.rendering(n, p.pinsFor(n), components)); err != nil {
		step.Config, step.Blocked = n.final, &Blocker{Timeout: Fatal, Reason: err.Error()}
	}
	step.Mark = n.mark
}

// joinedLevel is the health at which a node has joined.
func (p *planner) joinedLevel() cluster.Level {
	return max(cmp.Or(p.spec.WaitFor, defaultLevel(p.nodes[0].final)), cluster.LevelRegistered)
}

// leftEtcd reports whether a declared control plane was taken out of etcd, as by
// a removal that was killed and then reverted.
func (p *planner) leftEtcd(n *node) bool {
	return n.controlPlane() && p.usable(n) && p.etcd.HasQuorum() && n.member == nil &&
		n.machine.Etcd.HasData == cluster.No && n.machine.Services["etcd"].State == "Finished"
}

// rejoin reboots such control planes: Talos joins etcd only when it boots.
func (p *planner) rejoin() {
	for _, n := range p.nodes {
		if !p.leftEtcd(n) {
			continue
		}
		n.listed, n.keepsCordon = true, true
		step := n.step(Reboot, "reboot "+n.name+", so that it joins etcd again")
		// It is no trial of a config, for other nodes to rely on.
		step.Change.Harmless = true
		p.giveJoiningConfig(&step, n, n.machine.Config.Components)
		owes := p.joinedLevel()
		step.Begin = func(r *cluster.Record) {
			rec := r.Nodes[n.name]
			rec.RequiredHealth, rec.ChangeID = owes, aimJoin
			r.Nodes[n.name] = rec
		}
		blocker := p.admission()
		if !p.spec.Rollout.AllowReboot {
			blocker = &Blocker{Fatal, "it has left etcd, and rollout.allowReboot is false", "Reboot it, or set rollout.allowReboot to true."}
		}
		if drain := n.step(Drain, "drain "+n.name); p.drainable(n) && !p.drained(n.machine, n.kube) {
			p.add(blocker, p.evict(drain, false), step)
		} else {
			p.add(blocker, step)
		}
	}
}

func (p *planner) peerHost(machine *cluster.Machine) string {
	for _, n := range p.controlPlanes() {
		if n.machine == machine {
			return n.spec.PeerHost()
		}
	}
	for _, l := range p.leavers {
		if l.machine == machine {
			return cmp.Or(l.rec.PrivateAddress.Host, machine.Address.Host)
		}
	}
	return machine.Address.Host
}

// joining reports whether a node has yet to become a working member.
func (p *planner) joining(n *node) bool {
	switch {
	case n.spec.Paused:
		return false
	case n.blank() || n.rec.MachineID == "" && !n.machine.Up() || p.leftEtcd(n):
		return true
	}
	return n.rec.ChangeID == aimJoin && p.level(n) < n.rec.RequiredHealth
}

// behindJoin holds something back until a joining node works, and makes sure
// that the wait has a deadline.
func (p *planner) behindJoin(n *node) *Blocker {
	if n.machine.Up() && !slices.ContainsFunc(p.plan.Steps, func(s Step) bool { return s.Kind == Await && s.Who == n.who() }) {
		blocker := first(p.behind(func(s Step) bool { return s.Kind == Bootstrap }), &Blocker{HealthTimeout, n.report.Lacks.Message, n.report.Lacks.Remedy()})
		p.add(blocker, n.step(Await, "wait for "+n.name+" to join"))
	}
	return queued(n.name + " must join first")
}
