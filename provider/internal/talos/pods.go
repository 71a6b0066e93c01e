package talos

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// containersDeadline bounds the questions to the container runtime. One that
// hangs must not make the machine look silent.
const containersDeadline = 5 * time.Second

// staticPods reads the control plane pods from the container runtime, which
// knows the present whether the Kubernetes API works or not.
//
// Talos's StaticPodStatus is of no use here. Talos polls it from the kubelet,
// which asks the API server to authorize each poll. So it is a minute late after
// a start, stays Ready after the API server has crashed, and never comes while
// the kubelet's serving certificate awaits approval.
func (c *Client) staticPods(ctx context.Context, seen *cluster.Machine, quote quoter) (map[cluster.Component]cluster.StaticPod, error) {
	pods, err := c.renderedPods(ctx)
	if err != nil || len(pods) == 0 {
		return pods, err
	}
	ctx, cancel := context.WithTimeout(ctx, containersDeadline)
	defer cancel()
	reply, err := c.machine.Containers(ctx, &machine.ContainersRequest{Namespace: constants.K8sContainerdNamespace, Driver: common.ContainerDriver_CRI})
	var containers []*machine.ContainerInfo
	for _, message := range reply.GetMessages() {
		containers = append(containers, message.GetContainers()...)
	}
	var kubeletLog []string
	for component, pod := range pods {
		// The whole name counts, since a user's static pod may begin alike.
		name := component.String() + "-" + seen.NodeName
		container, uid := containerOf(containers, "kube-system/"+name, component.String())
		switch pod.UID = uid; {
		case pod.Disabled:
		case err != nil:
			pod.Unread, pod.Detail = true, quote(Explain(err))
		case container.GetStatus() == containerRunning:
			pod.Ready = true
		case container != nil:
			words := lastError(c.tail(ctx, constants.K8sContainerdNamespace, container.GetId()))
			// After an upgrade the old image may still show, and the new one know the flag.
			current := cluster.ParseImage(container.GetImage()).Version() == seen.Config.Components[component]
			pod.Exited, pod.Detail, pod.Refuses = true, quote(words), current && refusesConfig(words, component.String(), seen.Config)
		case seen.Services["kubelet"].Healthy:
			if kubeletLog == nil {
				kubeletLog = c.tail(ctx, constants.SystemContainerdNamespace, "kubelet")
			}
			pod.Detail = quote(startFailure(kubeletLog, name))
		}
		pods[component] = pod
	}
	return pods, nil
}

const (
	containerRunning = "CONTAINER_RUNNING"
	containerExited  = "CONTAINER_EXITED"
)

// containerOf finds a pod's running container, or else one that has exited, and
// the UID of the pod that it belongs to. Talos lists each sandbox ahead of its containers.
func containerOf(containers []*machine.ContainerInfo, pod, name string) (found *machine.ContainerInfo, uid string) {
	sandbox := ""
	for _, container := range containers {
		switch status := container.GetStatus(); {
		case container.GetPodId() != pod:
		case strings.HasPrefix(status, "SANDBOX_"):
			sandbox = container.GetUid()
		case container.GetName() != name:
		case status == containerRunning:
			return container, sandbox
		case status == containerExited:
			found, uid = container, sandbox
		}
	}
	return found, uid
}

// renderedPods lists the pods that Talos has handed to the kubelet, and those
// that the config turns off.
func (c *Client) renderedPods(ctx context.Context) (map[cluster.Component]cluster.StaticPod, error) {
	var api, manager, scheduler cluster.StaticPod
	files := map[string]string{}
	err := errors.Join(
		podConfig(ctx, c, k8s.APIServerConfigID, func(r *k8s.APIServerConfig) {
			api = cluster.StaticPod{ConfigVersion: r.Metadata().Version().String()}
		}),
		podConfig(ctx, c, k8s.ControllerManagerConfigID, func(r *k8s.ControllerManagerConfig) {
			manager = cluster.StaticPod{ConfigVersion: r.Metadata().Version().String(), Disabled: !r.TypedSpec().Enabled}
		}),
		podConfig(ctx, c, k8s.SchedulerConfigID, func(r *k8s.SchedulerConfig) {
			scheduler = cluster.StaticPod{ConfigVersion: r.Metadata().Version().String(), Disabled: !r.TypedSpec().Enabled}
		}),
		each(ctx, c, func(r *k8s.StaticPod) {
			annotations, _, _ := unstructured.NestedStringMap(r.TypedSpec().Pod, "metadata", "annotations")
			files[r.Metadata().ID()] = cluster.PodFilesVersion(annotations)
		}),
	)
	if err != nil {
		return nil, err
	}
	pods := map[cluster.Component]cluster.StaticPod{}
	for component, pod := range map[cluster.Component]cluster.StaticPod{
		cluster.APIServer: api, cluster.ControllerManager: manager, cluster.Scheduler: scheduler,
	} {
		if version, rendered := files[component.String()]; rendered || pod.Disabled {
			pod.FilesVersion = version
			pods[component] = pod
		}
	}
	return pods, nil
}

// podConfig hands to use the resource from which Talos renders a pod, and whose
// version the pod bears. From 1.14 on that is a second one with the defaults
// merged in, which counts its versions apart from the first.
func podConfig[T meta.ResourceWithRD](ctx context.Context, c *Client, id resource.ID, use func(T)) error {
	configs, err := safe.StateListAll[T](ctx, c.cosi)
	if err != nil {
		return err
	}
	for _, id := range []resource.ID{"final-" + id, id} {
		if config, found := configs.Find(func(r T) bool { return r.Metadata().ID() == id }); found {
			use(config)
			break
		}
	}
	return nil
}
