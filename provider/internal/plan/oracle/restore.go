package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// The steps of a restore.
const (
	// VerifySnapshot fetches the snapshot and checks it. Each run does so anew.
	VerifySnapshot Kind = "verify snapshot"
	// WipeEtcd erases a control plane's data and reboots it with its config.
	WipeEtcd Kind = "wipe etcd"
	// Recover starts a new etcd from the snapshot.
	Recover        Kind = "recover"
	RestartKubelet Kind = "restart kubelet"
	// SpendRestore notes in the record that the restore can never fire again.
	SpendRestore Kind = "spend restore"
)

// A restore marks every control plane twice, each time before it acts. Data on a
// machine that is wiping is old. All bear recovering only once all are empty, so
// data on such a machine is the restored data, and is never wiped for that ID.
// The last mark stays, as proof for a run whose state was lost.
const (
	wiping     = "/wiping"
	recovering = "/recovering"
)

// quorumDoubt is how long the members that could still form a quorum get to do
// so. An election, or a boot after a power cut, looks like a loss.
const quorumDoubt = 20 * time.Second

// restoreID stands for the restore's ID in marks and in the record. It is empty
// if there is none, or if it is spent.
func (s *survey) restoreID() string { return s.record.Unspent(s.spec.Restore) }

func restoreMark(machine *cluster.Machine) string {
	if machine == nil || machine.Config == nil {
		return ""
	}
	return machine.Config.Mark.Restore
}

func (s *survey) controlPlanes() []*node {
	return s.nodes[:len(s.spec.Names(cluster.ControlPlane))]
}

func (s *survey) leavingControlPlanes() []*leaver {
	return slices.DeleteFunc(slices.Clone(s.leavers), func(l *leaver) bool { return !l.controlPlane() })
}

// recovered reports whether etcd has been started from the snapshot.
func (s *survey) recovered() bool {
	return slices.ContainsFunc(s.controlPlanes(), func(n *node) bool {
		_, accepted := s.progress.did(n.who(), Recover)
		return accepted || holdsData(n.machine) && restoreMark(n.machine) == s.restoreID()+recovering
	})
}

// restoring reports whether a restore takes the place of all other work. A
// preview assumes health, so it goes by the control planes that are gone.
func (s *survey) restoring() bool {
	switch {
	case s.restoreID() == "":
		return false
	case s.progress.Offline:
		return !s.bootstrapped || len(s.leavingControlPlanes()) > 0
	}
	return !s.etcd.HasQuorum() || s.recovered()
}

// restore lists the steps of a restore in stages, each behind all before it.
func (p *planner) restore() {
	p.checkRestore()
	switch {
	case p.plan.Refusal != nil:
		return
	case p.progress.Offline:
		p.forecastRestore()
		p.add(nil, Step{Kind: SpendRestore, Text: "plan the rest once etcd runs: nodes join, leave and change as in any update"})
	case p.recovered():
		p.forgetLost()
		p.awaitRecovery()
		p.finishRestore()
	default:
		for _, stage := range []func(*Blocker){p.awaitControlPlanes, p.saveSurvivors, p.verify, p.markWiping, p.resetLeavers, p.configureBlanks, p.wipeAll, p.markRecovering, p.recover} {
			stage(p.behind(anyStep))
		}
	}
	p.add(queued("the restore comes first"), Step{Kind: AwaitHealth, Text: fmt.Sprintf("wait for health level %s", p.health.Level)})
}

func (p *planner) checkRestore() {
	var holders []string
	for _, n := range p.controlPlanes() {
		if n.spec.Paused && !p.recovered() {
			p.refuse("restore: %s is paused, and a restore wipes every control plane. Unpause it, or drop it from nodes.", n.name)
		}
		if holdsData(n.machine) {
			holders = append(holders, n.name)
		}
	}
	for _, l := range p.leavingControlPlanes() {
		if holdsData(l.machine) {
			holders = append(holders, l.title())
		}
	}
	// This one passes if the quorum turns out to be there.
	unsaved := len(holders) > 0 && p.spec.Backup == nil && !p.progress.Offline && !p.recovered()
	if unsaved {
		p.refuse("restore: it would wipe the etcd data on %s, which may be newer than the snapshot. Set backup.to, and that data is saved there first.", health.List(holders))
	}
	if len(p.refusals) > 0 {
		p.plan.Refusal = &Refusal{Reasons: p.refusals, Transient: unsaved}
	}
}

// awaitControlPlanes waits until it is known of each whether it holds data.
func (p *planner) awaitControlPlanes(*Blocker) {
	unread := &Blocker{BootTimeout, "its etcd directory cannot be read yet", "Look at its console."}
	for _, n := range p.controlPlanes() {
		blocker := p.absence(n)
		switch {
		case blocker != nil && n.machine.Presence == cluster.Silent:
			blocker.Remedy = "A restore needs every declared control plane to answer. Bring it back, put a blank machine in its place, or drop it from nodes."
		case blocker == nil && n.machine.Up() && n.machine.Etcd.HasData == cluster.Unknown:
			blocker = unread
		}
		if blocker != nil {
			p.add(blocker, n.step(Await, "wait for "+n.name))
		}
	}
	for _, l := range p.leavingControlPlanes() {
		reset, wasReset := p.progress.did(l.who(), Reset)
		switch {
		case l.machine == nil:
		case !l.machine.Up() || wasReset && reset.Machine.BootID == l.machine.BootID:
			p.add(p.confirmGone(l, wasReset), l.step(Await, "wait for "+l.title()))
		case l.machine.Etcd.HasData == cluster.Unknown:
			p.add(unread, l.step(Await, "wait for "+l.title()))
		}
	}
	p.forgetLost()
}

// forgetLost drops from the record the control planes whose successor runs
// already, as after a kill. A restored etcd has no member of theirs.
func (p *planner) forgetLost() {
	for _, l := range p.leavingControlPlanes() {
		if l.machine == nil && l.successor != nil && l.successor.machine.Up() {
			step := p.forget(l, false)
			step.Warning = ""
			p.add(nil, step)
		}
	}
}

func (p *planner) saveSurvivors(wait *Blocker) {
	save := func(step Step, title string) {
		if _, done := p.progress.did(step.Who, Backup); !done && holdsData(step.Machine) {
			step.ChangeID, step.Text = BeforeRestore, fmt.Sprintf("save the etcd data of %s to %s", title, p.spec.Backup.To)
			p.add(wait, step)
		}
	}
	for _, n := range p.controlPlanes() {
		save(n.step(Backup, ""), n.name)
	}
	for _, l := range p.leavingControlPlanes() {
		save(l.step(Backup, ""), l.title())
	}
}

// verify is the last stage that changes no machine, so it also holds the restore
// back while there is any sign of a quorum.
func (p *planner) verify(wait *Blocker) {
	verified, done := p.progress.did(Who{}, VerifySnapshot)
	sure := Step{Kind: Await, Who: Who{Name: "etcd"}, Text: "make sure that etcd has lost its quorum"}
	switch {
	case !done:
		p.add(wait, Step{Kind: VerifySnapshot, Text: "verify the snapshot " + p.spec.Restore.From})
	case p.snapshot.Kubernetes.Answered:
		p.add(&Blocker{ReachTimeout, "the Kubernetes API is ready, so etcd has a quorum on machines that do not answer or are not declared",
			"A restore never replaces a working etcd. Declare those control planes, or power them off."}, sure)
	case p.mayRegainQuorum() && p.snapshot.Now.Sub(verified.At) < quorumDoubt:
		p.add(&Blocker{Timeout: Delay, Reason: "enough members are left to form one"}, sure)
	}
}

// mayRegainQuorum reports whether a majority of the old members may have data.
// A mark shows that they have had their time.
func (p *planner) mayRegainQuorum() bool {
	members, left := 0, 0
	for _, n := range p.controlPlanes() {
		if strings.HasPrefix(restoreMark(n.machine), p.restoreID()) {
			return false
		}
		if holdsData(n.machine) {
			left++
		}
		if holdsData(n.machine) || n.rec.Seen.MemberID != 0 {
			members++
		}
	}
	for _, l := range p.leavingControlPlanes() {
		if members++; holdsData(l.machine) || l.machine == nil && p.snapshot.At(l.Address).Presence == cluster.Silent {
			left++
		}
	}
	return left >= health.Quorum(members)
}

func (p *planner) markWiping(wait *Blocker) {
	for _, n := range p.controlPlanes() {
		if mark := restoreMark(n.machine); n.machine.Up() && mark != p.restoreID()+wiping && mark != p.restoreID()+recovering {
			p.add(wait, p.markStep(n, wiping, "mark "+n.name+" for the restore"))
		}
	}
}

func (p *planner) markRecovering(wait *Blocker) {
	for _, n := range p.controlPlanes() {
		// Listing this any earlier would only clutter the account of a failure.
		if wait == nil && restoreMark(n.machine) != p.restoreID()+recovering {
			p.add(wait, p.markStep(n, recovering, "mark "+n.name+" as empty"))
		}
	}
}

func (p *planner) markStep(n *node, stage, text string) Step {
	step := n.step(Claim, text)
	step.Config, step.Mark = n.machine.Config, n.mark
	step.Mark.Restore = p.restoreID() + stage
	if p.stranger(n) {
		step.Begin = func(r *cluster.Record) { r.Adopted, r.Adopting = true, true }
	}
	return step
}

// resetLeavers stops the control planes that are no longer declared. With their
// old data they could form a second cluster.
func (p *planner) resetLeavers(wait *Blocker) {
	for _, l := range p.leavingControlPlanes() {
		if l.machine != nil {
			p.add(wait, l.step(Reset, fmt.Sprintf("reset %s at %s", l.title(), l.machine.Address)))
		}
	}
}

// configureBlanks comes before the wipe, so that a failed installation leaves
// the survivors as they are.
func (p *planner) configureBlanks(wait *Blocker) {
	for _, n := range p.controlPlanes() {
		if _, done := p.progress.did(n.who(), Configure); n.blank() && !done {
			step := p.configure(n)
			step.Mark.Restore = p.restoreID() + wiping
			p.add(wait, step)
		}
	}
}

func (p *planner) wipeAll(wait *Blocker) {
	for _, n := range p.controlPlanes() {
		if !holdsData(n.machine) || p.rebooting(n) {
			continue
		}
		blocker := wait
		if _, tried := p.progress.did(n.who(), WipeEtcd); tried {
			blocker = &Blocker{Fatal, "it came back with its etcd data, so the wipe failed", "Look at its console or `talosctl dmesg` for the cause."}
		}
		p.add(blocker, n.step(WipeEtcd, "wipe the EPHEMERAL partition of "+n.name+", with a reboot"))
	}
}

func (p *planner) recover(wait *Blocker) {
	n := p.founder()
	step := n.step(Recover, "restore etcd on "+n.name+" from the snapshot")
	step.Finish = func(r *cluster.Record) { r.Bootstrapped = true }
	var unseen []string
	for _, l := range p.leavingControlPlanes() {
		if _, reset := p.progress.did(l.who(), Reset); !reset && p.snapshot.At(l.Address).Presence == cluster.Silent {
			unseen = append(unseen, l.title())
		}
	}
	if len(unseen) > 0 {
		step.Warning = health.List(unseen) + " may still hold the old etcd. Wipe each one's disk before it boots again, or two clusters will run."
	}
	p.add(wait, step)
}

func (p *planner) awaitRecovery() {
	if p.etcd.HasQuorum() {
		return
	}
	n := p.founder()
	service := n.machine.Services["etcd"]
	blocker := &Blocker{
		HealthTimeout, "etcd has not come up from the snapshot: " + cmp.Or(service.Detail, n.machine.Problem, n.machine.Etcd.Problem, "its service is not running"),
		"Look at `talosctl logs etcd`. To restore once more, from this snapshot or another, give restore a new id.",
	}
	// The service may still show a failure from before the recovery.
	if done, ok := p.progress.did(n.who(), Recover); ok && service.State == "Failed" && p.snapshot.Now.Sub(done.At) > deadAfter {
		blocker.Timeout = Fatal
	}
	p.add(blocker, n.step(Await, "wait for etcd on "+n.name))
}

// finishRestore restarts the workers' kubelets. A kubelet registers its Node only
// when it starts, and its caches are now ahead of etcd. One that is down will
// start by itself.
func (p *planner) finishRestore() {
	wait := p.behind(func(s Step) bool { return s.Kind != RestartKubelet })
	for _, n := range p.nodes[len(p.controlPlanes()):] {
		if _, done := p.progress.did(n.who(), RestartKubelet); !done && p.usable(n) && n.machine.Services["kubelet"].Running() {
			p.add(wait, n.step(RestartKubelet, "restart the kubelet of "+n.name))
		}
	}
	id := p.restoreID()
	p.add(p.behind(anyStep), Step{Kind: SpendRestore, Text: "end the restore; its id is spent", Finish: func(r *cluster.Record) {
		// The snapshot's manifests may be those of any earlier config.
		r.SpentRestores, r.Bootstrapped, r.Manifests = append(r.SpentRestores, id), true, "restored"
	}})
}

// skipRestore spends the ID of a restore that finds a quorum, so that it cannot
// fire on some later day. A preview cannot know which it will be.
func (p *planner) skipRestore() {
	switch id := p.restoreID(); {
	case id == "":
	case p.progress.Offline:
		p.forecastRestore()
	default:
		p.add(nil, Step{
			Kind: SpendRestore, Text: "spend the id of restore, unused",
			Warning: "etcd has a quorum, so nothing is restored. The id of restore is now spent: a later restore needs a new one.",
			Finish:  func(r *cluster.Record) { r.SpentRestores = append(r.SpentRestores, id) },
		})
	}
}

func (p *planner) forecastRestore() {
	const unless = "if etcd has no quorum, "
	list := func(kind Kind, text string) { p.add(nil, Step{Kind: kind, Text: unless + text}) }
	if p.spec.Backup != nil {
		list(Backup, "save the etcd data that survives to "+p.spec.Backup.To)
	} else if p.record.Bootstrapped {
		p.warn("restore: if any control plane still holds etcd data, `pulumi up` refuses until backup.to says where to save it.")
	}
	list(VerifySnapshot, "verify the snapshot "+p.spec.Restore.From)
	p.configureBlanks(nil)
	list(WipeEtcd, "wipe the EPHEMERAL partition of each control plane that holds etcd data, with a reboot")
	list(Recover, "restore etcd on "+p.founder().name+" from the snapshot, and restart the workers' kubelets")
	p.warn("restore: if etcd has no quorum, `pulumi up` replaces its data with the snapshot. If it has one, nothing is restored. Either way the id is spent.")
}

// forecastLoss says why etcd cannot regain its quorum, where the machines prove it.
func (p *planner) forecastLoss() string {
	if !p.bootstrapped || p.etcd.HasQuorum() || p.progress.Offline {
		return ""
	}
	var emptied []string
	members := 0
	for _, n := range p.controlPlanes() {
		if n.rec.Seen.MemberID == 0 && restoreMark(n.machine) == "" {
			continue
		}
		if members++; n.machine.Up() && n.machine.Etcd.HasData == cluster.No {
			emptied = append(emptied, n.name)
		}
	}
	if members == 0 || members-len(emptied) >= health.Quorum(members) {
		return ""
	}
	return fmt.Sprintf("etcd has no quorum, and its data is gone from %s. The cluster is never bootstrapped a second time: %s.", health.List(emptied), p.wayBack())
}

// wayBack is what remains when etcd has lost its quorum for good.
func (s *survey) wayBack() string {
	if s.spec.Restore != nil && s.restoreID() == "" {
		return "rebuild etcd from a snapshot with restore, under a new id, since the present one is spent"
	}
	return "rebuild etcd from a snapshot with restore"
}
