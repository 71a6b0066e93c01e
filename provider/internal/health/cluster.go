package health

import (
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

const reasonNoAPI = "APINotReady"

// clusterClaims are the cluster's conditions that count for a level.
// KubeProxyReady is not one: each node answers for its own pod.
var clusterClaims = []struct {
	name  string
	level cluster.Level
}{
	{EtcdHasQuorum, cluster.LevelEtcd},
	{EtcdHasNoAlarm, cluster.LevelEtcd},
	{KubernetesAPIReady, cluster.LevelAPI},
	{CoreDNSReady, cluster.LevelReady},
}

func (e evaluator) cluster(subjects []Subject, nodes map[string]NodeReport) map[string]Condition {
	controlPlanes := 0
	for _, node := range nodes {
		if node.Role == cluster.ControlPlane {
			controlPlanes++
		}
	}
	conditions := map[string]Condition{
		EtcdHasQuorum:      e.etcd.QuorumCondition(controlPlanes),
		EtcdHasNoAlarm:     e.etcd.alarmCondition(),
		KubernetesAPIReady: e.api(),
	}
	if e.config == nil || e.config.HasCoreDNS {
		conditions[CoreDNSReady] = e.coreDNS()
	}
	if e.config == nil || e.config.HasProxy {
		conditions[KubeProxyReady] = e.kubeProxy(subjects, nodes)
	}
	return conditions
}

func (e evaluator) api() Condition {
	api := e.snapshot.Kubernetes
	switch {
	case api.EndpointReady:
		return holds("Ready")
	case api.Endpoint == "":
		return unseen("NoCredentials", "the Kubernetes API cannot be checked: "+api.EndpointProblem)
	case api.Listed:
		return fails("EndpointNotReady", fmt.Sprintf("the Kubernetes API is ready on a control plane, but not at %s (%s)", api.Endpoint, api.EndpointProblem))
	}
	return fails(reasonNoAPI, fmt.Sprintf("the Kubernetes API is not ready at %s (%s)", api.Endpoint, api.EndpointProblem))
}

// coreDNS needs one ready pod, so that a dead node outside the check fails nothing.
func (e evaluator) coreDNS() Condition {
	if !e.snapshot.Kubernetes.Listed {
		return unseen("APIUnavailable", "CoreDNS cannot be seen: the Kubernetes API is not ready")
	}
	for _, node := range e.snapshot.Kubernetes.Nodes {
		if node.LeaseFresh && node.Pods["kube-dns"].Ready {
			return holds("PodReady")
		}
	}
	return fails("PodNotReady", "no CoreDNS pod is ready")
}

func (e evaluator) kubeProxy(subjects []Subject, nodes map[string]NodeReport) Condition {
	var down, hidden []string
	for _, subject := range subjects {
		switch node := nodes[subject.Name]; {
		case subject.Exempt:
		case node.Conditions[NodeHealthy].Status == Unknown:
			hidden = append(hidden, subject.Name)
		case !e.snapshot.Kubernetes.Nodes[node.NodeName].Pods[cluster.Proxy.String()].Ready:
			down = append(down, subject.Name)
		}
	}
	switch {
	case len(down) > 0:
		return fails("PodNotReady", "kube-proxy is not ready on "+List(down))
	case len(hidden) > 0:
		return unseen("NodeUnknown", "kube-proxy cannot be seen on "+List(hidden))
	}
	return holds("PodReady")
}

// verdict gives the status and a one-line summary.
func verdict(report Report, nodes int) (Status, string) {
	if len(report.Findings) == 0 {
		return True, fmt.Sprintf("%s healthy at level %s", Count(nodes, "node"), report.Level)
	}
	const most = 3
	status, shown, left := Unknown, []string{}, 0
	for _, finding := range report.Findings {
		if finding.Status == False {
			status = False
		}
		// Lost quorum is never left out, however many nodes are to blame.
		if len(shown) < most && (finding.causeRank() < 2 || len(shown) == 0) || finding.Node == "" && finding.Status == False && finding.Level == cluster.LevelEtcd {
			shown = append(shown, finding.String())
		} else {
			left++
		}
	}
	if left > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", left))
	}
	return status, strings.Join(shown, "; ")
}
