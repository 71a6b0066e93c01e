// Package plan decides what to do next. It is pure: from the goal, the record
// and a snapshot it lists every remaining step, each ready or blocked, or else
// refuses.
//
// Builders say what each node needs, as tasks. Only the scheduler says when: it
// holds every task to the rules, which read the tables of kinds and of phases.
package plan

import (
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Configs renders and compares machine configs. Its results depend on its
// arguments alone.
type Configs interface {
	Render(cluster.Rendering) (*cluster.Config, error)
	// RenderAll is Render for many. Both results have an entry for each.
	RenderAll([]cluster.Rendering) ([]*cluster.Config, []error)
	Diff(have, want *cluster.Config) cluster.Change
	// AsPatches words the patches that would turn each of want into that of have.
	AsPatches(have, want []*cluster.Config) []cluster.SharedPatch
	// Faults words the joined errors of Render, each mistake once.
	Faults(err error) []string
}

// Goal is what a run is after.
type Goal struct {
	Spec    cluster.Spec
	Configs Configs
	// DefaultName names the cluster if neither the Spec nor a pin does.
	DefaultName string
	// Former lists nodes that were declared lately, which a killed run may have
	// configured without recording them.
	Former []cluster.Stray
	// Creating is set until the cluster's first update has done all else.
	Creating bool
	// AfterKill is set if an update with other inputs began, and never returned.
	AfterKill bool
	// Lineage names the CAs and tokens that Configs can render.
	Lineage cluster.Lineage
	// Autoscaled is set if the cluster has servers that a rotation must replace.
	Autoscaled bool
	// Destroy asks for no nodes at all. It needs no Configs.
	Destroy bool
}

// Plan is all that remains to be done. It is complete when it has no Refusal
// and no Steps.
type Plan struct {
	Steps    []Step
	Refusal  *Refusal
	Warnings []string
	// Standing are those of the Warnings that are about settings which the nodes have already.
	Standing []string
	// Pins are what the steps were rendered with, and FinalPins what they will
	// be once all nodes have joined and left.
	Pins, FinalPins cluster.Pins
	Health          health.Report
	// Checks goes into the Progress of the next plan.
	Checks CheckWatch
}

// Refusal is why nothing may be done.
type Refusal struct {
	Reasons []string
	// Transient is set if the reasons lie in the cluster's health, which a moment
	// may bring back, and not in the program.
	Transient bool
}

// findings are what the checks have to say.
type findings struct {
	refusals, warnings, standing []string
	// transient is set if the refusals lie in the cluster's health.
	transient bool
	checks    CheckWatch
}

func (f *findings) refuse(format string, args ...any) {
	if refusal := fmt.Sprintf(format, args...); !slices.Contains(f.refusals, refusal) {
		f.refusals = append(f.refusals, refusal)
	}
}

func (f *findings) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(f.warnings, warning) {
		f.warnings = append(f.warnings, warning)
	}
}

// Make plans the way from the snapshot to the goal.
func Make(goal Goal, record cluster.Record, snapshot cluster.Snapshot, progress Progress) Plan {
	s, out := newState(goal, record, snapshot, progress), &findings{}
	var plan Plan
	if goal.Destroy {
		plan.Steps = newSchedule(s).add(destroy(s, out)).steps
	} else {
		plan.Steps = converge(s, out)
	}
	if len(out.refusals) > 0 {
		plan.Steps, plan.Refusal = nil, &Refusal{Reasons: out.refusals, Transient: out.transient}
	}
	plan.Warnings, plan.Pins, plan.FinalPins, plan.Health = out.warnings, s.pins, s.finalPins, s.Health
	plan.Checks = out.checks
	plan.Standing = out.standing
	return plan
}

func converge(s *state, out *findings) []Step {
	// A restore founds etcd anew, so no old member has to be kept or to leave first.
	restoring := s.restoring()
	s.bootstrapped = s.bootstrapped && !restoring
	// Each check relies on those before it, and reports all that it finds.
	for _, check := range []func(*state, *findings){checkRotatedElsewhere, checkIdentities, choosePins, renderAll, checkAdoption, checkSettings, checkVersions, checkArguments, checkRemovals, checkReinstalls, checkTokens, checkNewer} {
		if check(s, out); len(out.refusals) > 0 {
			return nil
		}
	}
	plan := newSchedule(s)
	if restoring {
		return plan.add(restore(s, out)).steps
	}
	markFounder(s)
	if checkQuorum(s, out); len(out.refusals) > 0 {
		// The member that is missed may be one that we have stopped.
		if slices.ContainsFunc(s.controlPlanes, s.inResize) {
			out.refusals, out.transient = nil, false
			return plan.add(resumeResizes(s), awaitNodes(s), awaitHealth(s)).steps
		}
		return nil
	}
	changes := rollOut(s, out)
	if checkChanges(changes); len(out.refusals) > 0 {
		return nil
	}
	joins := join(s)
	plan.add(skipRestore(s, out), resumeResizes(s), awaitNodes(s), awaitFormer(s), claim(s), removeDead(s), changes.repairs,
		replaceLearners(s), rejoin(s), dryRunFirst(changes, joins), pullFirst(changes), joins, bootstrap(s, changes.listed), defragment(s, out),
		changes.early, changes.wipes, removeLive(s), changes.passes, changes.rotation)
	plan.add(recoverNodes(s, len(changes.listed) > 0, plan.cordoned), label(s), syncManifests(s, out, changes.configs))
	plan.add(scheduleBackups(s, out, changes.configs))
	plan.snapshotFirst()
	plan.concludeChecks(out)
	checkGroups(s, out)
	if len(plan.steps)+len(s.progress.Running) > 0 || s.Health.Status != health.True {
		plan.add(awaitHealth(s))
	}
	return plan.steps
}
