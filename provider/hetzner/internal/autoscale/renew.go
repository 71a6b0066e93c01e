package autoscale

import "fmt"

// Stale lists the servers that a rotation replaces: all but those whose Node shows that
// they were made from their group's present config. One that has yet to join shows nothing.
func Stale(goal Goal, world World) []Removal {
	var removals []Removal
	for _, group := range goal.Groups {
		for _, server := range world.members(goal, group) {
			if world.Nodes[server.Name].Mark.Config != group.Config {
				removals = append(removals, Removal{Server: server, Why: "it does not have the CAs and tokens that the rotation needs", Renewal: true})
			}
		}
	}
	return removals
}

// RenewalObjections says why a rotation must leave the servers alone. It deletes none
// that the user has pinned, and does not shrink a pool, which has guards of its own.
func RenewalObjections(goal Goal, world World) []string {
	var objections []string
	for _, removal := range Overdue(goal, world) {
		objections = append(objections, fmt.Sprintf("%s would have to go for good: %s. Put its pool back as it was until the rotation is done", removal.Name, removal.Why))
	}
	for _, removal := range Stale(goal, world) {
		if world.Nodes[removal.Name].Pinned {
			objections = append(objections, removal.Name+" would be cut off, and its Node has the annotation scale-down-disabled. Remove that, so that it can be replaced")
		}
	}
	return objections
}
