package kube

import (
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// register creates the Node. One that exists is taken over as it is, which is
// why taints given to the kubelet count only the first time.
func (a *Agent) register(ctx context.Context, s *Session, node Node) error {
	labels := map[string]string{corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: node.Info.Architecture}
	maps.Copy(labels, node.KubeletLabels)

	_, err := s.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: node.KubeletTaints, ProviderID: node.ProviderID},
		Status:     nodeStatus(node, corev1.NodeStatus{}),
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func postStatus(ctx context.Context, s *Session, node Node, current *corev1.Node) error {
	status := nodeStatus(node, current.Status)
	if status.NodeInfo == current.Status.NodeInfo && slices.Equal(status.Addresses, current.Status.Addresses) &&
		slices.Equal(status.Conditions, current.Status.Conditions) {
		return nil
	}

	updated := current.DeepCopy()
	updated.Status = status
	_, err := s.client.CoreV1().Nodes().UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func nodeStatus(node Node, old corev1.NodeStatus) corev1.NodeStatus {
	status := corev1.NodeStatus{NodeInfo: node.Info, Capacity: node.Capacity, Allocatable: node.Capacity, Conditions: slices.Clone(old.Conditions)}

	for _, address := range node.Addresses {
		status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
	}
	status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: node.Name})

	set := func(kind corev1.NodeConditionType, value corev1.ConditionStatus, reason, message string) {
		now := metav1.NewTime(node.now())
		condition := corev1.NodeCondition{
			Type: kind, Status: value, Reason: reason, Message: message, LastHeartbeatTime: now, LastTransitionTime: now,
		}
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); {
		case i < 0:
			status.Conditions = append(status.Conditions, condition)
		case status.Conditions[i].Status != value:
			status.Conditions[i] = condition
		}
	}
	set(corev1.NodeMemoryPressure, corev1.ConditionFalse, "KubeletHasSufficientMemory", "")
	set(corev1.NodeDiskPressure, corev1.ConditionFalse, "KubeletHasNoDiskPressure", "")
	set(corev1.NodePIDPressure, corev1.ConditionFalse, "KubeletHasSufficientPID", "")
	if node.HasCNI {
		set(corev1.NodeReady, corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status")
	} else {
		set(corev1.NodeReady, corev1.ConditionFalse, "KubeletNotReady",
			"container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:cni plugin not initialized")
	}
	return status
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// leaseState is the lease as last written, which saves a read at each renewal.
type leaseState struct {
	object  *coordinationv1.Lease
	renewed time.Time
}

// renewLease renews it if that is due, and returns the time until it next is.
func (a *Agent) renewLease(ctx context.Context, s *Session, node Node, owner *corev1.Node) (time.Duration, error) {
	leases := s.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)

	var (
		lease *coordinationv1.Lease
		err   error
	)
	if a.lease == nil {
		lease, err = leases.Get(ctx, node.Name, metav1.GetOptions{})
	} else if left := a.LeaseRenew - time.Since(a.lease.renewed); left > 0 {
		return left, nil
	} else {
		lease = a.lease.object
	}
	a.lease = nil

	absent := apierrors.IsNotFound(err)
	if absent {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	} else if err != nil {
		return 0, err
	}

	lease.OwnerReferences = ownedBy(owner)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &node.Name, RenewTime: new(metav1.NewMicroTime(node.now())),
		LeaseDurationSeconds: new(int32(max(1, a.LeaseTime.Seconds()))),
	}
	if absent {
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		a.lease = &leaseState{object: lease, renewed: time.Now()}
	}
	return a.LeaseRenew, err
}

func ownedBy(node *corev1.Node) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
}
