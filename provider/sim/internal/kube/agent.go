package kube

import (
	"context"
	"errors"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const retryPause = 300 * time.Millisecond

// Node is what a machine wants Kubernetes to know of it.
type Node struct {
	Name      string
	Addresses []netip.Addr
	Info      corev1.NodeSystemInfo
	Capacity  corev1.ResourceList
	ClockSkew time.Duration

	// KubeletRun tells one start of the kubelet from the next. It is zero while
	// the kubelet is down.
	KubeletRun int
	// The kubelet sets these when it registers.
	KubeletLabels map[string]string
	KubeletTaints []corev1.Taint
	ProviderID    string

	// Talos keeps these up to date, with a worker's lesser rights unless this is
	// a control plane.
	ControlPlane        bool
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
	Cordon              bool

	// HasCNI is true once a CNI has written its config to the disk.
	HasCNI     bool
	StaticPods []StaticPod
}

// Report is what a machine learns back.
type Report struct {
	Registered, Ready, Unschedulable bool
	// CNIStarted is true if a CNI's pod runs.
	CNIStarted bool
}

// Agent is the kubelet and Talos's node controller, for one boot of a machine.
type Agent struct {
	PodDelay              time.Duration
	LeaseRenew, LeaseTime time.Duration

	registeredRun int
	lease         *leaseState
	refused       string
	// When each pod was first seen starting, or stopping.
	starting, stopping map[types.UID]time.Time
}

// Sync makes one pass. The caller repeats it after a change to the Node or in
// the session, and at the latest after the returned pause.
func (a *Agent) Sync(ctx context.Context, s *Session, node Node) (Report, time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()

	var (
		report Report
		errs   []error
		pause  = a.LeaseRenew
	)
	running := node.KubeletRun != 0

	// A kubelet registers once. If its Node is deleted later, it stays deleted.
	if running && a.registeredRun != node.KubeletRun {
		if err := a.register(ctx, s, node); err != nil {
			return report, retryPause
		}
		a.registeredRun, a.lease = node.KubeletRun, nil
	}

	current := s.cachedNode(node.Name)
	if current == nil {
		return report, pause
	}
	report.Registered, report.Ready, report.Unschedulable = true, isReady(current), current.Spec.Unschedulable

	current, err := a.applyConfig(ctx, s, node, current)
	errs = append(errs, err)

	if running {
		untilRenewal, leaseErr := a.renewLease(ctx, s, node, current)
		statusErr := postStatus(ctx, s, node, current)
		untilPod, cni, podErr := a.syncPods(ctx, s, node)

		errs = append(errs, leaseErr, statusErr, podErr, syncMirrorPods(ctx, s, node, current))
		pause, report.CNIStarted = min(untilRenewal, untilPod), cni
	}

	if errors.Join(errs...) != nil {
		pause = retryPause
	}
	return report, pause
}

func (n Node) now() time.Time { return time.Now().Add(n.ClockSkew) }
