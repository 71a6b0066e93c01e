package talos

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"google.golang.org/protobuf/types/known/emptypb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// staticPods asks Talos about the control plane pods, which works while the
// Kubernetes API does not.
func (c *Client) staticPods(ctx context.Context, nodeName string) (map[cluster.Component]cluster.StaticPod, error) {
	var api, manager, scheduler cluster.StaticPod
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
	)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	if err := each(ctx, c, func(r *k8s.StaticPod) {
		annotations, _, _ := unstructured.NestedStringMap(r.TypedSpec().Pod, "metadata", "annotations")
		files[r.Metadata().ID()] = cluster.PodFilesVersion(annotations)
	}); err != nil {
		return nil, err
	}
	statuses, err := safe.StateListAll[*k8s.StaticPodStatus](ctx, c.cosi)
	if err != nil {
		return nil, err
	}
	pods := map[cluster.Component]cluster.StaticPod{}
	for component, configured := range map[cluster.Component]cluster.StaticPod{
		cluster.APIServer: api, cluster.ControllerManager: manager, cluster.Scheduler: scheduler,
	} {
		// The whole name counts, since a user's static pod may begin alike.
		status, found := statuses.Find(func(r *k8s.StaticPodStatus) bool {
			return r.Metadata().ID() == "kube-system/"+component.String()+"-"+nodeName
		})
		if configured.Disabled {
			pods[component] = configured
		} else if found {
			pod := staticPod(status.TypedSpec().PodStatus)
			pod.ConfigVersion, pod.FilesVersion = configured.ConfigVersion, files[component.String()]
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

func staticPod(status map[string]any) cluster.StaticPod {
	var pod cluster.StaticPod
	pod.Detail, _ = status["phase"].(string)
	for _, condition := range objects(status["conditions"]) {
		if condition["type"] == "Ready" {
			pod.Ready = condition["status"] == "True"
		}
	}
	for _, container := range objects(status["containerStatuses"]) {
		for _, state := range []string{"waiting", "terminated"} {
			if reason, _, _ := unstructured.NestedString(container, "state", state, "reason"); reason != "" {
				pod.Detail = reason
			}
		}
	}
	return pod
}

func objects(list any) []map[string]any {
	items, _ := list.([]any)
	var found []map[string]any
	for _, item := range items {
		if object, ok := item.(map[string]any); ok {
			found = append(found, object)
		}
	}
	return found
}

// Manifests lists the Kubernetes objects that a control plane's config asks for.
func (c *Client) Manifests(ctx context.Context) ([]map[string]any, error) {
	var found []map[string]any
	err := each(ctx, c, func(r *k8s.Manifest) {
		for _, item := range r.TypedSpec().Items {
			found = append(found, item.Object)
		}
	})
	return found, err
}

// Kubeconfig has a control plane issue an administrator's kubeconfig.
func (c *Client) Kubeconfig(ctx context.Context) ([]byte, error) {
	stream, err := c.machine.Kubeconfig(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	archive, err := client.ReadStream(stream)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	if _, err := files.Next(); err != nil {
		return nil, fmt.Errorf("unpack the kubeconfig: %w", err)
	}
	return io.ReadAll(io.LimitReader(files, 1<<20))
}
