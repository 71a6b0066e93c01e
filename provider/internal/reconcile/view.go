package reconcile

import (
	"maps"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// mostLeads bounds how often one look follows up what it has just found: a
// member list names a machine, whose Node names another address, and so on.
const mostLeads = 4

// view is the latest that is known of the places that a plan asks about.
type view struct {
	observer *observe.Observer
	goal     plan.Goal
	snapshot cluster.Snapshot
	// stale holds the nodes that the last look left out.
	stale map[plan.Who]bool
}

// scope says what a look covers, beside the control planes and whatever has
// never been seen.
type scope struct {
	// only lists the nodes to look at. Nil means all.
	only       map[plan.Who]bool
	kubernetes bool
	endpoint   string
}

func (v *view) look(record cluster.Record, scope scope) {
	listed, probed := map[cluster.Address]bool{}, map[cluster.Address]bool{}
	var targets map[plan.Who][]cluster.Target
	for lead := range mostLeads {
		request := observe.Request{Kubernetes: scope.kubernetes && lead == 0, Endpoint: scope.endpoint}
		targets = plan.Targets(v.goal, record, v.snapshot)
		for who, list := range targets {
			for _, target := range list {
				listed[target.Address] = true
				_, seen := v.snapshot.Machines[target.Address]
				if !probed[target.Address] && (scope.only == nil || scope.only[who] || target.ControlPlane || !seen) {
					probed[target.Address] = true
					request.Targets = append(request.Targets, target)
				}
			}
		}
		if lead > 0 && len(request.Targets) == 0 {
			break
		}
		v.snapshot = v.observer.Look(request)
		// What was once seen at an address that is watched no more may be untrue by now.
		maps.DeleteFunc(v.snapshot.Machines, func(address cluster.Address, _ *cluster.Machine) bool { return !listed[address] })
	}
	v.observer.Retain(listed)

	v.stale = map[plan.Who]bool{}
	for who, list := range targets {
		for _, target := range list {
			if !probed[target.Address] {
				v.stale[who] = true
			}
		}
	}
}
