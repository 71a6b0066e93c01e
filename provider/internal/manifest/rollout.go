package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RollsOut reports whether a change to an object is waited for.
func (id ID) RollsOut() bool {
	return id.Group == appsv1.GroupName && (id.Kind == "DaemonSet" || id.Kind == "Deployment")
}

// Pod is what matters of a workload's pod.
type Pod struct {
	Name string
	// Node is where it runs or, for a DaemonSet's, is meant to. It may be empty.
	Node string
	// Generation is that of the DaemonSet's template from which it was made.
	Generation string
	Leaving    bool
	// Problem is empty if it is ready.
	Problem string
}

// Rollout is how far a workload has come. It is done if both texts are empty.
type Rollout struct {
	// Blocker is what to wait for.
	Blocker string
	// Excuse says why it is not done, where waiting would be in vain.
	Excuse string
	// Updated counts the pods that have the change.
	Updated int32
}

// Nodes maps the name of each Node to whether its pods can be expected to start:
// it is Ready, not paused, and does not wait for a cloud controller manager.
type Nodes map[string]bool

// NodesOf judges the Nodes. With no CNI yet, none is Ready.
func NodesOf(list []corev1.Node, paused func(*corev1.Node) bool) Nodes {
	nodes := Nodes{}
	for i := range list {
		// The cloud controller manager may come only after this update.
		uninitialized := slices.ContainsFunc(list[i].Spec.Taints, func(t corev1.Taint) bool { return t.Key == "node.cloudprovider.kubernetes.io/uninitialized" })
		nodes[list[i].Name] = !paused(&list[i]) && !uninitialized && slices.ContainsFunc(list[i].Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	}
	return nodes
}

func (n Nodes) down() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n)), func(name string) bool { return n[name] })
}

func excuse(down []string) string {
	const most = 3
	slices.Sort(down)
	if down = slices.Compact(down); len(down) > most {
		down = append(down[:most], "others")
	}
	return "it waits for Nodes that are not Ready, or are paused: " + strings.Join(down, ", ")
}

const unseen = "its controller has not seen the change yet"

// DaemonSetRollout judges a DaemonSet by its pods on the nodes that work.
func DaemonSetRollout(set *appsv1.DaemonSet, pods []Pod, nodes Nodes) Rollout {
	status := set.Status
	rollout := Rollout{Updated: status.UpdatedNumberScheduled}
	switch desired := status.DesiredNumberScheduled; {
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return Rollout{Excuse: "its update strategy is OnDelete, so its pods change only when you delete them"}
	case status.ObservedGeneration < set.Generation:
		return Rollout{Blocker: unseen}
	case status.UpdatedNumberScheduled >= desired && status.NumberAvailable >= desired:
		return rollout
	}
	var down []string
	var outdated string
	stuck, placed := map[string]bool{}, map[string]bool{}
	for _, pod := range pods {
		current := pod.Generation == set.Annotations[appsv1.DeprecatedTemplateGeneration]
		switch placed[pod.Node] = true; {
		case current && !pod.Leaving && pod.Problem == "":
		case !nodes[pod.Node]:
			if down = append(down, pod.Node); pod.Leaving || pod.Problem != "" {
				stuck[pod.Node] = true
			}
		case pod.Leaving:
			rollout.Blocker = cmp.Or(rollout.Blocker, fmt.Sprintf("pod %s on %s is still stopping", pod.Name, pod.Node))
		case current:
			rollout.Blocker = fmt.Sprintf("pod %s on %s is %s", pod.Name, pod.Node, pod.Problem)
		default:
			outdated = fmt.Sprintf("pod %s on %s has not been replaced yet", pod.Name, pod.Node)
		}
	}
	// Kubernetes counts a dead node's pod against maxUnavailable. At the default of
	// 1, one dead node keeps the old pods on all the others.
	if len(stuck) < atOnce(set) {
		rollout.Blocker = cmp.Or(rollout.Blocker, outdated)
	}
	if len(placed) < int(status.DesiredNumberScheduled) || len(down) == 0 {
		rollout.Blocker = cmp.Or(rollout.Blocker, fmt.Sprintf("%d of %d pods are up to date, and %d available",
			status.UpdatedNumberScheduled, status.DesiredNumberScheduled, status.NumberAvailable))
	}
	if rollout.Blocker == "" {
		rollout.Excuse = excuse(down)
	}
	return rollout
}

// atOnce is on how many nodes a DaemonSet changes pods at a time.
func atOnce(set *appsv1.DaemonSet) int {
	limit := 1
	if update := set.Spec.UpdateStrategy.RollingUpdate; update != nil {
		for _, value := range []*intstr.IntOrString{update.MaxUnavailable, update.MaxSurge} {
			count, _ := intstr.GetScaledValueFromIntOrPercent(value, int(set.Status.DesiredNumberScheduled), true)
			limit = max(limit, count)
		}
	}
	return limit
}

// DeploymentRollout judges a Deployment by its pods on the nodes that work.
func DeploymentRollout(deployment *appsv1.Deployment, pods []Pod, nodes Nodes) Rollout {
	status, desired := deployment.Status, *deployment.Spec.Replicas
	rollout := Rollout{Updated: status.UpdatedReplicas}
	switch {
	case deployment.Spec.Paused:
		return Rollout{Excuse: "it is paused"}
	case status.ObservedGeneration < deployment.Generation:
		return Rollout{Blocker: unseen}
	case status.UpdatedReplicas >= desired && status.Replicas == status.UpdatedReplicas && status.AvailableReplicas >= desired:
		return rollout
	}
	var down []string
	for _, pod := range pods {
		switch {
		case pod.Node != "" && !nodes[pod.Node]:
			// A rolling update does not wait for a pod that is leaving.
			if pod.Leaving && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType || !pod.Leaving && pod.Problem != "" {
				down = append(down, pod.Node)
			}
		case pod.Leaving || pod.Problem == "":
		case pod.Node == "" && len(nodes.down()) > 0:
			// The only room for it may be on one of those.
			down = append(down, nodes.down()...)
		default:
			rollout.Blocker = fmt.Sprintf("pod %s is %s", pod.Name, pod.Problem)
		}
	}
	if len(down) == 0 {
		rollout.Blocker = cmp.Or(rollout.Blocker, fmt.Sprintf("%d of %d pods are up to date, and %d available", status.UpdatedReplicas, desired, status.AvailableReplicas))
	} else if rollout.Blocker == "" {
		rollout.Excuse = excuse(down)
	}
	return rollout
}
