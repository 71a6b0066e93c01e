package talos

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"google.golang.org/protobuf/types/known/emptypb"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// staticPods asks Talos about the control plane pods, which works while the
// Kubernetes API does not.
func (c *Client) staticPods(ctx context.Context) (map[cluster.Component]cluster.StaticPod, error) {
	versions := map[cluster.Component]string{}
	if err := get(ctx, c, k8s.APIServerConfigID, func(r *k8s.APIServerConfig) {
		versions[cluster.APIServer] = r.Metadata().Version().String()
	}); err != nil {
		return nil, err
	}
	if err := get(ctx, c, k8s.ControllerManagerConfigID, func(r *k8s.ControllerManagerConfig) {
		versions[cluster.ControllerManager] = r.Metadata().Version().String()
	}); err != nil {
		return nil, err
	}
	if err := get(ctx, c, k8s.SchedulerConfigID, func(r *k8s.SchedulerConfig) {
		versions[cluster.Scheduler] = r.Metadata().Version().String()
	}); err != nil {
		return nil, err
	}
	pods := map[cluster.Component]cluster.StaticPod{}
	err := each(ctx, c, func(r *k8s.StaticPodStatus) {
		for _, component := range []cluster.Component{cluster.APIServer, cluster.ControllerManager, cluster.Scheduler} {
			if strings.HasPrefix(r.Metadata().ID(), "kube-system/"+component.String()) {
				pod := staticPod(r.TypedSpec().PodStatus)
				pod.ConfigVersion = versions[component]
				pods[component] = pod
			}
		}
	})
	return pods, err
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
