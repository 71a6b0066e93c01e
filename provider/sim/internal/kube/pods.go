package kube

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The reasons for which a pod's containers wait.
const (
	Creating = "ContainerCreating"
	Crashing = "CrashLoopBackOff"
)

// CrashAnnotation on a pod makes its containers crash, with the value as their
// last words. No container runs here, so whatever imitates one sets it.
const CrashAnnotation = "talos-sim/crashes-with"

// syncPods starts and stops the Node's pods, each after the pod delay. It
// returns the time until the next is due, and whether a CNI runs.
func (a *Agent) syncPods(ctx context.Context, s *Session, node Node) (next time.Duration, cni bool, err error) {
	next = a.LeaseRenew
	starting, stopping := map[types.UID]time.Time{}, map[types.UID]time.Time{}

	due := func(pod *corev1.Pod, before, now map[types.UID]time.Time) bool {
		since, ok := before[pod.UID]
		if !ok {
			since = time.Now()
		}
		now[pod.UID] = since

		left := a.PodDelay - time.Since(since)
		if left > 0 {
			next = min(next, left)
		}
		return left <= 0
	}

	for _, pod := range s.cachedPods(node.Name) {
		switch {
		case isMirror(pod):
		case pod.DeletionTimestamp != nil:
			if due(pod, a.stopping, stopping) {
				err = errors.Join(err, deleteNow(ctx, s, pod))
			}
		case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
		case pod.Annotations[CrashAnnotation] != "":
			err = errors.Join(err, postPodStatus(ctx, s, node, pod, Crashing, pod.Annotations[CrashAnnotation]))
		case (pod.Spec.HostNetwork || node.HasCNI) && due(pod, a.starting, starting):
			cni = cni || isCNI(pod)
			err = errors.Join(err, postPodStatus(ctx, s, node, pod, "", ""))
		case pod.Status.Phase == corev1.PodRunning: // it ran before this boot
			err = errors.Join(err, postPodStatus(ctx, s, node, pod, Creating, ""))
		}
	}
	a.starting, a.stopping = starting, stopping
	return next, cni, err
}

var cniNames = regexp.MustCompile(`flannel|cilium|calico|canal|kube-router|antrea|cni`)

// isCNI goes by looks: a DaemonSet's pod with a CNI's name, or with the host's
// CNI directory.
func isCNI(pod *corev1.Pod) bool {
	return ofDaemonSet(pod) && (cniNames.MatchString(pod.GenerateName) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.HostPath != nil && strings.HasPrefix(volume.HostPath.Path, "/etc/cni")
		}))
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func isMirror(pod *corev1.Pod) bool {
	_, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return ok
}

func deleteNow(ctx context.Context, s *Session, pod *corev1.Pod) error {
	err := s.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// postPodStatus reports a pod as ready, or as waiting for the given reason.
func postPodStatus(ctx context.Context, s *Session, node Node, pod *corev1.Pod, waiting, message string) error {
	status := podStatus(node, pod, waiting, message)

	sameContainer := func(a, b corev1.ContainerStatus) bool {
		return a.Image == b.Image && a.Ready == b.Ready && waitingFor(a) == waitingFor(b)
	}
	if status.HostIP == pod.Status.HostIP && slices.Equal(status.Conditions, pod.Status.Conditions) &&
		slices.EqualFunc(status.ContainerStatuses, pod.Status.ContainerStatuses, sameContainer) {
		return nil
	}

	updated := pod.DeepCopy()
	updated.Status = status
	_, err := s.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func waitingFor(container corev1.ContainerStatus) string {
	if container.State.Waiting == nil {
		return ""
	}
	return container.State.Waiting.Reason
}

func podStatus(node Node, pod *corev1.Pod, waiting, message string) corev1.PodStatus {
	now, ready := metav1.NewTime(node.now()), waiting == ""

	status := *pod.Status.DeepCopy()
	if waiting != Creating {
		status.Phase = corev1.PodRunning
	} else if status.Phase == "" {
		status.Phase = corev1.PodPending
	}
	if status.StartTime == nil {
		status.StartTime = &now
	}
	if len(node.Addresses) > 0 {
		status.HostIP = node.Addresses[0].String()
		status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	}

	set := func(kind corev1.PodConditionType, holds bool) {
		condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now}
		if !holds {
			condition.Status, condition.Reason = corev1.ConditionFalse, "ContainersNotReady"
		}
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
		case i < 0:
			status.Conditions = append(status.Conditions, condition)
		case status.Conditions[i].Status != condition.Status:
			status.Conditions[i] = condition
		}
	}
	set(corev1.PodScheduled, true)
	set(corev1.PodInitialized, true)
	set(corev1.ContainersReady, ready)
	set(corev1.PodReady, ready)

	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
		if !ready {
			state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: waiting, Message: message}}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: ready, Started: &ready, State: state,
		})
	}
	return status
}
