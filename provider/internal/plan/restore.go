package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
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
func (s *state) restoreID() string { return s.Record.Unspent(s.Spec.Restore) }

// recovered reports whether etcd has been started from the snapshot.
func (s *state) recovered() bool {
	return slices.ContainsFunc(s.controlPlanes, func(n *node) bool {
		return s.progress.has(n.who(), Recover) || inventory.HoldsData(n.Machine) && inventory.RestoreMark(n.Machine) == s.restoreID()+recovering
	})
}

// restoring reports whether a restore takes the place of all other work. A
// preview assumes health, so it goes by the control planes that are gone.
func (s *state) restoring() bool {
	switch {
	case s.restoreID() == "":
		return false
	case s.progress.Offline:
		return !s.bootstrapped || len(s.LeavingControlPlanes()) > 0
	}
	return !s.Etcd.HasQuorum() || s.recovered()
}

// restore lists the steps of a restore in stages, each behind all before it.
func restore(s *state, out *findings) (tasks []task) {
	switch checkRestore(s, out); {
	case len(out.refusals) > 0:
		return nil
	case s.progress.Offline:
		tasks = append(forecastRestore(s, out), atOnce(Step{Kind: SpendRestore, Text: "plan the rest once etcd runs: nodes join, leave and change as in any update"}))
	case s.recovered():
		tasks = slices.Concat(forgetLost(s), awaitRecovery(s), finishRestore(s))
	default:
		tasks = append(awaitControlPlanes(s), forgetLost(s)...)
		stages := [][]Step{saveSurvivors(s), verify(s), markAll(s, wiping, "mark %s for the restore"), resetLeavers(s), configureBlanks(s), wipeAll(s)}
		// Listing these marks any earlier would only clutter the account of a failure.
		if len(tasks)+len(slices.Concat(stages...))+len(s.progress.Running) == 0 {
			stages = append(stages, markAll(s, recovering, "mark %s as empty"))
		}
		for i, stage := range append(stages, []Step{recoverEtcd(s)}) {
			for _, step := range stage {
				// What has a blocker of its own need not wait for its stage to say so.
				t := task{phase: phaseRestore, pass: i, steps: []Step{step}, needs: step.needs}
				if t.needs != nil {
					t.phase = phaseRestoreAtOnce
				}
				tasks = append(tasks, t)
			}
		}
	}
	return append(tasks, waitFor(Step{Kind: AwaitHealth, Text: fmt.Sprintf("wait for health level %s", s.Health.Level)}, queued("the restore comes first")))
}

func atOnce(step Step) task { return task{phase: phaseRestoreAtOnce, steps: []Step{step}} }

func checkRestore(s *state, out *findings) {
	var holders []string
	for _, n := range s.controlPlanes {
		if n.Spec.Paused && !s.recovered() {
			out.refuse("restore: %s is paused, and a restore wipes every control plane. Unpause it, or drop it from nodes.", n.Name)
		}
		if inventory.HoldsData(n.Machine) {
			holders = append(holders, n.Name)
		}
	}
	for _, l := range s.LeavingControlPlanes() {
		if inventory.HoldsData(l.Machine) {
			holders = append(holders, l.Title())
		}
	}
	// The rest passes if the quorum turns out to be there.
	if s.progress.Offline || s.recovered() {
		return
	}
	final := len(out.refusals)
	if len(holders) > 0 && s.Spec.Backup == nil {
		out.refuse("restore: it would wipe the etcd data on %s, which may be newer than the snapshot. Set backup.to, and that data is saved there first.", health.List(holders))
	}
	for _, n := range s.controlPlanes {
		if !inventory.HoldsData(n.Machine) {
			continue
		}
		if obstacle := s.wouldNotBoot(n, Step{Kind: WipeEtcd}); obstacle != "" {
			out.refuse("restore: %s would not boot again after its wipe: %s. Mend that with `talosctl edit machineconfig` and in the patches; "+
				"or drop it from nodes, and its data is saved before it is reset.", n.Name, obstacle)
		}
	}
	out.transient = len(out.refusals) > final
}

// awaitControlPlanes waits until it is known of each whether it holds data.
func awaitControlPlanes(s *state) (tasks []task) {
	unread := &Blocker{BootTimeout, "its etcd directory cannot be read yet", inventory.AtConsole}
	for _, n := range s.controlPlanes {
		blocker := s.absence(n)
		switch {
		case blocker != nil && n.Machine.Presence == cluster.Silent:
			blocker.Remedy = "A restore needs every declared control plane to answer. Bring it back, put a blank machine in its place, or drop it from nodes."
		case blocker == nil && n.Machine.Up() && n.Machine.Etcd.HasData == cluster.Unknown:
			blocker = unread
		}
		if blocker != nil {
			tasks = append(tasks, waitFor(n.step(Await, "wait for "+n.Name), blocker))
		}
	}
	for _, l := range s.LeavingControlPlanes() {
		switch step := leaverStep(l, Await, "wait for "+l.Title()); {
		case l.Machine == nil:
		case !l.Machine.Up() || s.resetting(l):
			tasks = append(tasks, waitFor(step, s.confirmGone(l)))
		case l.Machine.Etcd.HasData == cluster.Unknown:
			tasks = append(tasks, waitFor(step, unread))
		}
	}
	return tasks
}

// forgetLost drops from the record the control planes whose successor runs
// already, as after a kill. A restored etcd has no member of theirs.
func forgetLost(s *state) (tasks []task) {
	for _, l := range s.LeavingControlPlanes() {
		if l.Machine == nil && l.Successor != nil && l.Successor.Machine.Up() {
			step := forget(s, l, false)
			step.Warning, step.needs = "", nil
			tasks = append(tasks, atOnce(step))
		}
	}
	return tasks
}

func saveSurvivors(s *state) (steps []Step) {
	save := func(step Step, title string) {
		if !s.progress.has(step.Who, Backup) && inventory.HoldsData(step.Machine) {
			step.Occasion, step.Text = BeforeRestore, fmt.Sprintf("save the etcd data of %s to %s", title, s.Spec.Backup.To)
			steps = append(steps, step)
		}
	}
	for _, n := range s.controlPlanes {
		save(n.step(Backup, ""), n.Name)
	}
	for _, l := range s.LeavingControlPlanes() {
		save(leaverStep(l, Backup, ""), l.Title())
	}
	return steps
}

// verify is the last stage that changes no machine, so it also holds the restore
// back while there is any sign of a quorum.
func verify(s *state) []Step {
	step := Step{Kind: Await, Who: Who{Name: "etcd"}, Text: "make sure that etcd has lost its quorum"}
	switch verified, done := s.progress.Done[Who{}][VerifySnapshot]; {
	case !done:
		step = verifyStep(s)
	case s.Snapshot.Kubernetes.Answered:
		step.needs = &Blocker{ReachTimeout, "the Kubernetes API is ready, so etcd has a quorum on machines that do not answer or are not declared",
			"A restore never replaces a working etcd. Declare those control planes, or power them off."}
	case s.mayRegainQuorum() && s.Etcd.Led:
		step.needs = &Blocker{HealthTimeout, "etcd does not answer in time, but it still has a leader",
			"A restore never replaces a working etcd. Read `talosctl logs etcd` for why it is slow."}
	case s.mayRegainQuorum() && s.Snapshot.Now.Sub(verified.At) < quorumDoubt:
		step.needs = delay("enough members are left to form one")
	default:
		return nil
	}
	return []Step{step}
}

// mayRegainQuorum reports whether a majority of the old members may have data.
// A mark shows that they have had their time.
func (s *state) mayRegainQuorum() bool {
	members, left := 0, 0
	for _, n := range s.controlPlanes {
		if strings.HasPrefix(inventory.RestoreMark(n.Machine), s.restoreID()) {
			return false
		}
		if inventory.HoldsData(n.Machine) {
			left++
		}
		if inventory.HoldsData(n.Machine) || n.Record.Seen.MemberID != 0 {
			members++
		}
	}
	for _, l := range s.LeavingControlPlanes() {
		if members++; inventory.HoldsData(l.Machine) || l.Machine == nil && s.Snapshot.At(l.Address).Presence == cluster.Silent {
			left++
		}
	}
	return left >= health.Quorum(members)
}

// markAll brings the control planes' marks to a stage. None goes back from recovering.
func markAll(s *state, stage, text string) (steps []Step) {
	for _, n := range s.controlPlanes {
		have, want := inventory.RestoreMark(n.Machine), s.restoreID()+stage
		if have == s.restoreID()+recovering {
			want = have
		}
		if n.Machine.Up() && (have != want || markedChoice(n) != s.choiceMark()) {
			step := markStep(s, n, fmt.Sprintf(text, n.Name))
			step.Mark.Restore, step.Mark.RestoreFrom = want, s.choiceMark()
			steps = append(steps, step)
		}
	}
	return steps
}

// resetLeavers stops the control planes that are no longer declared. With their
// old data they could form a second cluster.
func resetLeavers(s *state) (steps []Step) {
	for _, l := range s.LeavingControlPlanes() {
		if l.Machine != nil {
			steps = append(steps, reset(l, l.Title()))
		}
	}
	return steps
}

// configureBlanks comes before the wipe, so that a failed installation leaves
// the survivors as they are.
func configureBlanks(s *state) (steps []Step) {
	for _, n := range s.controlPlanes {
		if n.Blank() && !s.progress.has(n.who(), Configure) {
			step := configure(s, n)
			step.Mark.Restore, step.Mark.RestoreFrom = s.restoreID()+wiping, s.choiceMark()
			steps = append(steps, step)
		}
	}
	return steps
}

func wipeAll(s *state) (steps []Step) {
	for _, n := range s.controlPlanes {
		if !inventory.HoldsData(n.Machine) || s.rebooting(n) {
			continue
		}
		step := n.step(WipeEtcd, "wipe the EPHEMERAL partition of "+n.Name+", with a reboot")
		if s.progress.has(n.who(), WipeEtcd) {
			step.needs = &Blocker{Fatal, "it came back with its etcd data, so the wipe failed", "Look at its console or `talosctl dmesg` for the cause."}
		}
		steps = append(steps, step)
	}
	return steps
}

func recoverEtcd(s *state) Step {
	n := s.founder()
	step := n.step(Recover, "restore etcd on "+n.Name+" from "+s.snapshotTitle())
	step.Finish = func(r *cluster.Record) { r.Bootstrapped = true }
	var unseen []string
	for _, l := range s.LeavingControlPlanes() {
		if !s.progress.has(leaverWho(l), Reset) && s.Snapshot.At(l.Address).Presence == cluster.Silent {
			unseen = append(unseen, l.Title())
		}
	}
	if len(unseen) > 0 {
		step.Warning = health.List(unseen) + " may still hold the old etcd. Wipe each one's disk before it boots again, or two clusters will run."
	}
	return step
}

func awaitRecovery(s *state) []task {
	if s.Etcd.HasQuorum() {
		return nil
	}
	n := s.founder()
	service := n.Machine.Services["etcd"]
	blocker := &Blocker{
		HealthTimeout, "etcd has not come up from the snapshot: " + cmp.Or(service.Detail, n.Machine.Problem, n.Machine.Etcd.Problem, "its service is not running"),
		"Look at `talosctl logs etcd`. To restore once more, from this snapshot or another, give restore a new id.",
	}
	// The service may still show a failure from before the recovery.
	if done, ok := s.progress.Done[n.who()][Recover]; ok && service.State == "Failed" && s.Snapshot.Now.Sub(done.At) > deadAfter {
		blocker.Timeout = Fatal
	}
	return []task{waitFor(n.step(Await, "wait for etcd on "+n.Name), blocker)}
}

// finishRestore restarts the workers' kubelets. A kubelet registers its Node only
// when it starts, and its caches are now ahead of etcd. One that is down will
// start by itself.
func finishRestore(s *state) (tasks []task) {
	for _, n := range s.nodes[len(s.controlPlanes):] {
		if !s.progress.has(n.who(), RestartKubelet) && s.usable(n) && n.Machine.Services["kubelet"].Running() {
			tasks = append(tasks, n.task(phaseRestartKubelets, n.step(RestartKubelet, "restart the kubelet of "+n.Name)))
		}
	}
	id := s.restoreID()
	return append(tasks, task{phase: phaseRestore, steps: []Step{{Kind: SpendRestore, Text: "end the restore; its id is spent", Finish: func(r *cluster.Record) {
		// The snapshot's manifests may be those of any earlier config.
		r.SpentRestores, r.Bootstrapped, r.Manifests = append(r.SpentRestores, id), true, "restored"
		r.Restored = id
	}}}})
}

// skipRestore spends the ID of a restore that finds a quorum, so that it cannot
// fire on some later day. A preview cannot know which it will be.
func skipRestore(s *state, out *findings) []task {
	id := s.restoreID()
	switch {
	case id == "":
		return nil
	case s.progress.Offline:
		return forecastRestore(s, out)
	}
	return []task{atOnce(Step{
		Kind: SpendRestore, Text: "spend the id of restore, unused",
		Warning: "etcd has a quorum, so nothing is restored. The id of restore is now spent: a later restore needs a new one.",
		Finish:  func(r *cluster.Record) { r.SpentRestores = append(r.SpentRestores, id) },
	})}
}

func forecastRestore(s *state, out *findings) (tasks []task) {
	list := func(kind Kind, text string) {
		tasks = append(tasks, atOnce(Step{Kind: kind, Text: "if etcd has no quorum, " + text}))
	}
	if s.Spec.Backup != nil {
		list(Backup, "save the etcd data that survives to "+s.Spec.Backup.To)
	} else if s.Record.Bootstrapped {
		out.warn("restore: if any control plane still holds etcd data, `pulumi up` refuses until backup.to says where to save it.")
	}
	list(VerifySnapshot, verifyStep(s).Text)
	for _, step := range configureBlanks(s) {
		tasks = append(tasks, atOnce(step))
	}
	list(WipeEtcd, "wipe the EPHEMERAL partition of each control plane that holds etcd data, with a reboot")
	list(Recover, "restore etcd on "+s.founder().Name+" from the snapshot, and restart the workers' kubelets")
	out.warn("restore: if etcd has no quorum, `pulumi up` replaces its data with the snapshot. If it has one, nothing is restored. Either way the id is spent.")
	return tasks
}
