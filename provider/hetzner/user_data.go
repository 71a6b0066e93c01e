package hetzner

import (
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// checkUserData is about what only Talos 1.14 reads in the config of an autoscaled
// pool. Nobody dials such a server, so one that cannot load its user data just
// bills and never joins. The job has one node for each pool, under the pool's name.
func (d *declaration) checkUserData(job reconcile.Job, pools []pool) (warnings []string, err error) {
	if !slices.ContainsFunc(pools, func(p pool) bool { return p.Autoscaled && cluster.ReadsNewer(job.Spec.TalosOf(p.Name)) }) {
		return nil, nil
	}
	renderer, err := render.New(job.Spec, job.Secrets)
	if err != nil {
		return nil, err
	}
	newer := map[string][]string{}
	var dryRun []string
	for _, p := range pools {
		config, err := renderer.Render(cluster.Rendering{Node: p.Name, ClusterName: job.Record.Pins.ClusterName, Endpoint: job.Record.Pins.Endpoint})
		if err != nil {
			return nil, err
		}
		if p.Autoscaled {
			newer[p.Name] = config.Newer
		} else {
			dryRun = append(dryRun, config.Newer...)
		}
	}
	for _, p := range pools {
		unchecked := slices.DeleteFunc(slices.Clone(newer[p.Name]), func(name string) bool { return slices.Contains(dryRun, name) })
		switch {
		case len(newer[p.Name]) > 0 && d.in.Get("snapshotId").IsSet():
			p.in.Failf("only Talos 1.14 reads %s, and its servers would boot snapshotId, whose version the provider cannot tell; "+
				"leave out snapshotId, or give that patch only to pools with a count", health.List(newer[p.Name]))
		case len(unchecked) > 0:
			warnings = append(warnings, fmt.Sprintf("%s: only Talos can validate %s, and an autoscaled server that refuses its config never joins; "+
				"give that patch to a pool with a count too, whose nodes check it in a dry run", p.in.Path(), health.List(unchecked)))
		}
	}
	return warnings, nil
}
