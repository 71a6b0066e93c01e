package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// awaitNodes waits for every node that cannot be worked on yet. Such a node
// holds up no other, unless a rule says so.
func awaitNodes(s *state) (tasks []task) {
	for _, n := range s.nodes {
		if blocker := s.absence(n); blocker != nil && !n.Spec.Paused {
			tasks = append(tasks, waitFor(n.step(Await, "wait for "+n.Name), blocker))
		}
	}
	return tasks
}

// wayOn is what can be done about a node that stays down.
func (s *state) wayOn() string {
	if s.goal.Lineage.Rotating() {
		return " The rotation would cut it off, so that waits, and the old credentials may still work. If it is gone for good, drop it from nodes."
	}
	return " If it is gone for good, drop it from nodes; to go on without it, set paused on it."
}

// absence gives the inventory's diagnosis a deadline, and the remedies that only a cluster has.
func (s *state) absence(n *node) *Blocker {
	if off := s.poweredOff(n); off != nil {
		return off
	}
	expected := inventory.Expected{Sent: n.Recorded && n.Record.MachineID == ""}
	expected.Rebooted, expected.SameBoot = s.rebooted(n)
	expected.Rebooted = expected.Rebooted || s.inResize(n) || n.Kube.Cordon.ChangeID == n.changeID
	if done, ok := s.progress.Done[n.who()][Configure]; ok {
		expected.Configured, expected.ConfiguredAt, expected.Installer = done.Machine, done.At, done.Config.InstallerImage
		expected.AtHome = s.Snapshot.At(n.Spec.Address).Install
	}
	// Until it has its config, a node may not have the address that a patch gives it.
	if n.Machine.Up() && n.Machine.Config.Hash == n.final.Hash {
		expected.Address = n.Spec.Address
	}
	absence := inventory.Diagnose(n.Machine, expected, s.Snapshot.Now)
	blocker := &Blocker{BootTimeout, absence.Reason, absence.Remedy}
	switch absence.Cause {
	case inventory.Present:
		return nil
	case inventory.InstallFailed:
		blocker.Timeout = Fatal
	case inventory.SilentAfterConfig:
		blocker.Remedy += " A worker answers only once it can reach a control plane on port 50001."
		if !n.ControlPlane() && s.noControlPlaneInstalled() {
			return queued("no control plane could be installed")
		}
	case inventory.SilentAfterReboot:
		blocker.Remedy += s.afterWipe(n) + s.wayOn()
	case inventory.Misplaced:
		blocker.Timeout = ReachTimeout
	case inventory.Unreachable:
		blocker.Timeout = ReachTimeout
		switch waiting := s.Snapshot.At(n.Spec.MaintenanceAddress); {
		case waiting.Presence == cluster.Blank:
			blocker.Remedy = fmt.Sprintf("A blank machine with another MAC address answers at %s. If it is meant to replace %s, set macAddress or change instanceId.", waiting.Address, n.Name)
		case n.ControlPlane() && s.lostFor(min(SecondLook, s.Spec.Timeouts.Reach/2)):
			blocker.Remedy += " If a majority of the control planes is lost for good, " + s.wayBack() + "."
		default:
			blocker.Remedy += s.wayOn()
		}
	}
	return blocker
}

// awaitFormer waits for the nodes that were dropped before state knew of them.
// One that a killed run configured would otherwise join once this run is over.
func awaitFormer(s *state) (tasks []task) {
	for _, former := range s.goal.Former {
		l := &inventory.Leaver{Stray: former}
		step, there := leaverStep(l, Await, "wait for "+l.Name), s.Snapshot.At(l.Address)
		switch {
		case s.progress.Offline || former.DroppedIn <= s.Record.Swept:
		case s.progress.has(step.Who, Forget) || s.progress.has(step.Who, Reset):
		case slices.ContainsFunc(s.Leavers, func(other *inventory.Leaver) bool { return other.Name == l.Name }):
		case slices.ContainsFunc(s.nodes, func(n *node) bool { return n.Name == l.Name || n.Spec.Address == l.Address }):
		case there.Presence == cluster.Ours && there.ID == "":
			tasks = append(tasks, waitFor(step, busy(there)))
		case there.Presence == cluster.Silent && s.Snapshot.Now.Sub(there.SilentSince) < min(installAfter, s.Spec.Timeouts.Reach):
			tasks = append(tasks, waitFor(step, delay("an earlier update may have configured it, and Talos does not answer at %s yet", l.Address)))
		}
	}
	return tasks
}

// recoverNodes waits for the changed nodes to be as healthy as they were, and then
// lifts our cordons, but for those that a drain which is due needs.
func recoverNodes(s *state, rolling bool, keep map[*node]bool) (tasks []task) {
	for _, n := range s.nodes {
		if !s.usable(n) {
			continue
		}
		// With no node left to protect, waitFor alone says how long to wait. One that is to
		// be wiped owes no health: the wipe may be the only cure.
		required := n.Record.RequiredHealth
		if s.reinstalls(n) {
			required = cluster.LevelNone
		} else if !rolling {
			required = min(required, s.Health.Level)
		}
		aboutToReboot := keep[n] && n.cordoned() && !s.progress.failed(n.who())
		reboot := s.progress.Done[n.who()][Reboot]
		var needs *Blocker
		if s.level(n) < required && s.tookChange(n) && !aboutToReboot {
			tasks = append(tasks, waitFor(n.step(Await, "wait for "+n.Name+" to recover"), s.unrecovered(n)))
			needs = queued(n.Name + " must recover first")
		} else if rolling && s.Snapshot.Now.Sub(s.progress.Recovered[n.Name]) < reboot.Settle {
			needs = delay("it went first, and has to stay healthy for a moment")
		}
		if n.cordoned() && !keep[n] {
			tasks = append(tasks, task{phase: phaseRecover, steps: []Step{uncordon(n)}, needs: needs})
		}
	}
	return tasks
}

func awaitHealth(s *state) []task {
	step := Step{Kind: AwaitHealth, Text: fmt.Sprintf("wait for health level %s", s.waitLevel())}
	needs := &Blocker{Timeout: HealthTimeout, Reason: s.Health.Summary}
	if finding := s.Health.Incurable(); finding != nil {
		needs = &Blocker{Fatal, finding.String(), finding.Remedy()}
	}
	return []task{{phase: phaseHealth, steps: []Step{step}, needs: needs}}
}

func (s *state) waitLevel() cluster.Level {
	return cmp.Or(s.Spec.WaitFor, inventory.DefaultLevel(s.nodes[0].final))
}

// unrecovered gives up at once on a node that the present config has broken for good.
// While a step runs on the node, or another config is due, that may be the cure.
func (s *state) unrecovered(n *node) *Blocker {
	blocker := unhealthy(n)
	if n.Report.Lacks.Lasting && !s.progress.busy(n.who()) && s.runsDesired(n) {
		blocker.Timeout = Fatal
	}
	return blocker
}

func unhealthy(n *node) *Blocker {
	return &Blocker{HealthTimeout, n.Report.Lacks.Message, n.Report.Lacks.Remedy()}
}

func busy(machine *cluster.Machine) *Blocker {
	return &Blocker{BootTimeout, "it is " + cmp.Or(machine.Stage, "starting"), inventory.AtConsole}
}

func delay(format string, args ...any) *Blocker {
	return &Blocker{Timeout: Delay, Reason: fmt.Sprintf(format, args...)}
}
