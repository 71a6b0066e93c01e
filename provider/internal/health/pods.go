package health

import (
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

var podConditions = map[cluster.Component]string{
	cluster.APIServer: APIServerPodHealthy, cluster.ControllerManager: ControllerManagerPodHealthy, cluster.Scheduler: SchedulerPodHealthy,
}

// PodWorks says whether a control plane pod does its work now, whichever config it runs.
func PodWorks(snapshot cluster.Snapshot, machine *cluster.Machine, component cluster.Component) Status {
	return evaluator{snapshot: snapshot}.podAtWork(machine, component).Status
}

// podAtWork takes its evidence in the order of its age. The container runtime and
// the API server's own port show the present. A container that runs proves
// nothing, since a crashing one runs between its crashes. The mirror pod is only
// as new as the kubelet's last contact with the API.
func (e evaluator) podAtWork(machine *cluster.Machine, component cluster.Component) Condition {
	pod, exists := machine.StaticPods[component]
	switch {
	case pod.Disabled:
		return holds("Disabled")
	case pod.Exited:
		return fails("PodExited", quoting(fmt.Sprintf("its %s has exited", component), pod.Detail)).lastingIf(pod.Refuses)
	case !machine.Services["kubelet"].Healthy:
		return unseen("KubeletUnhealthy", fmt.Sprintf("its kubelet is not healthy, so its %s pod cannot be judged", component))
	case !exists || !pod.Ready && !pod.Unread:
		return fails("PodMissing", quoting(fmt.Sprintf("its %s pod has not started", component), pod.Detail))
	}
	api := e.snapshot.Kubernetes
	if component == cluster.APIServer {
		// The API server has no probe, so its pod is Ready even while it starts or is about to crash.
		own := cluster.Endpoint(machine.Address.Host, machine.Config.APIPort)
		if api.Serving[own] {
			return holds("PodReady")
		}
		if problem := api.Lapsed[own]; problem != "" {
			return fails("PodNotReady", fmt.Sprintf("its %s pod runs, but does not serve (%s)", component, problem))
		}
	}
	mirror, reported := api.Nodes[machine.NodeName].Pods[component.String()]
	switch live := e.liveness(machine); {
	case live.Status != True:
		return unseen(live.Reason, fmt.Sprintf("its %s pod cannot be judged: %s", component, live.Message))
	case !reported || !mirror.Describes(pod):
		return unreported(component)
	case !mirror.Ready && component == cluster.APIServer:
		// With no probe to fail, a container that runs is newer than this status.
		return unreported(component)
	case !mirror.Ready:
		return fails("PodNotReady", fmt.Sprintf("its %s pod has yet to pass its health checks", component))
	}
	return holds("PodReady")
}

// staticPod also asks for the current config, which only the mirror pod can show.
func (e evaluator) staticPod(machine *cluster.Machine, component cluster.Component) Condition {
	working, pod := e.podAtWork(machine, component), machine.StaticPods[component]
	node, registered := e.snapshot.Kubernetes.Nodes[machine.NodeName]
	mirror, reported := node.Pods[component.String()]
	switch {
	case working.Status != True || pod.Disabled || !registered:
		return working
	case !reported || !mirror.Describes(pod):
		return unreported(component)
	case mirror.ConfigVersion != pod.ConfigVersion || mirror.FilesVersion != pod.FilesVersion:
		// The kubelet looks for a new pod only every 20 seconds, and until then the old one is Ready.
		return fails("PodOutdated", fmt.Sprintf("its %s pod has not yet restarted with the current config", component))
	}
	return working
}

func unreported(component cluster.Component) Condition {
	return unseen("NotReported", fmt.Sprintf("its kubelet has yet to report its %s pod to Kubernetes", component))
}
