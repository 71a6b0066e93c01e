package kube_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
)

// drainOf is a drain of w-1 that has time for two rounds.
func drainOf(t *testing.T, api *kubetest.API) kube.Drain {
	return kube.Drain{
		Node: "w-1", Timeout: 50 * time.Millisecond, Client: func() (*kube.Client, error) { return api.Client, nil },
		Progress: func(string) {}, Warn: func(message string) { t.Errorf("it warned: %s", message) },
	}
}

func requireLeft(t *testing.T, drain kube.Drain, want string) {
	t.Helper()
	left, err := drain.Run(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, left)
}

func TestADrainCallsANodeEmptyOnlyIfItSawThat(t *testing.T) {
	api := kubetest.Start(t)
	api.Pods = []corev1.Pod{kubetest.Pod("db", "w-1")}
	api.Evict = func(string) *apierrors.StatusError { return nil }
	drain := drainOf(t, api)
	requireLeft(t, drain, "pod default/db is still terminating")

	drain.Node = "w-2"
	requireLeft(t, drain, "")

	down := errors.New("the API is down")
	drain.Client = func() (*kube.Client, error) { return nil, down }
	_, err := drain.Run(t.Context())
	require.ErrorIs(t, err, down)
}

func TestADrainSaysWhileItWaitsWhyEachEvictionIsRefused(t *testing.T) {
	api := kubetest.Start(t)
	api.Pods = []corev1.Pod{kubetest.Pod("db", "w-1"), kubetest.Pod("vm", "w-1")}
	api.Budgets = []policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
		Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2},
	}}
	api.Evict = func(name string) *apierrors.StatusError {
		if name == "vm" {
			return apierrors.NewTooManyRequests(`admission webhook "virt" denied the request: a migration has begun`, 10)
		}
		refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return refusal
	}
	const want = `pod default/db is held by the disruption budget default/all (2 healthy, 2 needed); ` +
		`pod default/vm was refused eviction (admission webhook "virt" denied the request: a migration has begun)`
	drain, shown := drainOf(t, api), ""
	drain.Progress = func(left string) { shown = left }
	requireLeft(t, drain, want)
	require.Equal(t, want, shown)
}

func TestADrainDoesNotChaseAPodThatToleratesTheCordon(t *testing.T) {
	api := kubetest.Start(t)
	api.Pods = []corev1.Pod{kubetest.Pod("operator-1", "w-1")}
	drain := drainOf(t, api)
	drain.Progress = func(string) {
		if api.Pods[0].Name == "operator-1" {
			api.Pods[0].Name, api.Pods[0].CreationTimestamp = "operator-2", metav1.Now()
		}
	}
	requireLeft(t, drain, "")
}

// The scheduler picks a Node, waits for the pod's volumes, and binds it without another look at the Node.
func TestADrainEvictsAPodThatWasScheduledBeforeTheCordonAndBoundAfterIt(t *testing.T) {
	api := kubetest.Start(t)
	late := kubetest.Pod("db", "")
	late.CreationTimestamp = metav1.NewTime(time.Now().Add(-time.Minute))
	api.Pods = []corev1.Pod{kubetest.Pod("web", "w-1"), late}
	api.Evict = func(string) *apierrors.StatusError { return nil }
	drain := drainOf(t, api)
	late.Spec.NodeName = "w-1"
	drain.Progress = func(string) { api.Pods = []corev1.Pod{late} }
	requireLeft(t, drain, "pod default/db is still terminating")
}

func TestADrainEvictsNothingWhileTheSchedulersLeaseHasRunOut(t *testing.T) {
	api := kubetest.Start(t)
	api.Pods = []corev1.Pod{kubetest.Pod("coredns", "w-1")}
	var evicted []string
	api.Evict = func(name string) *apierrors.StatusError { evicted = append(evicted, name); return nil }
	renewed := time.Now().Add(-time.Minute)
	api.Mux.HandleFunc("GET /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler", func(w http.ResponseWriter, _ *http.Request) {
		kubetest.Reply(w, coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("cp-1"), LeaseDurationSeconds: new(int32(15)), RenewTime: &metav1.MicroTime{Time: renewed},
		}})
	})
	drain := drainOf(t, api)
	drain.NeedsScheduler = true
	requireLeft(t, drain, "no scheduler holds the lease kube-system/kube-scheduler, so an evicted pod would stay Pending")
	require.Empty(t, evicted)

	scheduler := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-scheduler-cp-1", Labels: map[string]string{"k8s-app": "kube-scheduler"}},
		Spec:       corev1.PodSpec{NodeName: "cp-1", Containers: []corev1.Container{{Command: []string{"kube-scheduler", "--leader-elect=true"}}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	api.Pods = append(api.Pods, scheduler)
	requireLeft(t, drain, "no scheduler holds the lease kube-system/kube-scheduler, so an evicted pod would stay Pending")
	require.Empty(t, evicted)

	// The lease outlasts the leader election that made it.
	scheduler.Spec.Containers[0].Command[1] = "--leader-elect=false"
	requireLeft(t, drain, "pod default/coredns is still terminating")

	api.Pods, evicted, renewed = api.Pods[:1], nil, time.Now()
	requireLeft(t, drain, "pod default/coredns is still terminating")
	require.Contains(t, evicted, "coredns")
}

func attachment(volume, node string) storagev1.VolumeAttachment {
	return storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "csi-" + volume},
		Spec:       storagev1.VolumeAttachmentSpec{NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
	}
}

func TestADrainWaitsForTheVolumesOfThePodsThatLeft(t *testing.T) {
	api := kubetest.Start(t)
	agent := kubetest.Pod("agent", "w-1")
	agent.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", Controller: new(true)}}
	agent.Spec.Volumes = []corev1.Volume{
		{Name: "logs", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "logs"}}},
		{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}},
	}
	api.Pods = []corev1.Pod{agent}
	api.Mux.HandleFunc("GET /apis/apps/v1/namespaces/default/daemonsets/agent", func(w http.ResponseWriter, _ *http.Request) { kubetest.Reply(w, struct{}{}) })
	api.Mux.HandleFunc("GET /api/v1/namespaces/default/persistentvolumeclaims/{name}", func(w http.ResponseWriter, r *http.Request) {
		kubetest.Reply(w, corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + r.PathValue("name")}})
	})
	staying := []storagev1.VolumeAttachment{attachment("pv-logs", "w-1"), attachment("pv-agent-scratch", "w-1"), attachment("pv-other", "w-2")}
	api.Attachments = append(slices.Clone(staying), attachment("pv-db", "w-1"))
	drain := drainOf(t, api)
	requireLeft(t, drain, "volume pv-db is still attached (VolumeAttachment csi-pv-db)")

	var warnings []string
	drain.Warn = func(message string) { warnings = append(warnings, message) }
	api.Attachments[3].DeletionTimestamp, api.Attachments[3].Status.DetachError = new(metav1.Now()), &storagev1.VolumeError{Message: "timed out"}
	requireLeft(t, drain, "")
	require.Equal(t, []string{"Going on with volumes that w-1 has unmounted, and that their driver has not detached: " +
		"volume pv-db is still attached (VolumeAttachment csi-pv-db), and its driver says: timed out."}, warnings)

	drain, waited := drainOf(t, api), false
	drain.Timeout, drain.Progress = time.Minute, func(string) { api.Attachments, waited = staying, true }
	requireLeft(t, drain, "")
	require.True(t, waited)
}

func TestAnUncordonTakesBackOnlyWhatOurCordonDid(t *testing.T) {
	api := kubetest.Start(t)
	var node corev1.Node
	api.Mux.HandleFunc("GET /api/v1/nodes/w-1", func(w http.ResponseWriter, _ *http.Request) { kubetest.Reply(w, node) })
	api.Mux.HandleFunc("PUT /api/v1/nodes/w-1", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		node = corev1.Node{}
		_, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &node)
		assert.NoError(t, err)
		kubetest.Reply(w, node)
	})
	type service struct{ cordoned, excluded bool }
	seen := func() service {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		return service{node.Spec.Unschedulable, excluded}
	}
	for _, before := range []service{{}, {cordoned: true}, {excluded: true}, {true, true}} {
		for _, states := range [][]cluster.CordonState{{cluster.Draining, cluster.Drained}, {cluster.Skipped, cluster.Draining}, {cluster.Draining, cluster.Skipped}} {
			node = corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{Unschedulable: before.cordoned}}
			if before.excluded {
				node.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: "true"}
			}
			for _, state := range states {
				cordon, want := cluster.Cordon{State: state, ChangeID: "change"}, service{true, true}
				if state == cluster.Skipped {
					want = before
				}
				require.NoError(t, api.Client.Cordon(t.Context(), "w-1", cordon))
				require.Equal(t, want, seen(), "%+v, then %v", before, states)
				require.Equal(t, cordon, kube.Describe(&node).Cordon)
			}
			require.NoError(t, api.Client.Uncordon(t.Context(), "w-1"))
			require.Equal(t, before, seen(), "after %v", states)
			require.Empty(t, node.Annotations)
		}
	}
}
