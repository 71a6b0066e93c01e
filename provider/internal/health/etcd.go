package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const (
	reasonNoQuorum = "NoQuorum"
	reasonNoAnswer = "NoAnswer"
)

// Etcd is etcd as all the control planes that answered see it.
type Etcd struct {
	// Members is nil unless some member answered a quorum read.
	Members []cluster.Member
	// Healthy holds the voters that proved their health in this snapshot. A
	// member whose machine did not answer is not among them.
	Healthy map[uint64]bool
	Leader  uint64
	Alarms  []string
	// Answering counts the control planes that answered, and Running those of
	// them on which etcd runs.
	Answering, Running int
	// Unread counts the members that run and gave no answer. Led is set if one of
	// them names a leader, or has passed Talos's last check of its quorum.
	Unread int
	Led    bool
	// Starting counts the control planes whose etcd is on its way up, or has no data to start with.
	Starting int
	// Split is set if two members each have a quorum without the other.
	Split bool
}

// EtcdOf gathers the control planes' views of etcd.
func EtcdOf(snapshot cluster.Snapshot) Etcd {
	etcd := Etcd{Healthy: map[uint64]bool{}}
	var machines []*cluster.Machine
	for _, machine := range snapshot.Machines {
		if machine.Up() && machine.Config.Role == cluster.ControlPlane {
			machines = append(machines, machine)
		}
	}
	slices.SortFunc(machines, func(a, b *cluster.Machine) int { return cmp.Compare(a.ID, b.ID) })
	machines = slices.CompactFunc(machines, func(a, b *cluster.Machine) bool { return a.ID == b.ID })

	for _, machine := range machines {
		etcd.Answering++
		if service := machine.Services["etcd"]; service.Running() {
			etcd.Running++
		} else if !service.Crashed && slices.Contains([]string{"Waiting", "Preparing", "Starting"}, service.State) || machine.Etcd.HasData == cluster.No {
			etcd.Starting++
		}
		view := machine.Etcd
		if view.Unread {
			etcd.Unread++
			etcd.Led = etcd.Led || view.Leader != 0 || machine.Services["etcd"].Healthy
		}
		if !view.Voting() {
			continue
		}
		if etcd.Members != nil && !slices.ContainsFunc(view.Members, func(m cluster.Member) bool { return etcd.Has(m.ID) }) {
			etcd.Split = true
		}
		// Lists read moments apart can differ during a change. The longest asks
		// for the largest quorum, so it is the careful choice.
		if len(view.Members) > len(etcd.Members) {
			etcd.Members, etcd.Leader = view.Members, view.Leader
		}
		etcd.Healthy[view.MemberID] = machine.Services["etcd"].Healthy
		etcd.Alarms = append(etcd.Alarms, view.Alarms...)
	}
	slices.Sort(etcd.Alarms)
	etcd.Alarms = slices.Compact(etcd.Alarms)
	return etcd
}

// HasQuorum reports whether a quorum read succeeded.
func (e Etcd) HasQuorum() bool { return e.Members != nil }

// Has reports whether a member is on the list.
func (e Etcd) Has(id uint64) bool {
	return slices.ContainsFunc(e.Members, func(m cluster.Member) bool { return m.ID == id })
}

// Quorum is the number of healthy voters that so many voters need.
func Quorum(voters int) int { return voters/2 + 1 }

// QuorumCondition says whether etcd has a quorum, in a cluster of so many control planes.
func (e Etcd) QuorumCondition(controlPlanes int) Condition {
	switch {
	case e.Split:
		return fails("SplitCluster", "the control planes belong to different etcd clusters")
	case e.HasQuorum():
		return holds("HasLeader")
	case e.Answering == 0:
		return unseen("NoControlPlaneAnswers", "etcd cannot be seen: no control plane answers")
	case e.Unread > 0:
		return unseen(reasonNoAnswer, fmt.Sprintf("etcd's quorum cannot be seen: it runs on %d of %s, and gave no answer on %d",
			e.Running, Count(max(controlPlanes, e.Answering), "control plane"), e.Unread))
	case e.Starting >= max(controlPlanes, e.Answering):
		return fails("NotStarted", "etcd has yet to start on any control plane")
	case e.Running == 0 && e.Answering < controlPlanes && controlPlanes-e.Answering >= Quorum(controlPlanes):
		return unseen("NoMemberAnswers", "etcd cannot be seen: it runs on none of the control planes that answer")
	}
	return fails(reasonNoQuorum, fmt.Sprintf("etcd has no quorum: it runs on %d of %s, and none of them has a leader",
		e.Running, Count(max(controlPlanes, e.Answering), "control plane")))
}

func (e Etcd) alarmCondition() Condition {
	switch {
	case !e.HasQuorum() && (e.Unread > 0 || e.Running == 0):
		return unseen(reasonNoAnswer, "etcd's alarms cannot be read")
	case !e.HasQuorum():
		return unseen(reasonNoQuorum, "etcd's alarms cannot be read without quorum")
	case len(e.Alarms) > 0:
		return fails("Alarm", "etcd has raised the alarm "+strings.Join(e.Alarms, " and "))
	}
	return holds("NoAlarm")
}

func (e Etcd) memberCondition(machine *cluster.Machine) Condition {
	service, view := machine.Services["etcd"], machine.Etcd
	learner := slices.ContainsFunc(e.Members, func(m cluster.Member) bool {
		return m.Learner && (m.ID == view.MemberID || Hosts(m, machine.Hostname, machine.IPs))
	})
	switch {
	case learner:
		return fails("Learner", "its etcd member is a learner, not yet a voter")
	case service.Crashed && !view.Voting(), !service.Running() && BootCondition(machine).Status == False:
		return ServiceCondition("etcd", machine)
	case !service.Running():
		return fails("EtcdNotRunning", describeService("etcd", service))
	case view.Voting() && !service.Healthy:
		return fails("EtcdUnhealthy", describeService("etcd", service))
	case view.Voting():
		return holds("HealthyVoter")
	case view.Unread && (view.MemberID == 0 || !e.HasQuorum() || e.Has(view.MemberID)):
		return unseen(reasonNoAnswer, "its etcd member runs, but cannot be read ("+view.Problem+")")
	case !e.HasQuorum():
		return fails(reasonNoQuorum, "its etcd member is without quorum: "+view.Problem)
	case view.MemberID != 0 && !e.Has(view.MemberID):
		return fails("NotAMember", "its etcd is not on the member list")
	}
	return fails("EtcdUnhealthy", "its etcd member does not take part in the quorum: "+view.Problem)
}

// Hosts reports whether a member goes by a machine's hostname or one of its addresses.
func Hosts(member cluster.Member, hostname string, addresses []string) bool {
	short, _, _ := strings.Cut(hostname, ".")
	if member.Name != "" && (member.Name == short || member.Name == hostname) {
		return true
	}
	return slices.ContainsFunc(member.PeerHosts, func(host string) bool { return slices.Contains(addresses, host) })
}
