package resources

import (
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// HealthOutputs are the findings of one look at a cluster.
type HealthOutputs struct {
	Status         string                `pulumi:"status"`
	Summary        string                `pulumi:"summary"`
	Conditions     map[string]Condition  `pulumi:"conditions"`
	NodeStatus     map[string]NodeStatus `pulumi:"nodeStatus"`
	UnmanagedNodes []string              `pulumi:"unmanagedNodes"`
	UnhealthyAt    string                `pulumi:"unhealthyAt,optional"`
	Remedy         string                `pulumi:"remedy,optional"`
}

// healthOutputs names the fields of HealthOutputs that can hold a node's name or address.
var healthOutputs = []string{"summary", "conditions", "nodeStatus"}

const describeNodeStatus = "What was last read from each node, by name."

// Annotate describes the outputs.
func (h *HealthOutputs) Annotate(a infer.Annotator) {
	a.Describe(&h.Status, "Whether the cluster had the health of `waitFor` at the last update or refresh: `True`, `False` or `Unknown`.")
	a.Describe(&h.Summary, "The finding in words, root cause first.")
	a.Describe(&h.Conditions, "The conditions of the cluster as a whole, by type.")
	a.Describe(&h.NodeStatus, describeNodeStatus)
	a.Describe(&h.UnmanagedNodes, "The Kubernetes Nodes that are not among the declared ones. They never fail a check and are never deleted.")
	a.Describe(&h.UnhealthyAt, "When the last update or refresh looked, in RFC 3339. It is absent if `status` is `True`.")
	a.Describe(&h.Remedy, "What to do about the root cause, if there is one and there is advice.")
}

// NodeStatus is what was last read from a node.
type NodeStatus struct {
	Role              string               `pulumi:"role"`
	Address           string               `pulumi:"address"`
	MachineID         string               `pulumi:"machineId,optional"`
	NodeName          string               `pulumi:"nodeName,optional"`
	TalosVersion      string               `pulumi:"talosVersion,optional"`
	KubernetesVersion string               `pulumi:"kubernetesVersion,optional"`
	ConfigHash        string               `pulumi:"configHash,optional"`
	RebootPending     bool                 `pulumi:"rebootPending,optional"`
	Etcd              *EtcdStatus          `pulumi:"etcd,optional"`
	Level             string               `pulumi:"level"`
	Conditions        map[string]Condition `pulumi:"conditions"`
}

// Annotate describes a node's status.
func (n *NodeStatus) Annotate(a infer.Annotator) {
	a.Describe(&n, "What was last read from a node. What could not be read is absent.")
	a.Describe(&n.Role, "`controlplane` or `worker`.")
	a.Describe(&n.Address, "The address of the node's Talos API.")
	a.Describe(&n.MachineID, "Talos's identity of the installed system. A reset gives the machine a new one.")
	a.Describe(&n.NodeName, "The node's name in Kubernetes.")
	a.Describe(&n.TalosVersion, "The Talos release that the node runs.")
	a.Describe(&n.KubernetesVersion, "The Kubernetes release that the node runs.")
	a.Describe(&n.ConfigHash, "A hash of what the node's running config means.")
	a.Describe(&n.RebootPending, "True if the node has a staged config that takes effect at its next boot.")
	a.Describe(&n.Etcd, "The size of a control plane's etcd database.")
	a.Describe(&n.Level, "The highest health level that the node has reached, or `none`.")
	a.Describe(&n.Conditions, "The node's conditions, by type: `TalosReachable`, `KubeletHealthy` and `NodeHealthy`, and on a control plane "+
		"`EtcdMemberHealthy`, `EtcdPodHealthy`, `APIServerPodHealthy`, `ControllerManagerPodHealthy` and `SchedulerPodHealthy`.")
}

// Condition is one finding about a node or a cluster.
type Condition struct {
	Status  string `pulumi:"status"`
	Reason  string `pulumi:"reason,optional"`
	Message string `pulumi:"message,optional"`
}

// Annotate describes a condition.
func (c *Condition) Annotate(a infer.Annotator) {
	a.Describe(&c, "One finding about a node or a cluster. None is carried over from an earlier look.")
	a.Describe(&c.Status, "`True`, `False`, or `Unknown` if it could not be observed.")
	a.Describe(&c.Reason, "The cause in one CamelCase word, for programs.")
	a.Describe(&c.Message, "The cause in words, for people.")
}

func outputsOf(report health.Report) HealthOutputs {
	outputs := HealthOutputs{
		Status:         string(report.Status),
		Summary:        report.Summary,
		Conditions:     conditionsOf(report.Conditions),
		NodeStatus:     map[string]NodeStatus{},
		UnmanagedNodes: report.Unmanaged,
	}
	if report.Status == health.False || report.Status == health.Unknown {
		outputs.UnhealthyAt, outputs.Remedy = time.Now().UTC().Format(time.RFC3339), report.Remedy()
	}
	for name, node := range report.Nodes {
		outputs.NodeStatus[name] = NodeStatus{
			Role: string(node.Role), Address: node.Address.String(), MachineID: node.MachineID, NodeName: node.NodeName,
			TalosVersion: node.TalosVersion.String(), KubernetesVersion: node.KubernetesVersion.String(),
			ConfigHash: node.ConfigHash, RebootPending: node.RebootPending, Etcd: etcdStatusOf(node.Database),
			Level: node.Level.String(), Conditions: conditionsOf(node.Conditions),
		}
	}
	return outputs
}

func conditionsOf(found map[string]health.Condition) map[string]Condition {
	conditions := make(map[string]Condition, len(found))
	for kind, condition := range found {
		conditions[kind] = Condition{Status: string(condition.Status), Reason: condition.Reason, Message: condition.Message}
	}
	return conditions
}
