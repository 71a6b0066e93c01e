package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// Containers lists the control plane pods, each sandbox ahead of its container.
// It asks the container runtime, so it needs neither the kubelet nor the API.
func (a machineAPI) Containers(_ context.Context, request *machine.ContainersRequest) (*machine.ContainersResponse, error) {
	list, cri := &machine.Container{}, request.GetDriver() == common.ContainerDriver_CRI
	switch {
	case request.GetNamespace() == "":
		return nil, status.Error(codes.InvalidArgument, "namespace can't be empty")
	case cri && request.GetNamespace() != constants.K8sContainerdNamespace:
		return nil, errors.New("CRI inspector is supported only for K8s namespace")
	case cri && !read(a.m.sim, func() bool { return a.healthy(serviceCRI) }):
		return nil, status.Errorf(codes.Unavailable, `connection error: desc = "transport: Error while dialing: dial unix %s: connect: no such file or directory"`, constants.CRIContainerdAddress)
	case cri:
		list.Containers = read(a.m.sim, a.podContainers)
	}
	return &machine.ContainersResponse{Messages: []*machine.Container{list}}, nil
}

func (b *boot) podContainers() (containers []*machine.ContainerInfo) {
	for _, name := range slices.Sorted(maps.Keys(b.pods)) {
		pod, id := b.pods[name], b.staticPodID(name)
		containers = append(containers, &machine.ContainerInfo{
			Namespace: constants.K8sContainerdNamespace, Id: id, PodId: id, Name: id, Uid: pod.Hash, Status: "SANDBOX_READY",
		})
		if state, exists := map[string]string{"": "CONTAINER_RUNNING", kube.Crashing: "CONTAINER_EXITED"}[pod.Waiting]; exists {
			containers = append(containers, &machine.ContainerInfo{
				Namespace: constants.K8sContainerdNamespace, Id: b.containerID(pod), PodId: id, Name: name, Image: pod.Image, Status: state,
			})
		}
	}
	return containers
}

func (b *boot) containerID(pod kube.StaticPod) string {
	return fmt.Sprintf("%s:%s:%.12s", b.staticPodID(pod.Component), pod.Component, pod.Hash)
}

// containerLog sends what a control plane pod wrote, as the runtime keeps it.
func (b *boot) containerLog(request *machine.LogsRequest, stream dataStream) error {
	line := read(b.m.sim, func() string {
		for _, pod := range b.pods {
			if id := request.GetId(); pod.Waiting != kube.Creating && strings.Contains(id, ":") && strings.HasPrefix(b.containerID(pod), id) {
				text := "I0101 00:00:00.000000       1 server.go:1] Starting " + pod.Component
				if pod.Waiting == kube.Crashing {
					text = "Error: " + pod.Message
				}
				return fmt.Sprintf("%s stderr F %s\n", pod.Since.UTC().Format(time.RFC3339Nano), text)
			}
		}
		return ""
	})
	if line == "" || request.GetDriver() != common.ContainerDriver_CRI {
		return fmt.Errorf("container %q not found", request.GetId())
	}
	return stream.Send(&common.Data{Bytes: []byte(line)})
}
