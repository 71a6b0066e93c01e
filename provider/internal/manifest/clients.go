package manifest

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// APIClients names, each once, the workloads whose running pods are given the CA of
// the Kubernetes API, but for some. A pod that has no controller stands for itself.
func APIClients(pods []corev1.Pod, except []ID) (names []string) {
	for i := range pods {
		pod := &pods[i]
		if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Spec.Volumes, holdsCA) {
			continue
		}
		id := ID{Namespace: pod.Namespace, Name: pod.Name}
		id.Kind = "Pod"
		if owner := metav1.GetControllerOf(pod); owner != nil {
			id.Kind, id.Name = owner.Kind, owner.Name
		}
		if name, ok := strings.CutSuffix(id.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && id.Kind == "ReplicaSet" {
			id.Kind, id.Name = "Deployment", name
		}
		if !slices.ContainsFunc(except, func(other ID) bool { return other.String() == id.String() }) {
			names = append(names, id.String())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// RootCA is the ConfigMap, in every namespace, from which a pod gets that CA.
const RootCA = "kube-root-ca.crt"

func holdsCA(volume corev1.Volume) bool {
	return volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
		return source.ConfigMap != nil && source.ConfigMap.Name == RootCA
	})
}
