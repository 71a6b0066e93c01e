package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
)

// PublishRootCA writes kube-system's kube-root-ca.crt, and tries until it has or ctx ends.
// The real controller would need a restart of the shared process for each new CA.
func (s *Session) PublishRootCA(ctx context.Context, ca string) {
	published := applycorev1.ConfigMap("kube-root-ca.crt", metav1.NamespaceSystem).WithData(map[string]string{"ca.crt": ca})
	for {
		_, err := s.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Apply(ctx, published, metav1.ApplyOptions{FieldManager: "kube-controller-manager", Force: true})
		if err == nil {
			return
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return
		}
	}
}
