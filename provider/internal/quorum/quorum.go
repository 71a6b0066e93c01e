// Package quorum is etcd's arithmetic: whether a member may stop, leave or join.
// It is pure, and works on values, so a forecast can replay the same questions.
package quorum

import (
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Member is one entry of etcd's member list.
type Member struct {
	ID      uint64
	Name    string
	Learner bool
	// Healthy is set for a voter that has just proved it, and is not about to stop.
	Healthy bool
}

// State is etcd at one look. Its zero value allows nothing that costs a vote.
type State struct {
	// Members is empty unless some member answered a quorum read.
	Members []Member
	// Split is set if two clusters each have a quorum.
	Split bool
	// Problem words a split, or why there are no Members.
	Problem string
	// Declared counts the control planes of the program, and Answering those that answer.
	Declared, Answering int
}

// Verdict is the answer to one question. Its zero value is no.
type Verdict struct {
	Allowed bool
	Reason  string
	// Warning is set for the one stop that goes ahead without a quorum.
	Warning string
}

// Stop is a control plane that is to go down and come back.
type Stop struct {
	Name string
	// ID is that of its member, or 0 if it could not be read.
	ID uint64
	// Stopped is set if its etcd does not run.
	Stopped bool
	// Repair is set if the stop undoes a change that hurt it.
	Repair bool
}

// CanStop asks for a healthy majority while the member is down: of three voters
// both others must be healthy, and of five three.
func (s State) CanStop(stop Stop) Verdict {
	voters, left := s.count(stop.ID)
	switch {
	case s.Split:
		return Verdict{Reason: s.Problem}
	case stop.Stopped:
		// It takes no vote with it.
		return Verdict{Allowed: true}
	case len(s.Members) == 0:
		// An election looks the same as a lost quorum. So a stop passes only to
		// undo a change, and only if no member is out of sight.
		return Verdict{Allowed: stop.Repair && s.Answering >= s.Declared, Reason: s.Problem}
	case left >= health.Quorum(voters):
		return Verdict{Allowed: true}
	case s.Declared <= 2 && len(s.Members) <= 2 && voters == len(s.Members) && left == voters-1:
		// One or two members can never keep a quorum through a reboot. They must
		// all be well, and be all that the program asks for.
		return Verdict{Allowed: true, Warning: fmt.Sprintf("etcd and the Kubernetes API stop while %s is down, since the cluster has only %s. Three would keep them up.",
			stop.Name, health.Count(voters, "control plane"))}
	}
	return Verdict{Reason: "taking it down " + s.shortfall(left, voters)}
}

// CanRemove judges a removal by the cluster that it leaves behind, and returns
// that. With one of three dead, removing a healthy member leaves one of two,
// which is no quorum; removing the dead one leaves two of two.
func (s State) CanRemove(id uint64) (State, Verdict) {
	if s.Split || len(s.Members) == 0 {
		return s, Verdict{Reason: s.Problem}
	}
	after := s.without(func(m Member) bool { return m.ID == id })
	if voters, healthy := after.count(0); len(after.Members) < len(s.Members) && healthy < health.Quorum(voters) {
		return after, Verdict{Reason: "that " + s.shortfall(healthy, voters)}
	}
	return after, Verdict{Allowed: true}
}

// CanAdd admits a member only while all are healthy voters, as etcd itself does,
// and returns the cluster once it votes. With two of three alive a fourth voter
// would raise quorum to three, and a failed join would then stop the cluster.
func (s State) CanAdd() (State, Verdict) {
	if s.Split || len(s.Members) == 0 {
		return s, Verdict{Reason: s.Problem}
	}
	if _, healthy := s.count(0); healthy < len(s.Members) {
		return s, Verdict{Reason: fmt.Sprintf("etcd admits a member only while all are healthy voters, and %d of %d are.%s", healthy, len(s.Members), s.blame())}
	}
	s.Members = append(slices.Clone(s.Members), Member{Healthy: true})
	return s, Verdict{Allowed: true}
}

// Voters is the state without its learners.
func (s State) Voters() State { return s.without(func(m Member) bool { return m.Learner }) }

func (s State) without(drop func(Member) bool) State {
	s.Members = slices.DeleteFunc(slices.Clone(s.Members), drop)
	return s
}

// count gives the voters, and those that stay healthy if one stops. Learners
// count for nothing.
func (s State) count(stopping uint64) (voters, healthy int) {
	all := s.Voters().Members
	for _, member := range all {
		if member.Healthy && (stopping == 0 || member.ID != stopping) {
			healthy++
		}
	}
	return len(all), healthy
}

func (s State) shortfall(healthy, voters int) string {
	return fmt.Sprintf("would leave %d of %d etcd members healthy, and quorum needs %d.%s", healthy, voters, health.Quorum(voters), s.blame())
}

func (s State) blame() string {
	var names []string
	for _, member := range s.without(func(m Member) bool { return m.Healthy || m.Learner }).Members {
		names = append(names, member.Name)
	}
	if len(names) == 0 {
		return ""
	}
	return " Not healthy: " + health.List(names) + "."
}
