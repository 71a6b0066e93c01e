package plan

import (
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// mostPulls bounds the nodes that pull at once. It spares the registry and the
// site's uplink, and leaves half of the run's steps free for other work.
const mostPulls = 32

const pullText = "pull the new images on "

// pullFirst has each node fetch every image that its changes need. Talos skips
// an image that it holds, so a run that resumes an update loses no time.
func pullFirst(r *rollout) (tasks []task) {
	if !r.bootstrapped {
		return nil
	}
	changes := map[*node][]task{}
	for _, t := range slices.Concat(r.repairs, r.early, r.passes) {
		if len(t.steps) > 0 {
			changes[t.node] = append(changes[t.node], t)
		}
	}
	for _, n := range r.nodes {
		// A node runs one step at a time, and none after a failure. So a pull would
		// hold up its repair, or leave our cordon on it.
		if !r.usable(n) || n.cordoned() || slices.ContainsFunc(changes[n], repairs) {
			continue
		}
		images, pulled := newImages(n, changes[n]), r.pulled(n)
		if slices.ContainsFunc(images, func(image cluster.NodeImage) bool { return !slices.Contains(pulled, image) }) {
			step := n.step(Pull, pullText+n.Name)
			step.Images = images
			tasks = append(tasks, n.task(phasePull, step))
		}
	}
	return tasks
}

// pulled lists what this run has fetched onto a node's machine. One that was wiped since has another ID.
func (s *state) pulled(n *node) []cluster.NodeImage {
	if done, ok := s.progress.Done[n.who()][Pull]; ok && done.Machine.ID == n.Machine.ID {
		return done.Images
	}
	return nil
}

// newImages lists what a node's changes will run, and it does not run now. The
// list ends at a change of its registry settings, without which the rest may be out of reach.
func newImages(n *node, changes []task) (images []cluster.NodeImage) {
	add := func(image cluster.NodeImage) {
		if image.Reference != "" && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	have := n.Machine.Config
	for _, t := range changes {
		switch step := t.goal(); {
		case step.Kind == Upgrade && t.needs == nil && pendingInstall(n.Machine) != installMark(n, step.Image)+installSucceeded:
			add(cluster.NodeImage{Reference: step.Image})
		case step.Kind != Apply && step.Kind != Try && step.Kind != Reboot:
		case slices.ContainsFunc(step.Change.Lines, changesRegistries):
			return images
		default:
			for i, reference := range step.Config.Images {
				component := cluster.Component(i)
				// A preview may know only the versions of what a node runs.
				same := reference == have.Images[i] || have.Images[i] == "" && step.Config.Components[i] == have.Components[i]
				disabled := n.Machine.StaticPods[component].Disabled || component == cluster.Proxy && !step.Config.HasProxy
				// Talos could be refused an image that the kubelet will get.
				forPod := component != cluster.Kubelet
				if !same && !disabled && (!forPod || !step.Config.CredentialProvider) {
					add(cluster.NodeImage{Reference: reference, ForPod: forPod})
				}
			}
		}
	}
	return images
}

// changesRegistries reads a line of a Change for the settings that a pull goes by.
func changesRegistries(line string) bool {
	return slices.ContainsFunc([]string{"machine.registries", "Registry", "TrustedRootsConfig", "ImageVerificationConfig"}, func(path string) bool {
		return strings.HasPrefix(strings.TrimLeft(line, "+-~ "), path)
	})
}

// pulls is what the rules know of the Pull steps.
type pulls struct {
	// underWay counts those that run or are ready, and listed holds whom the rest are for too.
	underWay int
	listed   map[Who]bool
	// ahead is set while one that the whole update waits for is left, and failed
	// once the run has given up on such a one.
	ahead  *Blocker
	failed bool
}

// notePull notes a listed task. All wait for it unless it is a worker's that is
// broken in some other way, since that says nothing of the image.
func (c *schedule) notePull(t task) {
	if t.phase != phasePull {
		return
	}
	n := t.node
	c.pulls.listed[n.who()] = true
	failure := c.progress.Failed[n.who()].Kind
	if n.ControlPlane() || n.Machine.Services["kubelet"].Healthy && (failure == "" || failure == Pull) {
		c.pulls.failed = c.pulls.failed || failure == Pull
		if c.pulls.ahead == nil {
			c.pulls.ahead = queued("first: " + t.steps[0].Text)
		}
	}
}

// fewPulls bounds the pulls, and starts no more once one has stopped the update.
func fewPulls(c *schedule, _ task) *Blocker {
	if c.pulls.failed {
		return c.pulls.ahead
	}
	return queuedIf(c.pulls.underWay >= mostPulls, "other nodes are pulling")
}

// imagesFirst changes nothing until every node that answers holds its images. An
// image that is missing for 1 of 20 nodes would otherwise stop the update with 19
// on another version. What is half done goes on, and so does the replacement of a
// lost node, since either may be all that keeps the cluster from full strength.
func imagesFirst(c *schedule, t task) *Blocker {
	step := t.steps[0]
	switch {
	case c.pulls.ahead == nil && !c.pulls.listed[step.Who]:
		return nil
	case step.KubeNode.Cordon.State != "" && (t.leaver != nil || drains(*t.goal())):
		return nil
	case step.Kind == Configure && c.replacesLostNode():
		return nil
	case c.pulls.ahead != nil:
		return c.pulls.ahead
	}
	return queued("first: " + pullText + step.Who.Name)
}

// replacesLostNode reports whether a dead node is leaving, or some node has left in this run.
func (s *state) replacesLostNode() bool {
	for who := range s.progress.Done {
		if !who.Former.IsZero() {
			return true
		}
	}
	return slices.ContainsFunc(s.Leavers, func(l *inventory.Leaver) bool { return !s.InService(l) })
}

// awaitsImages picks the tasks that would change the cluster, and mend nothing.
// Whatever is listed ahead of the pulls does not wait for them either.
func awaitsImages(t task) bool {
	return plannedWork(t) && !slices.Contains([]phase{phaseAwait, phasePull, phaseBootstrap, phaseRecover, phaseHealth}, t.phase)
}
