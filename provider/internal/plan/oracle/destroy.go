package oracle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// installAfter is how long a silent machine is waited for, if a killed run may
// have sent it into its installation.
const installAfter = time.Minute

// destroy resets what bears our mark, with no gate and no drain. Workers go
// first: one that reboots answers again only while a control plane is up.
func (p *planner) destroy() {
	victims := p.victims()
	for _, l := range victims {
		if l.machine == nil || l.machine.Config.Mark.Owner == "" || p.record.Wrote(l.machine.Config.Mark) {
			continue
		}
		p.warn("No machine is reset: %s at %s has been taken over by a resource that replaces this one.", l.Name, l.machine.Address)
		return
	}
	p.awaitFormer()
	var left []string
	for _, l := range victims {
		var blocker *Blocker
		if l.controlPlane() {
			// A control plane that is reached through another goes before that one.
			blocker = p.behind(func(s Step) bool {
				_, failed := p.progress.Failed[s.Who]
				relayed := s.Machine != nil && !s.Machine.Via.IsZero() && l.machine != nil && l.machine.Via.IsZero()
				return !failed && (s.Role == cluster.Worker || relayed)
			})
		}
		step, gone := p.wipe(l)
		if step.Kind != "" {
			p.add(first(step.Blocked, blocker), step)
		} else if gone != "" {
			left = append(left, gone)
		}
	}
	if len(left) > 0 {
		p.warn("Not seen back in maintenance mode: %s. A machine that was not reset still holds the cluster's secrets: wipe its disk.", health.List(left))
	}
}

// victims lists every place where one of our machines may be: workers first,
// and within a role those that are reached through a control plane.
func (p *planner) victims() []*leaver {
	victims := slices.Clone(p.leavers)
	for _, n := range p.nodes {
		l := &leaver{rec: n.rec, recorded: n.recorded, Stray: cluster.Stray{
			Name: n.name, Role: n.spec.Role, Address: n.spec.Address, MaintenanceAddress: n.spec.MaintenanceAddress,
		}}
		if n.machine.Presence == cluster.Ours && n.machine.Config != nil && n.machine.Config.Mark.Pool == "" {
			l.machine, l.Role = n.machine, n.machine.Config.Role
		}
		if n.predecessor == nil || l.machine != nil || n.predecessor.Address != l.Address {
			victims = append(victims, l)
		}
	}
	// Addresses that were swapped show one machine as a node and as a leaver.
	seen := map[string]bool{}
	victims = slices.DeleteFunc(victims, func(l *leaver) bool {
		if l.machine == nil {
			return false
		}
		defer func() { seen[l.machine.ID] = true }()
		return seen[l.machine.ID]
	})
	rank := func(l *leaver) int {
		switch {
		case !l.controlPlane():
			return 0
		case l.machine != nil && !l.machine.Via.IsZero():
			return 1
		}
		return 2
	}
	slices.SortStableFunc(victims, func(a, b *leaver) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name)) })
	return victims
}

// wipe returns the next step for one machine. If there is none, it returns a
// description of the machine if that may still hold secrets.
func (p *planner) wipe(l *leaver) (step Step, left string) {
	wait := func(blocker *Blocker) (Step, string) {
		step := l.step(Await, "wait for "+l.Name)
		step.Blocked = blocker
		return step, ""
	}
	reset, wasReset := p.progress.did(l.who(), Reset)
	there := p.snapshot.At(l.Address)
	patience := deadAfter
	if p.record.NodesToken == "" || l.recorded && l.rec.MachineID == "" {
		patience = installAfter
	}
	switch {
	case l.machine != nil && !p.record.Wrote(l.machine.Config.Mark):
		return Step{}, fmt.Sprintf("%s (it bears no mark of this resource)", l.Name)
	case l.machine != nil && wasReset && l.machine.BootID == reset.Machine.BootID:
		return wait(&Blocker{BootTimeout, "it was told to reset and has not gone down", "Look at its console."})
	case l.machine != nil && l.machine.Up():
		return l.step(Reset, fmt.Sprintf("reset %s at %s", l.Name, l.machine.Address)), ""
	case l.machine != nil || there.Presence == cluster.Ours && there.Config == nil:
		return wait(&Blocker{BootTimeout, "it is " + cmp.Or(there.Stage, "starting"), "Look at its console."})
	case there.Presence != cluster.Silent || p.backInMaintenance(l.Stray):
		return Step{}, ""
	case wasReset && p.awaitBlank(l) != nil:
		return wait(p.awaitBlank(l))
	case !wasReset && p.snapshot.Now.Sub(there.SilentSince) < min(patience, p.spec.Timeouts.Reach):
		return wait(&Blocker{Timeout: Delay, Reason: fmt.Sprintf("Talos does not answer at %s (%s)", l.Address, there.Problem)})
	}
	return Step{}, fmt.Sprintf("%s at %s", l.Name, l.Address)
}
