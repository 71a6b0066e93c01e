package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// installAfter is how long a silent machine is waited for, if a killed run may
// have sent it into its installation.
const installAfter = time.Minute

// destroy resets what bears our mark, with no gate and no drain.
func destroy(s *state, out *findings) []task {
	toReset := s.toReset()
	for _, l := range toReset {
		if l.Machine != nil && l.Machine.Config.Mark.Owner != "" && !s.Record.Wrote(l.Machine.Config.Mark) {
			out.warn("No machine is reset: %s at %s has been taken over by a resource that replaces this one.", l.Name, l.Machine.Address)
			return nil
		}
	}
	tasks := awaitFormer(s)
	var left []string
	for _, l := range toReset {
		ours := l.Machine != nil && s.Record.Wrote(l.Machine.Config.Mark)
		switch blocker := s.awaitReset(l); {
		case l.Machine != nil && !ours && s.progress.has(leaverWho(l), Reset):
			out.warn("%s was reset, and came back with a config from its user data or from talos.config=. It still holds the cluster's secrets: delete the machine, or remove that config and reset it.", l.Name)
		case l.Machine != nil && !ours:
			left = append(left, l.Name+" (it bears no mark of this resource)")
		case blocker != nil:
			tasks = append(tasks, waitFor(leaverStep(l, Await, "wait for "+l.Name), blocker))
		case ours && s.returned(l):
			tasks = append(tasks, task{phase: resetPhase(l), steps: []Step{powerOff(l)}})
		case s.progress.Done[leaverWho(l)][Reset].PowerOff:
		case ours:
			tasks = append(tasks, task{phase: resetPhase(l), steps: []Step{reset(l, l.Name)}})
		case s.Snapshot.At(l.Address).Presence == cluster.Silent && !s.backInMaintenance(l.Stray):
			left = append(left, fmt.Sprintf("%s at %s", l.Name, l.Address))
		}
	}
	if len(left) > 0 {
		out.warn("Not seen back in maintenance mode: %s. A machine that was not reset still holds the cluster's secrets: wipe its disk.", health.List(left))
	}
	return tasks
}

func relayed(machine *cluster.Machine) bool { return machine != nil && !machine.Via.IsZero() }

func resetPhase(l *inventory.Leaver) phase {
	switch {
	case !l.ControlPlane():
		return phaseResetWorkers
	case relayed(l.Machine):
		return phaseResetRelayed
	}
	return phaseResetControlPlanes
}

// toReset lists every place where one of our machines may be, in the order of the phases.
func (s *state) toReset() []*inventory.Leaver {
	places := slices.Clone(s.Leavers)
	for _, n := range s.nodes {
		l := &inventory.Leaver{Record: n.Record, Recorded: n.Recorded, Stray: cluster.Stray{
			Name: n.Name, Role: n.Spec.Role, Address: n.Spec.Address, MaintenanceAddress: n.Spec.MaintenanceAddress,
		}}
		if n.Machine.Presence == cluster.Ours && n.Machine.Config != nil && n.Machine.Config.Mark.Pool == "" {
			l.Machine, l.Role = n.Machine, n.Machine.Config.Role
		}
		if n.Predecessor == nil || l.Machine != nil || n.Predecessor.Address != l.Address {
			places = append(places, l)
		}
	}
	// Addresses that were swapped show one machine as a node and as a leaver.
	seen := map[string]bool{}
	places = slices.DeleteFunc(places, func(l *inventory.Leaver) bool {
		if l.Machine == nil {
			return false
		}
		defer func() { seen[l.Machine.ID] = true }()
		return seen[l.Machine.ID]
	})
	slices.SortStableFunc(places, func(a, b *inventory.Leaver) int {
		return cmp.Or(cmp.Compare(resetPhase(a), resetPhase(b)), cmp.Compare(a.Name, b.Name))
	})
	return places
}

// awaitReset waits until a machine can be reset, has been, or has been silent for long enough.
func (s *state) awaitReset(l *inventory.Leaver) *Blocker {
	there, limit := s.Snapshot.At(l.Address), deadAfter
	if s.Record.NodesToken == "" || l.Recorded && l.Record.MachineID == "" {
		limit = installAfter
	}
	switch {
	case s.resetting(l):
		return stillUp
	case l.Machine != nil && l.Machine.Up():
		return nil
	case l.Machine != nil || there.Presence == cluster.Ours && there.Config == nil:
		return busy(there)
	case there.Presence != cluster.Silent || s.backInMaintenance(l.Stray):
		return nil
	case s.progress.has(leaverWho(l), Reset):
		return s.awaitBlank(l)
	case s.Snapshot.Now.Sub(there.SilentSince) < min(limit, s.Spec.Timeouts.Reach):
		return delay("Talos does not answer at %s (%s)", l.Address, there.Problem)
	}
	return nil
}
