package plan

import (
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// SecondLook is how long a state that may pass, such as an election, is looked at
// again before it stands.
const SecondLook = 10 * time.Second

// Outage is since when every look of a run has shown etcd's quorum to be lost.
// Since is zero if the latest did not.
type Outage struct{ Since time.Time }

// showsLoss reports whether this one look speaks for a lost quorum. A member that
// is only slow does not. But one that starts without a quorum answers no call
// either, so its silence counts where too few run to form one.
func (s *state) showsLoss() bool {
	if !s.bootstrapped || s.Etcd.HasQuorum() || s.Etcd.Led {
		return false
	}
	return s.Etcd.Unread == 0 || s.Etcd.Running < health.Quorum(s.expectedMembers())
}

// noteOutage keeps the time of a loss. One look that does not show it starts the time anew.
func (s *state) noteOutage() {
	if outage := s.progress.Outage; !s.showsLoss() {
		outage.Since = time.Time{}
	} else if outage.Since.IsZero() {
		outage.Since = s.Snapshot.Now
	}
}

// lostFor reports whether every look for so long has shown the loss. A preview
// has only the record, which does not pass.
func (s *state) lostFor(length time.Duration) bool {
	if s.progress.Offline {
		return s.showsLoss()
	}
	outage := s.progress.Outage
	return s.showsLoss() && outage != nil && !outage.Since.IsZero() && s.Snapshot.Now.Sub(outage.Since) >= length
}

// lossStands reports whether a restore may be advised, which throws away all
// since the last snapshot. A run's own bootstrap, join or removal leaves etcd
// without a leader for a moment, so once it has acted the loss must outlast timeouts.health.
func (s *state) lossStands() bool {
	if len(s.progress.Done)+len(s.progress.Running) > 0 {
		return s.lostFor(s.Spec.Timeouts.Health)
	}
	return s.lostFor(SecondLook)
}

// removalWithoutQuorum says why a control plane cannot leave while no member answers a quorum read.
func (s *state) removalWithoutQuorum(l *inventory.Leaver) string {
	condition := s.Etcd.QuorumCondition(s.expectedMembers())
	switch {
	case s.lossStands():
		return fmt.Sprintf("cannot remove %s: %s. Bring back a majority of the control planes; if they are lost for good, %s. The cluster is never bootstrapped a second time.",
			l.Title(), condition.Message, s.wayBack())
	case s.changedMembers():
		return fmt.Sprintf("the removal of %s waits for etcd, which has yet to answer after the change of its members.", l.Title())
	}
	return fmt.Sprintf("cannot remove %s: %s. %s", l.Title(), condition.Message, health.Finding{Condition: condition}.Remedy())
}

// changedMembers reports whether this run has begun to take a member out of etcd.
func (s *state) changedMembers() bool {
	for _, l := range s.Leavers {
		for _, kind := range []Kind{LeaveEtcd, RemoveMember} {
			if who := leaverWho(l); s.progress.has(who, kind) || s.progress.Running[who].Kind == kind {
				return true
			}
		}
	}
	return false
}

// expectedMembers counts the control planes that leave too, unlike health.
func (s *state) expectedMembers() int {
	expected := len(s.controlPlanes)
	for _, l := range s.LeavingControlPlanes() {
		if l.Successor == nil {
			expected++
		}
	}
	return expected
}
