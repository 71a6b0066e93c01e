package oracle

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Backup saves etcd's data from a step's Machine. Its ChangeID names the occasion.
const Backup Kind = "back up"

// BeforeRestore is the ChangeID of a Backup of data that a restore is about to wipe.
const BeforeRestore = "before restore"

// keeper is whom the snapshots before risky steps are for. They are no one
// node's, so that one failure holds back all the steps that need it.
var keeper = Who{Name: "(etcd)"}

// occasion names the risk that a step is part of, or is empty if it needs no snapshot.
func occasion(step Step) string {
	switch {
	case step.Kind == Upgrade || step.Kind == Install && step.Installed != "":
		return "the Talos upgrade"
	case step.Kind == LeaveEtcd || step.Kind == RemoveMember:
		return "the removal of " + step.Who.Name
	case step.Rolls() && step.Config.Components != step.Machine.Config.Components:
		return "the Kubernetes upgrade"
	}
	return ""
}

// backUp puts a snapshot ahead of the first step of each occasion, and ahead of
// that step's drain. A run that resumes an upgrade takes another.
func (p *planner) backUp() {
	if p.spec.Backup == nil || !p.bootstrapped {
		return
	}
	taken, _ := p.progress.did(keeper, Backup)
	var steps []Step
	listed := map[string]int{}
	for i, step := range p.plan.Steps {
		risk := occasion(step)
		if next := i + 1; step.Kind == Drain && next < len(p.plan.Steps) && p.plan.Steps[next].Who == step.Who {
			risk = occasion(p.plan.Steps[next])
		}
		if aim := "before " + risk; risk != "" && aim != taken.ChangeID {
			if _, ok := listed[aim]; !ok {
				listed[aim] = len(steps)
				steps = append(steps, Step{
					Kind: Backup, Who: keeper, ChangeID: aim, Machine: p.snapshotSource(), Blocked: queued("its time has not come"),
					Text: "save a snapshot of etcd to " + p.spec.Backup.To + " " + aim,
				})
			}
			if step.Blocked == nil {
				p.release(&steps[listed[aim]])
				step.Blocked = queued("a snapshot comes first")
			}
		}
		steps = append(steps, step)
	}
	p.plan.Steps = steps
}

// release lets a snapshot start, now that a step waits for nothing else.
func (p *planner) release(step *Step) {
	if _, failed := p.progress.Failed[keeper]; failed || p.started[keeper] || p.progress.busy(keeper) {
		return
	}
	p.started[keeper], step.Blocked = true, nil
	if step.Machine == nil {
		step.Blocked = &Blocker{HealthTimeout, "no control plane that answers holds etcd's data", "Bring etcd back, or remove backup to go on without a snapshot."}
	}
}

// snapshotSource is a healthy member, or else one whose database can be copied.
func (p *planner) snapshotSource() *cluster.Machine {
	if peer := p.servingPeer(nil); peer != nil {
		return peer
	}
	if i := slices.IndexFunc(p.nodes, func(n *node) bool { return holdsData(n.machine) }); i >= 0 {
		return p.nodes[i].machine
	}
	return nil
}

func holdsData(machine *cluster.Machine) bool {
	return machine != nil && machine.Up() && machine.Etcd.HasData == cluster.Yes
}
