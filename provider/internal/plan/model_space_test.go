package plan_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// database is what a member's file holds beyond that of a new cluster, and its alarm.
type database struct {
	data, history, free int64
	alarm               string
}

const newDatabase = 4 << 20

var errNoSpace = errors.New("etcdserver: mvcc: database space exceeded")

func (m *machine) databaseSize() int64 { return newDatabase + m.data + m.history + m.free }

func (m *machine) overQuota() bool {
	return m.databaseSize() >= cmp.Or(m.config.EtcdQuota, cluster.DefaultEtcdQuota)
}

// alarms outlast the member that raised them.
func (c *model) alarms() (raised []string) {
	for _, m := range c.machines {
		if m.alarm != "" {
			raised = append(raised, m.alarm)
		}
	}
	return raised
}

func (c *model) refusesWrites() bool { return slices.Contains(c.alarms(), cluster.NoSpace) }

// befallEtcd does to every member what a story says of etcd.
func (c *model) befallEtcd(event string) {
	c.rest()
	for _, m := range c.machines {
		if c.member(m.member) == nil {
			continue
		}
		switch event {
		case "is full of free pages":
			m.database = database{free: cluster.DefaultEtcdQuota, alarm: cluster.NoSpace}
		case "is full of data":
			m.database = database{data: cluster.DefaultEtcdQuota, alarm: cluster.NoSpace}
		case "is emptied":
			m.data, m.history = 0, m.data+m.history
		case "is corrupt":
			m.alarm = cluster.Corrupt
			return
		default:
			panic(fmt.Sprintf("unknown event %q", event))
		}
	}
	c.pass(leaseLife)
}

// maintain compacts all members, defragments one, or clears every alarm, as Talos does.
func (c *model) maintain(step plan.Step, m *machine) error {
	switch {
	case !c.runsEtcd(m), step.Kind == plan.Disarm && !c.quorum():
		return errors.New("no answer in time")
	case step.Kind == plan.Compact:
		for _, other := range c.machines {
			other.history, other.free = 0, other.history+other.free
		}
	case step.Kind == plan.Defragment:
		m.free = 0
	default:
		for _, other := range c.machines {
			other.alarm = ""
		}
	}
	return nil
}

func (r *run) harmOfMaintenance(step plan.Step, m *machine) string {
	voters, _, staying := r.census()
	waiting := func(other *machine) bool {
		name := other.config.Mark.Node
		return other != m && r.wanted(other) && !r.spec.Nodes[name].Paused && r.progress.Done[plan.Who{Name: name}][plan.Defragment].Kind == ""
	}
	members := slices.DeleteFunc(slices.Clone(r.machines), func(other *machine) bool { return !r.votes(other) || other.outsider })
	switch {
	case slices.Contains(r.alarms(), cluster.Corrupt):
		return "it maintains an etcd that is corrupt"
	case slices.ContainsFunc(r.flights, func(f flight) bool { return f.step.Kind == plan.Defragment }):
		return "another member is being defragmented"
	case step.Kind == plan.Disarm && slices.ContainsFunc(members, (*machine).overQuota):
		return "it clears an alarm that the next write raises again"
	case step.Kind == plan.Disarm, step.Kind == plan.Compact:
	case voters > 2 && 2*(staying-1) <= voters:
		return fmt.Sprintf("it costs the quorum: %d of %d members serve", staying-1, voters)
	case m.member == r.leader() && slices.ContainsFunc(members, func(other *machine) bool { return waiting(other) && !r.asked(other) }):
		return "it defragments the leader before a follower"
	}
	return ""
}

// fillEtcd raises NOSPACE in a settled cluster. A new value of defragment must then
// bring it back, even if a first attempt is cut short or has other work too.
func (h *history) fillEtcd() {
	if len(h.voters()) == 0 || len(h.byHand) > 0 || h.beyondRepair() != "" || h.unsettled() != "" {
		return
	}
	h.tell("etcd is full of free pages")
	h.tell("set defragment full")
	h.befallEtcd("is full of free pages")
	h.spec.Defragment = "full"
	edited := h.sometimes(2)
	if edited {
		h.edit()
	}
	w := h.faults()
	w.betweenLooks = nil
	h.require("up", h.up(w))
	r := h.up(faults{})
	if h.require("up", r); r.end != converged && !edited {
		h.fail("the defragmentation did not bring the cluster back")
	}
}
