package machine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

const (
	// trialSettle is how long a config on trial acts before an answer from the
	// machine counts for it.
	trialSettle = 5 * time.Second
	// takeEffect is how long a config that was accepted may take to show.
	takeEffect = 30 * time.Second
)

// verb is what a move does.
type verb int

const (
	finish verb = iota
	refuse
	await
	configure
	apply
	reboot
	bootstrap
)

// move is the one thing to do next.
type move struct {
	verb    verb
	machine *cluster.Machine
	mode    talos.Mode
	// text is the reason of a refusal, what a wait is for, or what a call does.
	text string
	// remedy goes into the error of a wait that outlasts the deadline.
	remedy string
	// kind is the text of a wait without its details, which may change at each look.
	kind string
}

func waitFor(remedy, format string, args ...any) move {
	return move{verb: await, text: fmt.Sprintf(format, args...), remedy: remedy, kind: format + remedy}
}

// run is one attempt to bring the machine to the spec.
type run struct {
	spec   Spec
	record Record

	// configured is the blank machine that this run sent its first config.
	configured *cluster.Machine
	// sent is the latest config call that succeeded, and sentAt its time.
	sent   *move
	sentAt time.Time
	// rebooted is the boot that was told to end.
	rebooted string
	// mayBeOnTrial is set while a config that shows as active might yet be rolled
	// back. Talos gives no sign of that, so a killed try is committed again.
	mayBeOnTrial bool
	// founder is the machine that last accepted this run's bootstrap, at foundedAt.
	founder   *cluster.Machine
	foundedAt time.Time
	// standing words the faults with which the machine was left.
	standing []string
}

func newRun(spec Spec, record Record) *run {
	return &run{spec: spec, record: record, mayBeOnTrial: spec.Mode == Try && (record.Unfinished || record.ConfigHash != spec.Config.Hash)}
}

// next learns from a look at the machine, and picks the move. It does no I/O.
func (r *run) next(snapshot cluster.Snapshot) move {
	machine := r.locate(snapshot)
	if reason := r.objection(machine, snapshot); reason != "" {
		return move{verb: refuse, text: reason}
	}
	r.record.Silent = !machine.Up() && machine.Presence != cluster.Blank
	if machine.Presence == cluster.Blank {
		r.record.ConfigHash, r.record.StagedHash = "", ""
	} else if machine.Up() {
		r.learn(machine)
	}
	settled := r.record.holds(r.spec) && !r.mayBeOnTrial
	switch absence := r.diagnose(machine, settled, snapshot); {
	case absence.Cause == inventory.InstallFailed:
		return move{verb: refuse, text: fmt.Sprintf("the machine at %s: %s. %s", machine.Address, absence.Reason, strings.TrimSuffix(absence.Remedy, "."))}
	case absence.Cause != inventory.Present:
		return waitFor(absence.Remedy, "%s", absence.Reason)
	case !settled && r.unfit(machine) != "":
		return move{verb: refuse, text: nameOf(r.spec) + ": " + r.unfit(machine)}
	case machine.Presence == cluster.Blank:
		// Auto is the only mode that every Talos version takes in maintenance mode.
		return move{verb: configure, machine: machine, mode: talos.Auto, text: "send its first config"}
	case !settled:
		return r.change(machine, snapshot.Now)
	case r.record.OwesEtcd && health.ServiceCondition("etcd", machine).Lasting:
		etcd := health.ServiceCondition("etcd", machine)
		return move{verb: refuse, text: fmt.Sprintf("the machine at %s was a voter of etcd before the change, and %s. Correct or revert the config", machine.Address, etcd.Message)}
	case r.record.OwesEtcd && !machine.Etcd.Voting():
		return waitFor("Read `talosctl logs etcd` on that machine. If the config caused this, revert it.",
			"it was a voter of etcd before the change, and is not one again yet (%s)", etcdProblem(machine))
	}
	r.record.OwesEtcd, r.standing = false, standingOn(r.spec, machine, r.rebooted != "")
	return move{verb: finish, machine: machine}
}

func (r *run) learn(machine *cluster.Machine) {
	record := r.record.reading(machine)
	record.OwesEtcd = record.OwesEtcd && machine.ID == record.MachineID
	record.MachineID, record.Address, record.InstanceID = machine.ID, machine.Address, r.spec.InstanceID
	record.Bootstrapped = record.Bootstrapped || machine.Etcd.HasData == cluster.Yes
	r.record = record
}

// diagnose says why the machine cannot be worked on. Only once it has settled on
// its config must it have the address that a patch may give it.
func (r *run) diagnose(machine *cluster.Machine, settled bool, snapshot cluster.Snapshot) inventory.Absence {
	expected := inventory.Expected{
		Configured: r.configured, ConfiguredAt: r.sentAt, Installer: "its installer image", AtHome: snapshot.At(r.spec.Address).Install,
		Sent: r.sent != nil, SameBoot: machine.Up() && machine.BootID == r.rebooted,
	}
	if settled {
		expected.Address = r.spec.Address
	}
	absence := inventory.Diagnose(machine, expected, snapshot.Now)
	configuredBefore := r.sent != nil || r.record.Unfinished
	if machine.Presence == cluster.Silent && r.spec.Config.Role == cluster.Worker && configuredBefore {
		absence.Remedy += " A configured worker answers only once it can reach a control plane on port 50001, so apply the control planes first."
	}
	return absence
}

// change moves a configured machine to the config.
func (r *run) change(machine *cluster.Machine, now time.Time) move {
	want := r.spec.Config
	send := func(mode talos.Mode, text string) move {
		return move{verb: apply, machine: machine, mode: mode, text: text}
	}
	onTrial := r.sent != nil && r.sent.mode == talos.Try
	waited := now.Sub(r.sentAt)

	if machine.Config.Hash == want.Hash && (r.sent == nil || onTrial) {
		if onTrial && waited < trialSettle {
			return waitFor(inventory.AtConsole, "the config is on trial")
		}
		// This ends a trial, and takes the place of any other staged config.
		return send(talos.NoReboot, "keep the config")
	}
	needsReboot := rebootsFor(settingsCase(r.spec, machine.Config, machine)).Reboot
	rebootNow := r.spec.Mode == Reboot || r.spec.Mode == Auto && len(needsReboot) > 0
	switch {
	case rebootNow && machine.StagedHash == want.Hash && r.rebooted == "":
		return move{verb: reboot, machine: machine, text: "reboot"}
	case r.sent != nil && waited < takeEffect:
		return waitFor(inventory.AtConsole, "it accepted the config and does not show it yet")
	case onTrial:
		return move{verb: refuse, text: fmt.Sprintf("the machine at %s stopped answering with the config on trial, and Talos has rolled it back. Correct its network settings", machine.Address)}
	case r.sent != nil:
		return move{verb: refuse, text: fmt.Sprintf("the machine at %s accepted the config and runs another. Check that nothing else configures it, such as a second resource with this address", machine.Address)}
	case rebootNow || r.spec.Mode == Staged:
		// Talos 1.14 has no mode that reboots, so the reboot is a call of its own.
		return send(talos.Staged, "stage the config")
	case len(needsReboot) > 0:
		return move{verb: refuse, text: rebootRefusal(r.spec.Mode, needsReboot)}
	case r.spec.Mode == Try:
		return send(talos.Try, "try the config")
	case r.spec.Mode == NoReboot:
		return send(talos.NoReboot, "apply the config")
	}
	return send(talos.Auto, "apply the config")
}

func rebootRefusal(mode Mode, paths []string) string {
	return fmt.Sprintf("mode is %s, but a change of %s takes effect only after a reboot. Set mode to auto to reboot now, or to staged to wait for the next boot",
		mode, strings.Join(paths, ", "))
}

// begin notes what a call puts at stake, even if its reply is then lost.
func (r *run) begin(m move) {
	if m.verb == reboot || m.verb == apply && m.mode != talos.Staged {
		r.record.OwesEtcd = r.record.OwesEtcd || m.machine.Etcd.Voting()
	}
	if m.verb == configure {
		r.record.MachineID, r.record.Address, r.record.OwesEtcd = "", r.spec.Address, false
	}
}

// did notes a call that succeeded.
func (r *run) did(m move, now time.Time) {
	switch m.verb {
	case reboot:
		r.rebooted = m.machine.BootID
	case bootstrap:
		r.founder, r.foundedAt = m.machine, now
	case configure:
		r.configured = m.machine
		fallthrough
	default:
		r.sent, r.sentAt, r.mayBeOnTrial = &m, now, m.mode == talos.Try
	}
}

func etcdProblem(machine *cluster.Machine) string {
	return cmp.Or(machine.Etcd.Problem, machine.Problem, health.ServiceCondition("etcd", machine).Message, "it is not a voter")
}
