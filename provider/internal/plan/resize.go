package plan

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// instance is zero unless a cloud has shown the node's machine.
func (s *state) instance(n *node) cluster.Instance {
	return s.Snapshot.Instances.ByID[n.Spec.InstanceID]
}

func (s *state) needsResize(n *node) bool {
	have := s.instance(n).Size
	return n.Spec.Size != "" && have != "" && have != n.Spec.Size
}

// resizePass gives every machine its declared size. It is the last pass, since the
// boot that ends a resize also starts whatever is staged or installed.
func (r *rollout) resizePass() (result pass) {
	var held []string
	for _, n := range r.nodes {
		switch {
		case r.configs[n] == nil || !r.needsResize(n):
		case !r.Spec.Rollout.AllowReboot:
			held = append(held, n.Name)
		default:
			text := fmt.Sprintf("resize %s from %s to %s, with a shutdown", n.Name, r.instance(n).Size, n.Spec.Size)
			result.changes = append(result.changes, change{node: n, step: n.step(Resize, text)})
		}
	}
	if len(held) > 0 {
		r.out.warn("The resize of %s is pending: it needs a shutdown, and rollout.allowReboot is false.", health.List(held))
	}
	return result
}

// resumeResizes finishes what a killed resize has left. Starting a machine costs no
// quorum, and may be what brings etcd or the API back, so it waits for nothing.
// One that is off without our mark was stopped on purpose, and stays off.
func resumeResizes(s *state) (tasks []task) {
	for _, n := range s.nodes {
		switch instance, problem := s.instance(n), s.Snapshot.Instances.Problem; {
		case n.Spec.Paused || s.progress.busy(n.who()):
		case problem != "" && n.Spec.Size != "" && n.Spec.Size != n.Record.Seen.Size:
			blocker := &Blocker{ReachTimeout, "its size cannot be read (" + problem + ")", "Run `pulumi up` again once the cloud's API answers."}
			tasks = append(tasks, waitFor(n.step(Await, "wait for the size of "+n.Name), blocker))
		case !instance.Resizing:
		case instance.Off && s.needsResize(n):
			tasks = append(tasks, n.task(phaseAwait, n.step(PowerOn, fmt.Sprintf("finish the resize of %s to %s, and power it on", n.Name, n.Spec.Size))))
		case instance.Off:
			tasks = append(tasks, n.task(phaseAwait, n.step(PowerOn, "power on "+n.Name+", which a resize left off")))
		case s.usable(n) && (!s.needsResize(n) || !s.Spec.Rollout.AllowReboot):
			tasks = append(tasks, n.task(phaseAwait, n.step(EndResize, "note that the resize of "+n.Name+" is over")))
		}
	}
	return tasks
}

// inResize reports whether a resize has a node out of service, whichever goal it was for.
func (s *state) inResize(n *node) bool {
	return s.instance(n).Resizing || s.progress.has(n.who(), PowerOn) && !n.Machine.Up()
}

// poweredOff is the absence of a node that the cloud shows as off, or else nil.
func (s *state) poweredOff(n *node) *Blocker {
	if !s.instance(n).Off || n.Machine.Presence != cluster.Silent {
		return nil
	}
	return &Blocker{ReachTimeout, "its server is powered off", "Power it on." + s.wayOn()}
}

// recordedInstances are the machines of a preview, with the sizes that were last read.
func recordedInstances(record cluster.Record) cluster.Instances {
	byID := map[string]cluster.Instance{}
	for _, rec := range record.Nodes {
		if rec.Seen.Size != "" {
			byID[rec.InstanceID] = cluster.Instance{Size: rec.Seen.Size}
		}
	}
	return cluster.Instances{ByID: byID}
}
