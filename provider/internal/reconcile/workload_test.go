package reconcile_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func (w *world) node(name string) *corev1.Node {
	w.t.Helper()
	node, err := w.Kubernetes().CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	require.NoError(w.t, err)
	return node
}

// requireInService holds a worker to having no cordon, and no label that keeps load balancers away.
func (w *world) requireInService(name string) {
	w.t.Helper()
	node := w.node(name)
	require.False(w.t, node.Spec.Unschedulable, name)
	require.NotContains(w.t, node.Labels, corev1.LabelNodeExcludeBalancers, name)
	require.NotContains(w.t, node.Annotations, "talos-native/cordon", name)
}

// deploy runs the app "web" under a budget. If node is not empty it runs only there.
func (w *world) deploy(replicas, minAvailable int32, node string) {
	w.t.Helper()
	api, labels := w.Kubernetes(), map[string]string{"app": "web"}
	meta, selector := metav1.ObjectMeta{Name: "web", Labels: labels}, &metav1.LabelSelector{MatchLabels: labels}
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}
	if node != "" {
		pod.NodeSelector = map[string]string{corev1.LabelHostname: node}
	}
	_, err := api.AppsV1().Deployments("default").Create(w.Context(), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: selector, Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: pod},
	}}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	_, err = api.PolicyV1().PodDisruptionBudgets("default").Create(w.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(minAvailable))},
	}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	w.WaitFor("the app to run", func() bool {
		budget, err := api.PolicyV1().PodDisruptionBudgets("default").Get(w.Context(), "web", metav1.GetOptions{})
		return err == nil && budget.Status.CurrentHealthy == replicas
	})
}

// client is a user's, which goes through a port of the machines.
func (w *world) client(host string) kubernetes.Interface {
	w.t.Helper()
	credentials, err := w.secrets.KubernetesClient("", nil, time.Now(), time.Hour)
	require.NoError(w.t, err)
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: cluster.Endpoint(host, cluster.KubernetesPort), Dial: loopback, Timeout: 3 * time.Second,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: "kubernetes", NextProtos: []string{"http/1.1"}, CAData: credentials.CA, CertData: credentials.Cert, KeyData: credentials.Key,
		},
	})
	require.NoError(w.t, err)
	return client
}

// keepWriting writes and reads ConfigMaps through each control plane in turn.
// The function that it returns stops it, and requires every acknowledged write.
func (w *world) keepWriting() (requireNoneLost func()) {
	var clients []kubernetes.Interface
	for _, name := range w.spec.Names(cluster.ControlPlane) {
		clients = append(clients, w.client(w.spec.Nodes[name].Address.Host))
	}
	var acknowledged []string
	var writer sync.WaitGroup
	ctx, stop := context.WithTimeout(w.t.Context(), 20*time.Minute)
	w.t.Cleanup(writer.Wait)
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			time.Sleep(100 * time.Millisecond)
			entry := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("write-", i)}}
			if _, err := clients[i%len(clients)].CoreV1().ConfigMaps("default").Create(ctx, entry, metav1.CreateOptions{}); err != nil {
				continue
			}
			acknowledged = append(acknowledged, entry.Name)
			_, err := clients[(i+1)%len(clients)].CoreV1().ConfigMaps("default").Get(ctx, entry.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				w.t.Errorf("%s was acknowledged, and then not found", entry.Name)
			}
		}
	})
	return func() {
		w.t.Helper()
		stop()
		writer.Wait()
		list, err := w.Kubernetes().CoreV1().ConfigMaps("default").List(w.Context(), metav1.ListOptions{})
		require.NoError(w.t, err)
		var found []string
		for _, entry := range list.Items {
			found = append(found, entry.Name)
		}
		require.Greater(w.t, len(acknowledged), 20)
		require.Subset(w.t, found, acknowledged)
		w.t.Logf("%d writes were acknowledged and kept", len(acknowledged))
	}
}
