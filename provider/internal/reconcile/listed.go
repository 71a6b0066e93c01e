package reconcile

import (
	"fmt"
	"slices"
	"sync"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// listing holds an update to its preview. A preview plans from state, and the
// update from the machines. Where someone has used talosctl, or state is older
// than the cluster, the update would drain, reboot, downgrade or remove a node
// that nobody agreed to. It then stops, and records what it saw for the next preview.
type listing struct {
	job  Job
	goal plan.Goal
	// forecast is made on first use: most plans disrupt nothing.
	forecast func() allowances

	// unlisted is what the latest plan holds beyond the preview, and snapshot its look.
	unlisted []cluster.Disruption
	snapshot cluster.Snapshot
}

// allowances are the disruptions that a preview has listed, by node.
type allowances map[string][]cluster.DisruptionKind

func (a allowances) cover(d cluster.Disruption) bool { return slices.Contains(a[d.Node], d.Kind) }

func newListing(job Job, goal plan.Goal) *listing {
	return &listing{job: job, goal: goal, forecast: sync.OnceValue(func() allowances {
		listed := allowancesOf(job.forecast(goal), job.Spec)
		for _, announced := range job.Record.Announced {
			listed[announced.Node] = append(listed[announced.Node], announced.Kind)
		}
		return listed
	})}
}

func (l *listing) veto(current plan.Plan, snapshot cluster.Snapshot, progress plan.Progress) []string {
	l.unlisted, l.snapshot = nil, snapshot
	// The preview of a restore says that the rest is planned once etcd runs.
	if l.job.Record.Unspent(l.job.Spec.Restore) != "" {
		return nil
	}
	var lines []string
	for _, step := range current.Steps {
		for _, disruption := range disruptionsOf(step, l.job.Spec) {
			if !l.excused(step, disruption, progress) && !l.lists(step, disruption) {
				l.unlisted, lines = append(l.unlisted, disruption), append(lines, step.Text)
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return []string{paragraphs(
		section("The cluster is not as state had it, and this update would do more than its preview listed:", slices.Compact(lines)),
		"What was found is now in state. Run `pulumi preview` to see it, and `pulumi up` again to do it; or change the program to match the cluster.")}
}

func (l *listing) lists(step plan.Step, disruption cluster.Disruption) bool {
	if l.forecast().cover(disruption) {
		return true
	}
	// A node that is drained for a new hostname leaves its old Node behind.
	return step.Kind == plan.DeleteNode && l.forecast().cover(cluster.Disruption{Node: disruption.Node, Kind: cluster.Outage})
}

// excused reports whether a disruption needs no preview. No cordon and no kill stands
// in for that of a wipe. Only a control plane whose join we began is wiped without:
// state has never known its machine, which is not adopted, or the preview has warned of it.
func (l *listing) excused(step plan.Step, disruption cluster.Disruption, progress plan.Progress) bool {
	if step.Kind == plan.WipeEtcd {
		rec, mark := l.job.Record.Nodes[step.Who.Name], step.Machine.Config.Mark
		configuredByUs := mark.Owner == l.job.Record.Owner && mark.Adopted == ""
		return rec.MachineID != step.Machine.ID && configuredByUs || plan.Joining(rec)
	}
	return disruption.Kind != cluster.Wipe && disruption.Kind != cluster.DiskWipe && l.begunByUs(step, progress)
}

// begunByUs reports whether a step finishes or takes back the work of this run, or
// of one that was killed or failed. That needs no second asking.
func (l *listing) begunByUs(step plan.Step, progress plan.Progress) bool {
	name := step.Who.Name
	if progress.Sent[step.Who] || step.KubeNode.Cordon.State != "" {
		return true
	}
	if step.Who.Former.IsZero() {
		return l.job.AfterKill || l.job.Record.Nodes[name].ChangeID != ""
	}
	return l.job.AfterKill && slices.ContainsFunc(l.job.Former, func(former cluster.Stray) bool { return former.Name == name })
}

// announce gives the record from which the next preview lists what was unlisted.
func (l *listing) announce(result Result) cluster.Record {
	next := l.job
	if next.Record = result.Record; !result.Changed {
		// As a refresh does, which also notes the paths that were edited.
		next.Record, _ = plan.Observe(l.goal, l.job.Record, l.snapshot)
	}
	derived := allowancesOf(next.forecast(l.goal), next.Spec)
	next.Record.Announced = slices.Concat(next.Record.Announced, slices.DeleteFunc(l.unlisted, derived.cover))
	return next.Record
}

// beyondForecast words what an update may do though no step of the forecast says so.
func (j Job) beyondForecast() []string {
	var warnings, announced, strays []string
	for _, disruption := range j.Record.Announced {
		announced = append(announced, disruption.Text)
	}
	if len(announced) > 0 {
		warnings = append(warnings, section("As the last update found, `pulumi up` will also, if it is still needed:", slices.Compact(announced)))
	}
	for _, stray := range j.Record.Strays {
		if _, declared := j.Spec.Nodes[stray.Name]; !declared {
			strays = append(strays, stray.Name)
		}
	}
	if len(strays) > 0 {
		warnings = append(warnings, fmt.Sprintf("Marked as this cluster's but not declared: %s. `pulumi up` will drain and reset each that answers; to keep one, declare it.", health.List(strays)))
	}
	for _, name := range j.Spec.Names(cluster.ControlPlane) {
		if rec := j.Record.Nodes[name]; j.Record.Bootstrapped && rec.MachineID != "" && plan.Joining(rec) {
			warnings = append(warnings, name+" has not finished joining. If its etcd has given up, `pulumi up` reboots it; if it is stuck as a learner, it wipes its EPHEMERAL partition.")
		}
	}
	if j.AfterKill {
		warnings = append(warnings, "An earlier update with other inputs did not finish. `pulumi up` also takes back whatever that one did, which may reboot or downgrade nodes, and reset those that it added.")
	}
	if j.Spec.Adopt.Allowed() && j.Creating {
		warnings = append(warnings, "A machine that is adopted is then brought to the declared config and Talos version, with a reboot if that needs one.")
	}
	return warnings
}

func allowancesOf(forecast plan.Plan, spec cluster.Spec) allowances {
	listed := allowances{}
	for _, step := range forecast.Steps {
		name := step.Who.Name
		for _, disruption := range disruptionsOf(step, spec) {
			listed[name] = append(listed[name], disruption.Kind)
		}
		switch {
		case step.Kind == plan.Forget, step.Kind == plan.Wipe:
			listed[name] = append(listed[name], cluster.Removal)
		case step.Kind == plan.Configure:
			// A machine that has yet to be seen may have booted another Talos.
			listed[name] = append(listed[name], cluster.Outage)
		case step.Kind == plan.Apply && !step.Change.Harmless && len(step.Change.Lines) == 0:
			// Only the hash of the node's config is known, and the step says that it may need a reboot.
			listed[name] = append(listed[name], cluster.Outage)
		}
	}
	return listed
}

func disruptionsOf(step plan.Step, spec cluster.Spec) []cluster.Disruption {
	var found []cluster.Disruption
	add := func(kind cluster.DisruptionKind, applies bool) {
		if applies {
			found = append(found, cluster.Disruption{Node: step.Who.Name, Kind: kind, Text: step.Text})
		}
	}
	if !step.Who.Former.IsZero() {
		add(cluster.Removal, slices.Contains([]plan.Kind{plan.Drain, plan.LeaveEtcd, plan.RemoveMember, plan.Reset, plan.DeleteNode}, step.Kind))
		return found
	}
	add(cluster.Wipe, step.Kind == plan.Wipe || step.Kind == plan.WipeEtcd)
	add(cluster.DiskWipe, step.WholeDisk)
	// All that a create can delete is its own work.
	if step.Kind == plan.SyncManifests && (step.Machine.Config == nil || step.Machine.Config.Mark.Creating == "") {
		add(cluster.Removal, step.Sync.Prune)
		add(cluster.Recreation, step.Sync.Recreate)
	}
	add(cluster.Outage, step.Kind == plan.Drain || step.Kind.Reboots())
	add(cluster.Downgrade, step.Kind == plan.Upgrade && step.Machine.Talos.Compare(spec.TalosOf(step.Who.Name)) > 0 || lowersKubernetes(step))
	return found
}

func lowersKubernetes(step plan.Step) bool {
	if step.Config == nil || step.Machine == nil || step.Machine.Config == nil || step.Who.Name == "" {
		return false
	}
	for i, version := range step.Config.Components {
		if !version.IsZero() && version.Compare(step.Machine.Config.Components[i]) < 0 {
			return true
		}
	}
	return false
}
