package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// Refresh takes one look, records it, and warns of what it found. It never
// fails for bad health.
func Refresh(ctx context.Context, env Env, job Job) (Result, error) {
	_, observer, err := connect(ctx, env, job)
	if err != nil {
		return Result{Record: job.Record}, err
	}
	defer observer.Close()
	view := view{observer: observer, goal: job.goal()}
	// Without the configs, drift is noted in less detail.
	if goal, err := job.renderingGoal(); err == nil {
		view.goal = goal
	}
	view.look(job.Record, scope{kubernetes: true, endpoint: cmp.Or(job.Spec.KubeconfigEndpoint, job.Record.Pins.Endpoint)})
	view.snapshot.Instances = (&cloudWatch{cloud: env.Cloud}).read(ctx, job.Spec, view.snapshot)
	if err := ctx.Err(); err != nil {
		return Result{Record: job.Record}, fmt.Errorf("look at the cluster: %w", err)
	}
	record, report := plan.Observe(view.goal, job.Record, view.snapshot)
	if report.Status != health.True {
		env.Report.Warn("The cluster is not healthy: " + report.Summary + "\n\n" + report.Table())
	}
	for _, warning := range append(report.Warnings(), drift(job.Record, record)...) {
		env.Report.Warn(warning)
	}
	if off := view.snapshot.Instances.Off(job.Spec); len(off) > 0 {
		env.Report.Warn("Powered off: " + health.List(off) + ". `pulumi up` starts only a server that its own resize has stopped.")
	}
	for _, warning := range plan.BackupWarnings(job.Spec, view.snapshot) {
		env.Report.Warn(warning)
	}
	if view.goal.Configs != nil {
		for _, warning := range plan.Standing(view.goal, job.Record, view.snapshot) {
			env.Report.Warn(warning)
		}
	}
	return Result{Record: record, Health: report}, nil
}

// drift words what has changed between two records of one cluster.
func drift(before, after cluster.Record) []string {
	found := map[string][]string{}
	// An update that fails saves what it last read, which may be from before its own change.
	whose, caveat := "outside this program", " An update that was killed looks the same."
	if before.Unfinished {
		whose, caveat = "since the last update that finished", ""
	}
	for _, name := range slices.Sorted(maps.Keys(after.Nodes)) {
		was, is := before.Nodes[name].Seen, after.Nodes[name].Seen
		note := func(differs bool, format string, args ...any) {
			if differs && was.ConfigHash != "" {
				finding := fmt.Sprintf(format, args...)
				found[finding] = append(found[finding], name)
			}
		}
		note(is.Blank, "Another machine stands in the place of")
		note(is.ConfigHash != was.ConfigHash && is.ConfigHash != was.StagedHash, "The machine config was changed %s on", whose)
		note(is.StagedHash != was.StagedHash && is.StagedHash != "", "A config was staged %s on", whose)
		note(is.Talos != was.Talos, "Talos went from %s to %s %s on", was.Talos, is.Talos, whose)
		note(is.Schematic != was.Schematic, "The schematic was changed %s on", whose)
		note(is.Extras != was.Extras, "Labels or taints were changed %s on", whose)
	}
	var warnings []string
	for _, finding := range slices.Sorted(maps.Keys(found)) {
		warnings = append(warnings, fmt.Sprintf("%s %s.%s `pulumi preview` shows what `pulumi up` will do about it.", finding, health.List(found[finding]), caveat))
	}
	if len(after.Strays) > 0 {
		var names []string
		for _, stray := range after.Strays {
			names = append(names, stray.Name)
		}
		warnings = append(warnings, fmt.Sprintf("Marked as this cluster's but not declared: %s. `pulumi up` will retire them.", health.List(names)))
	}
	return warnings
}
