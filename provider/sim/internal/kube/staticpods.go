package kube

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// StaticPod is a control plane component as its kubelet sees it.
type StaticPod struct {
	Component string
	Image     string
	Flags     []string
	// ConfigVersion is the version of the Talos resource that it was made from.
	ConfigVersion string
	// SecretsVersion and ConfigFileVersion stand for the files that it mounts.
	SecretsVersion, ConfigFileVersion string
	// Hash changes whenever the pod is replaced.
	Hash string

	// Waiting is empty if the pod is ready, and otherwise Creating or Crashing.
	Waiting, Message string
	Since            time.Time
}

// Definition is the pod as Talos hands it to the kubelet.
func (p StaticPod) Definition() *corev1.Pod {
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: p.Component, Namespace: metav1.NamespaceSystem,
			Labels: map[string]string{"tier": "control-plane", "k8s-app": p.Component, "component": p.Component},
			Annotations: map[string]string{
				constants.AnnotationStaticPodConfigVersion:     p.ConfigVersion,
				constants.AnnotationStaticPodSecretsVersion:    p.SecretsVersion,
				constants.AnnotationStaticPodConfigFileVersion: p.ConfigFileVersion,
			},
		},
		Spec: corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{
			Name: p.Component, Image: p.Image, Command: append([]string{"/usr/local/bin/" + p.Component}, p.Flags...),
		}}},
	}
}

// Status is the kubelet's own account, which needs no API server.
func (p StaticPod) Status(node Node) corev1.PodStatus {
	status := podStatus(node, p.Definition(), p.Waiting, p.Message)

	since := metav1.NewTime(p.Since)
	status.StartTime = &since
	for i := range status.Conditions {
		status.Conditions[i].LastTransitionTime = since
	}
	if running := status.ContainerStatuses[0].State.Running; running != nil {
		running.StartedAt = since
	}
	return status
}

// AsMap converts a pod or its status for a Talos resource.
func AsMap(pointer any) map[string]any {
	converted, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(pointer) // cannot fail for API types
	return converted
}

func syncMirrorPods(ctx context.Context, s *Session, node Node, owner *corev1.Node) (err error) {
	missing := slices.Clone(node.StaticPods)

	for _, mirror := range s.cachedPods(node.Name) {
		if !isMirror(mirror) {
			continue
		}
		component := strings.TrimSuffix(mirror.Name, "-"+node.Name)
		i := slices.IndexFunc(missing, func(pod StaticPod) bool { return pod.Component == component })
		if i < 0 {
			err = errors.Join(err, deleteNow(ctx, s, mirror))
			continue
		}

		pod := missing[i]
		missing = slices.Delete(missing, i, i+1)
		if mirror.Annotations[corev1.MirrorPodAnnotationKey] != pod.Hash || mirror.DeletionTimestamp != nil {
			err = errors.Join(err, deleteNow(ctx, s, mirror)) // its deletion brings the next pass
		} else {
			err = errors.Join(err, postPodStatus(ctx, s, node, mirror, pod.Waiting, pod.Message))
		}
	}

	for _, pod := range missing {
		mirror := pod.Definition()
		mirror.Name += "-" + node.Name
		mirror.Annotations[corev1.MirrorPodAnnotationKey] = pod.Hash
		mirror.OwnerReferences = ownedBy(owner)
		mirror.Spec.NodeName = node.Name
		mirror.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}}

		_, createErr := s.client.CoreV1().Pods(mirror.Namespace).Create(ctx, mirror, metav1.CreateOptions{})
		err = errors.Join(err, createErr)
	}
	return err
}
