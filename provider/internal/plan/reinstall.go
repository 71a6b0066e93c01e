package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// A reinstall has two halves. This file has the first, which ends with the wipe.
// The machine that comes back has no ID, so the second is that of any blank machine
// under a known name: the old Node goes, and the machine is configured.

const beforeReinstall = "before the reinstall"

// checkReinstalls refuses before the first wipe what would stop a node from coming back.
func checkReinstalls(s *state, out *findings) {
	var due, paused []string
	for _, n := range s.nodes {
		switch {
		case !s.reinstalls(n):
		case n.Spec.Paused:
			paused = append(paused, n.Name)
		default:
			due = append(due, n.Name)
			checkReinstall(s, out, n)
		}
	}
	if len(paused) > 0 {
		out.warn("The reinstall of %s is pending: a paused node is wiped by the first update after it is unpaused.", health.List(paused))
	}
	switch {
	case len(due) == 0:
	case !s.Spec.Rollout.AllowReboot:
		out.refuse("reinstall: it would wipe and reboot %s, and rollout.allowReboot is false. Set that to true, or take the new value of reinstall out.", health.List(due))
	case s.progress.Offline:
		out.warn("reinstall: `pulumi up` will wipe %s. All data under /var is lost, but for user volumes.", health.List(due))
	}
}

func checkReinstall(s *state, out *findings, n *node) {
	machine := n.Machine
	keepsData := func(other *node) bool { return other != n && (!other.Spec.Paused || other.Record.Seen.MemberID != 0) }
	if n.ControlPlane() && !slices.ContainsFunc(s.controlPlanes, keepsData) {
		out.refuse("reinstall: %s is the only control plane, so wiping it would wipe the cluster. Add another control plane, "+
			"or set reinstall on the workers alone.", n.Name)
	}
	if !machine.Up() {
		return
	}
	// The machine is held now to what will be asked of it when it is blank.
	if relayed(machine) && n.Spec.MaintenanceAddress.IsZero() {
		out.refuse("reinstall: %s answers only through a control plane, and a wiped machine can only be reached directly. "+
			"Open port 50000 at %s, or set its maintenanceAddress.", n.Name, n.Spec.Address)
	}
	if mac := n.Spec.MAC; mac != "" && len(machine.MACs) > 0 && !slices.Contains(machine.MACs, mac) {
		out.refuse("reinstall: %s has the MAC address %s, not %s, and would be refused once it is blank. Correct its macAddress.", n.Name, health.List(machine.MACs), mac)
	}
	from, to := s.diskMove(n)
	switch platform := machine.Installer.Platform; {
	case to == "":
	case len(machine.Disks) > 0 && !slices.ContainsFunc(machine.Disks, func(disk cluster.Disk) bool { return goesBy(disk, to) }):
		out.refuse("reinstall: %s has no disk %s. Talos is on %s. Set installDisk to one of its disks.", n.Name, to, from)
	case platform != "" && platform != "metal":
		out.refuse("reinstall: %s runs the disk image of %s, so it would have nothing to boot once %s is wiped for the move to %s. "+
			"Set installDisk to %[3]s, or replace the machine.", n.Name, platform, from, to)
	default:
		out.warn("reinstall: to move Talos to %s, all of %s on %s is wiped, user volumes included, and %[1]s is overwritten. "+
			"The machine must then boot Talos from an ISO or the network.", to, from, n.Name)
	}
}

func goesBy(disk cluster.Disk, path string) bool {
	return disk.Path == path || slices.Contains(disk.Links, path)
}

// diskMove names the disk that Talos is on and the one that the program asks for.
// Both are empty unless they are known to differ.
func (s *state) diskMove(n *node) (from, to string) {
	from, to = n.Machine.SystemDisk, n.final.InstallDisk
	if s.progress.Offline {
		// State does not say which disk a link leads to, but Talos was installed by this one.
		if to == n.Record.InstallDisk && strings.HasPrefix(to, "/dev/disk/") {
			return "", ""
		}
		from = cmp.Or(from, n.Record.InstallDisk)
	}
	same := slices.ContainsFunc(n.Machine.Disks, func(disk cluster.Disk) bool { return goesBy(disk, from) && goesBy(disk, to) })
	if n.final.NeedsDisk || from == "" || to == "" || from == to || same {
		return "", ""
	}
	return from, to
}

// reinstall makes a task for each node that is to be wiped and can be. The passes
// that follow see the node with the config that it will join with, so they change
// nothing in place, and upgrade it afterwards like any other.
func (r *rollout) reinstall() (tasks []task) {
	var due []*node
	for _, n := range r.nodes {
		if r.configs[n] != nil && r.reinstalls(n) {
			due, r.listed[n] = append(due, n), true
			r.configs[n] = r.renderAt(n, r.pinsFor(n), r.joinVersions(n), r.out).On(n.talos)
		}
	}
	slices.SortStableFunc(due, func(a, b *node) int { return cmp.Compare(r.priority(a), r.priority(b)) })
	// The first worker is on trial until it is back.
	proven := slices.ContainsFunc(r.nodes[len(r.controlPlanes):], func(n *node) bool { return r.progress.has(n.who(), Wipe) && !r.reinstalls(n) && !r.Wiped(n.Node) })
	for _, n := range due {
		wipe := r.wipe(n)
		wipe.First = !proven
		t := task{phase: phaseReinstall, steps: append(r.takeOut(n), wipe), node: n, cordons: true}
		if r.progress.has(n.who(), Wipe) {
			t.needs = &Blocker{Fatal, "it came back as it was, so the wipe failed", "Look at its console or `talosctl dmesg` for the cause."}
		}
		for i := range t.steps {
			t.steps[i].Occasion = beforeReinstall
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// takeOut empties a node and takes it out of etcd. A member that does not work goes
// before the drain, as it does in a removal.
func (s *state) takeOut(n *node) (steps []Step) {
	if n.Member != nil && !s.Voter(n.Machine) {
		steps = append(steps, s.removeMember(n))
	}
	steps = append(steps, drainNode(s, n, "", s.recovering(n) && !n.cordoned())...)
	if s.Voter(n.Machine) {
		step := n.step(LeaveEtcd, "take "+n.Name+" out of etcd")
		if step.MemberID = n.Machine.Etcd.MemberID; len(s.Etcd.Members) == 2 {
			step.Warning = "Until " + n.Name + " is back, etcd's data is on one control plane alone."
		}
		steps = append(steps, step)
	}
	return steps
}

func (s *state) removeMember(n *node) Step {
	step := n.step(RemoveMember, "remove the etcd member of "+n.Name)
	step.Machine, step.MemberID = s.ServingPeer(n.Machine), n.Member.ID
	return step
}

func (r *rollout) wipe(n *node) Step {
	step := n.step(Wipe, "wipe STATE and EPHEMERAL of "+n.Name+", and join it again")
	// Talos counts as installed while any disk has a META partition, and then ignores the install disk.
	if from, to := r.diskMove(n); to != "" {
		step.WholeDisk, step.Text = true, fmt.Sprintf("wipe the whole disk %s of %s, install Talos on %s, and join it again", from, n.Name, to)
	}
	if have := n.Machine.Config; have.Data != nil && have.Hash != r.configs[n].Hash {
		step.Change.Lines = r.goal.Configs.Diff(have, r.configs[n]).Lines
	}
	step.Graceful = n.Kube.Cordon.State == cluster.Drained && (!n.ControlPlane() || n.Machine.Etcd.HasData == cluster.No)
	step.Begin = requireHealth(n.Name, max(n.Record.RequiredHealth, r.level(n), r.progress.Peak[n.Name]), n.changeID)
	return step
}

// wipedRecord is what state keeps of a node between its two machines: the pins,
// and the health that the new one must reach before the next node is wiped.
func (s *state) wipedRecord(n *inventory.Node) cluster.NodeRecord {
	old := n.Before()
	return cluster.NodeRecord{
		Role: n.Spec.Role, Address: n.Spec.Address, MaintenanceAddress: n.Spec.MaintenanceAddress, PrivateAddress: n.Spec.PrivateAddress,
		InstanceID: n.Spec.InstanceID, Installer: old.Installer, Seen: cluster.Seen{MAC: old.Seen.MAC}, Reinstalled: old.Reinstalled, Wiped: true,
		RequiredHealth: max(old.RequiredHealth, old.Seen.Level, s.Health.Level), ChangeID: joinID,
	}
}

// endpointIsWiped reports whether a control plane that has joined again still
// reaches the API through another that is next to be wiped.
func (s *state) endpointIsWiped() bool {
	return slices.ContainsFunc(s.controlPlanes, func(next *node) bool {
		return s.reinstalls(next) && endpointOf(next) != s.pins.Endpoint && slices.ContainsFunc(s.controlPlanes, func(n *node) bool {
			return s.usable(n) && !s.reinstalls(n) && s.Voter(n.Machine) && n.Machine.Config.Endpoint == endpointOf(next)
		})
	})
}

// noChangeInPlace keeps every config off a machine that is to be wiped. The config
// may be one that the machine would not survive, which is why it is reinstalled.
func noChangeInPlace(c *schedule, t task) *Blocker {
	return queuedIf(t.phase != phaseReinstall && c.reinstalls(t.node), "its reinstall comes first")
}

// canReturn wipes a control plane only if etcd will admit it again. With 1 of 5
// dead, a second may leave, but none may join. And a voter goes only while all
// other control planes vote: 2 of 3 could otherwise be out at once, each having
// left a healthy cluster behind.
func canReturn(c *schedule, t task) *Blocker {
	n := t.node
	if !n.ControlPlane() || !c.bootstrapped {
		return nil
	}
	const remedy = "Bring back the control planes that are down, or drop them from nodes."
	etcd := c.etcd()
	if n.Member != nil {
		etcd, _ = etcd.CanRemove(n.Member.ID)
	}
	if _, verdict := etcd.CanAdd(); !verdict.Allowed {
		return &Blocker{HealthTimeout, "it could not join again: " + verdict.Reason, remedy}
	}
	absent := first(c.controlPlanes, func(other *node) bool {
		return other.Member == nil && !other.Spec.Paused && !c.waitsForLiveLeaver(other)
	})
	if absent != nil && c.Voter(n.Machine) {
		return &Blocker{HealthTimeout, absent.Name + " is no member of etcd", remedy}
	}
	return nil
}

// afterWipe is what else may keep a node silent, if it has been wiped.
func (s *state) afterWipe(n *node) string {
	if !s.reinstalls(n) {
		return ""
	}
	const address = " A wiped machine gets its address by DHCP: if that is another, set maintenanceAddress."
	if s.progress.Done[n.who()][Wipe].WholeDisk {
		return " Its whole disk was wiped, so it has to boot Talos from an ISO or the network." + address
	}
	return address
}

// backUnrecorded reports whether a wiped machine runs a config, and state has yet
// to learn of it. Its settings are judged after that: until then no new value of
// reinstall could reach it, and no config does.
func (s *state) backUnrecorded(n *node) bool {
	return n.Machine.Up() && n.Record.MachineID == "" && s.Wiped(n.Node)
}

func selfConfigured(n *node) string {
	return n.Name + " was wiped, and came back with a config from its user data or from talos.config=. The program's is applied over " +
		"that. What Talos settles at the first boot, such as encryption, follows that source: change or remove it there."
}
