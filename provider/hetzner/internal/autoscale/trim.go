package autoscale

import (
	"fmt"
	"slices"
)

// Removal is a server for the provider to drain and delete.
type Removal struct {
	Server
	// Why completes "because".
	Why string
	// Renewal is set if the autoscaler may have to replace the server, which
	// must have happened before the next goes.
	Renewal bool
}

// Overdue lists the servers that the autoscaler will never remove: those of a
// pool that is gone, and those above a maximum.
func Overdue(goal Goal, world World) []Removal {
	var removals []Removal
	for _, server := range world.Servers {
		if !slices.ContainsFunc(goal.Groups, func(group Group) bool { return group.Name == server.Group }) {
			removals = append(removals, Removal{Server: server, Why: "its pool is no longer autoscaled in that location"})
		}
	}
	for _, group := range goal.Groups {
		members := world.members(goal, group)
		for _, server := range members[:max(0, len(members)-group.Max)] {
			removals = append(removals, Removal{Server: server, Why: fmt.Sprintf("pool %s is above its max of %d in %s", group.Pool, group.Max, group.Location)})
		}
	}
	return removals
}

// Triggered lists what a changed scaleDownTrigger removes: idle servers down to
// each minimum, and then the outdated ones. It spares a pinned Node.
func Triggered(goal Goal, world World) []Removal {
	var idle, outdated []Removal
	for _, group := range goal.Groups {
		members := world.members(goal, group)
		surplus := len(members) - group.Min
		for _, server := range members {
			node := world.Nodes[server.Name]
			switch how := world.outdated(goal, group, server); {
			case node.Pinned:
			case surplus > 0 && len(node.Workloads) == 0:
				surplus--
				idle = append(idle, Removal{Server: server, Why: "it is idle, and scaleDownTrigger changed"})
			case how != "":
				outdated = append(outdated, Removal{Server: server, Why: how + ", and scaleDownTrigger changed", Renewal: true})
			}
		}
	}
	return append(idle, outdated...)
}
