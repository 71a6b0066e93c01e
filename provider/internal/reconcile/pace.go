package reconcile

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// states describes the run for its pace. Messages are left out: a node's own words
// may differ at each look.
func (r *run) states() []string {
	states := statesOf(r.plan.Health)
	for address, machine := range r.snapshot.Machines {
		states = append(states, fmt.Sprint(address, " ", machine.Presence, " ", machine.Stage))
	}
	// The planner takes what every look for some seconds has shown as proof, so those
	// looks must be many.
	for name, since := range r.progress.KubeletDown {
		states = append(states, name+since.String())
	}
	return append(states, r.progress.Outage.Since.String(), "checks "+r.progress.Checks.HeldSince.String())
}

func statesOf(report health.Report) (states []string) {
	for name, node := range report.Nodes {
		states = append(states, name+" "+node.Level.String()+" "+node.Lacks.Reason)
	}
	for name, condition := range report.Conditions {
		states = append(states, name+" "+condition.Reason)
	}
	return states
}
