package plan

import (
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// promotionDoubt is how long a learner that could be promoted gets to be. Talos
// tries every 15 seconds, but only for 10 minutes and only in the boot that joined,
// and does not show whether it still does.
const promotionDoubt = 45 * time.Second

// idleLearner reports whether a control plane's member is a learner for no good
// reason: it has caught up, by etcd's own measure of 90%, or it has never started.
func (s *state) idleLearner(n *node) bool {
	view := n.Machine.Etcd
	if n.Member == nil || !n.Member.Learner || !s.usable(n) {
		return false
	}
	peer := s.ServingPeer(n.Machine)
	caughtUp := peer != nil && view.MemberID == n.Member.ID && 10*view.Applied >= 9*peer.Etcd.Applied
	return caughtUp || view.HasData == cluster.No
}

// noteLearner keeps the time since which a member has been such a learner.
func (s *state) noteLearner(n *node) {
	switch {
	case n.Member == nil:
	case !s.idleLearner(n):
		delete(s.progress.Learning, n.Member.ID)
	case s.progress.Learning[n.Member.ID].IsZero():
		s.progress.Learning[n.Member.ID] = s.Snapshot.Now
	}
}

func (s *state) stuckAsLearner(n *node) bool {
	if !s.idleLearner(n) || s.reinstalls(n) {
		return false
	}
	since, doubt := s.progress.Learning[n.Member.ID], promotionDoubt
	// One that an earlier run left has had that run's time too, and is not worth a timeout.
	if !s.progress.Sent[n.who()] {
		doubt = min(doubt, s.Spec.Timeouts.Health/2)
	}
	return !since.IsZero() && s.Snapshot.Now.Sub(since) >= doubt
}

// replaceLearners lets each such control plane join anew, once in a run. Talos has
// no call that promotes, and joins only with an empty data directory. It then
// removes the member of its own name itself, so no kill can leave that half done.
func replaceLearners(s *state) (tasks []task) {
	for _, n := range s.controlPlanes {
		switch {
		case !s.stuckAsLearner(n):
		case n.Machine.Etcd.HasData == cluster.No:
			// A learner that never started has no name, and blocks every join, its machine's too.
			tasks = append(tasks, n.task(phaseJoin, s.removeMember(n)))
		case !s.progress.has(n.who(), WipeEtcd):
			step := n.step(WipeEtcd, "wipe the EPHEMERAL partition of "+n.Name+", which is stuck as a learner, so that it joins etcd anew")
			step.MemberID = n.Member.ID
			tasks = append(tasks, s.rebootToJoin(n, step, "it is stuck as a learner of etcd", "Set rollout.allowReboot to true, or drop it from nodes."))
		}
	}
	return tasks
}

// Joining reports whether the last update left a node short of having joined.
func Joining(rec cluster.NodeRecord) bool { return rec.ChangeID == joinID }
