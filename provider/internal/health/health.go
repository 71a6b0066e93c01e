// Package health turns one observation into conditions and a verdict. It is
// pure, and keeps nothing between calls: a condition that could not be observed
// in this snapshot is Unknown.
package health

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Status is the truth of a Condition.
type Status string

// The values of a Status.
const (
	True    Status = "True"
	False   Status = "False"
	Unknown Status = "Unknown"
)

// Condition is one claim about a node or the cluster.
type Condition struct {
	Status  Status
	Reason  string
	Message string
	// Lasting is set if it is False, and no wait can change that.
	Lasting bool
}

func holds(reason string) Condition { return Condition{Status: True, Reason: reason} }

func fails(reason, message string) Condition {
	return Condition{Status: False, Reason: reason, Message: message}
}

func unseen(reason, message string) Condition {
	return Condition{Status: Unknown, Reason: reason, Message: message}
}

// The conditions of a node.
const (
	TalosReachable              = "TalosReachable"
	KubeletHealthy              = "KubeletHealthy"
	NodeHealthy                 = "NodeHealthy"
	EtcdMemberHealthy           = "EtcdMemberHealthy"
	EtcdPodHealthy              = "EtcdPodHealthy"
	APIServerPodHealthy         = "APIServerPodHealthy"
	ControllerManagerPodHealthy = "ControllerManagerPodHealthy"
	SchedulerPodHealthy         = "SchedulerPodHealthy"
)

// The conditions of the cluster. The last two are absent where they are disabled.
const (
	EtcdHasQuorum      = "EtcdHasQuorum"
	EtcdHasNoAlarm     = "EtcdHasNoAlarm"
	KubernetesAPIReady = "KubernetesAPIReady"
	CoreDNSReady       = "CoreDNSReady"
	KubeProxyReady     = "KubeProxyReady"
)

// Subject is a node to judge.
type Subject struct {
	Name string
	// Role is empty if any will do.
	Role    cluster.Role
	Address cluster.Address
	// MachineID is empty if it is not known; the mark then says who answers.
	MachineID string
	// NodeName is the name of its Node when last seen, if it ever was.
	NodeName string
	// Anonymous is set if Name is no declared name, so no mark can contradict it.
	Anonymous bool
	// Exempt is set if the node is reported on but does not count for the verdict.
	Exempt bool
}

// NodeReport is what was seen of one node. Facts that were not seen are zero.
type NodeReport struct {
	Role              cluster.Role
	Address           cluster.Address
	MachineID         string
	NodeName          string
	ConfigHash        string
	TalosVersion      cluster.Version
	KubernetesVersion cluster.Version
	RebootPending     bool
	// Level is the highest that the node meets for its own part.
	Level      cluster.Level
	Conditions map[string]Condition
	// Diagnostics are Talos's own warnings.
	Diagnostics []cluster.Diagnostic
	// Database is that of its etcd member.
	Database cluster.Database

	// Lacks is why the node is not at the next level, if there is one.
	Lacks Finding
}

// Finding is a reason why a level does not hold.
type Finding struct {
	// Node is empty for a finding about the cluster.
	Node string
	// Level is the lowest level that the finding stands against.
	Level cluster.Level
	Condition
}

func (f Finding) String() string {
	if f.Node == "" {
		return f.Message
	}
	return f.Node + ": " + f.Message
}

// Report is the verdict on a cluster at one level.
type Report struct {
	Level      cluster.Level
	Status     Status
	Summary    string
	Conditions map[string]Condition
	Nodes      map[string]NodeReport
	// Unmanaged lists the Nodes that are not ours. They fail nothing.
	Unmanaged []string
	// Findings stand against Level, root cause first.
	Findings []Finding
	Etcd     Etcd
}

// Evaluate judges the subjects, and the cluster, at a level.
func Evaluate(subjects []Subject, snapshot cluster.Snapshot, level cluster.Level) Report {
	report := Report{Level: level, Nodes: make(map[string]NodeReport, len(subjects)), Etcd: EtcdOf(snapshot)}
	e := newEvaluator(snapshot, report.Etcd)
	var findings []Finding
	counted := 0
	for _, subject := range subjects {
		node := e.node(subject)
		report.Nodes[subject.Name] = node
		if subject.Exempt {
			continue
		}
		if counted++; node.Level < cluster.LevelReady {
			findings = append(findings, node.Lacks)
		}
	}
	report.Conditions = e.cluster(subjects, report.Nodes)
	for _, claim := range clusterClaims {
		if condition, ok := report.Conditions[claim.name]; ok && condition.Status != True {
			findings = append(findings, Finding{Level: claim.level, Condition: condition})
		}
	}
	if report.Conditions[KubernetesAPIReady].Reason == reasonNoAPI {
		findings = blameControlPlanes(findings, subjects, report)
	}
	report.Findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Level > level })
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(a.causeRank(), b.causeRank()), cmp.Compare(a.Node, b.Node))
	})
	report.Unmanaged = unmanaged(snapshot, subjects, report.Nodes)
	report.Status, report.Summary = verdict(report, counted)
	return report
}

// causeRank ranks the findings that only follow from another after their causes.
func (f Finding) causeRank() int {
	switch {
	case f.Status == Unknown || f.Reason == reasonNoQuorum && f.Node != "":
		return 2
	case f.Node == "":
		return 1
	}
	return 0
}

func unmanaged(snapshot cluster.Snapshot, subjects []Subject, nodes map[string]NodeReport) []string {
	known := map[string]bool{}
	for _, subject := range subjects {
		known[cmp.Or(nodes[subject.Name].NodeName, subject.NodeName, subject.Name)] = true
		known[subject.Address.Host] = true
	}
	var names []string
	for name, node := range snapshot.Kubernetes.Nodes {
		_, declared := nodes[node.Mark.Node]
		if !known[name] && !known[node.IP] && !declared && node.Mark.Pool == "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
