package kube_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
)

func TestALargeClusterIsReadInPages(t *testing.T) {
	api := kubetest.Start(t)
	for i := range 1100 {
		name := fmt.Sprint("w-", i)
		proxy := kubetest.Pod("kube-proxy-"+name, name)
		proxy.Labels = map[string]string{"k8s-app": "kube-proxy"}
		api.Nodes, api.Pods = append(api.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}), append(api.Pods, proxy)
	}
	nodes, _, err := api.Client.Read(t.Context())
	require.NoError(t, err)
	require.Len(t, nodes, 1100)
	require.Contains(t, nodes["w-1099"].Pods, "kube-proxy")

	for resource, pages := range map[string]int{"nodes": 3, "pods": 3, "leases": 1} {
		require.Len(t, api.Lists(resource), pages, resource)
		require.Equal(t, "500", api.Lists(resource)[0].Get("limit"), resource)
	}
}
