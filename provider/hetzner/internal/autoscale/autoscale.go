// Package autoscale decides what to do about autoscaled pools, and says why
// each of their servers is still there. It is pure.
//
// The cluster autoscaler treats a pool's minimum as leave to remove a server,
// never as an order, and it ignores servers above the maximum or outside every
// pool. The first is explained here, and the provider does the other two.
package autoscale

import (
	"cmp"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// GroupLabel is the label by which the autoscaler knows a group's servers.
const GroupLabel = "hcloud/node-group"

// Goal is what the program declares.
type Goal struct {
	Groups            []Group
	Talos, Kubernetes cluster.Version
	Flags             Flags
}

// Group is a node group with what its new servers get.
type Group struct {
	fleet.Group
	// Config identifies the image and machine config, as a node's mark does.
	Config string
	// Talos is its own release, or zero for the Goal's.
	Talos cluster.Version
}

// World is what was seen of the cloud and of Kubernetes.
type World struct {
	Now     time.Time
	Servers []Server
	// Nodes holds the Nodes of all machines, by name. It is nil if Kubernetes
	// could not be read, and Unreadable then says why.
	Nodes      map[string]Node
	Unreadable string
	// Stopped says why the autoscaler is not at work, and is empty if it is.
	Stopped string
}

// Server is a server that the autoscaler made.
type Server struct {
	ID                      int64
	Name, Group, ServerType string
}

// Node is a Kubernetes Node as the autoscaler judges it.
type Node struct {
	cluster.KubeNode
	Talos cluster.Version
	// Group is the value of its GroupLabel.
	Group string
	// Pinned is set by the annotation that exempts a Node from scale-down.
	Pinned bool
	// UnneededSince is when the autoscaler's timer started, or zero.
	UnneededSince time.Time
	// Leaving is set once the autoscaler has begun to remove it.
	Leaving bool
	// Utilization is the larger of the requested shares of CPU and of memory.
	Utilization float64
	// Workloads are its running pods, but for static pods and those of DaemonSets.
	Workloads []Pod
}

// Pod is a pod as the autoscaler judges it.
type Pod struct {
	Namespace, Name string
	// Controller is the kind of its controller, or empty.
	Controller string
	// SafeToEvict is the value of the annotation of that name.
	SafeToEvict string
	// LocalVolume names a hostPath or disk-backed emptyDir volume, if it has one.
	LocalVolume string
	// Budget names the disruption budget that covers it, if one does.
	Budget      string
	BudgetSpent bool
}

// members lists a group's servers, those that are least missed first.
func (w World) members(goal Goal, group Group) []Server {
	servers := slices.DeleteFunc(slices.Clone(w.Servers), func(server Server) bool { return server.Group != group.Name })
	rank := func(yes bool) int {
		if yes {
			return 1
		}
		return 0
	}
	slices.SortFunc(servers, func(a, b Server) int {
		x, y := w.Nodes[a.Name], w.Nodes[b.Name]
		return cmp.Or(
			rank(x.Pinned)-rank(y.Pinned),
			rank(x.Ready == cluster.Yes)-rank(y.Ready == cluster.Yes),
			len(x.Workloads)-len(y.Workloads),
			rank(w.outdated(goal, group, a) == "")-rank(w.outdated(goal, group, b) == ""),
			cmp.Compare(b.ID, a.ID),
		)
	})
	return servers
}

// outdated says how a server differs from a new one of its group, or is empty.
func (w World) outdated(goal Goal, group Group, server Server) string {
	node, talos := w.Nodes[server.Name], cmp.Or(group.Talos, goal.Talos)
	switch {
	case server.ServerType != group.ServerType:
		return "it is a " + server.ServerType + ", not a " + group.ServerType
	case node.Mark.Config == "" || node.Mark.Config == group.Config:
		return ""
	case !node.Talos.IsZero() && node.Talos != talos:
		return "it runs Talos " + node.Talos.String() + ", not " + talos.String()
	case !node.Kubelet.IsZero() && node.Kubelet != goal.Kubernetes:
		return "it runs Kubernetes " + node.Kubelet.String() + ", not " + goal.Kubernetes.String()
	}
	return "it has an earlier machine config or image"
}

// Shortfall lists the groups that have fewer Ready nodes than their minimum.
func Shortfall(goal Goal, nodes map[string]Node) []Group {
	ready := map[string]int{}
	for _, node := range nodes {
		if node.Ready == cluster.Yes {
			ready[node.Group]++
		}
	}
	return slices.DeleteFunc(slices.Clone(goal.Groups), func(group Group) bool { return ready[group.Name] >= group.Min })
}
