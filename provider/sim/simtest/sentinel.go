package simtest

import (
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Sentinel writes a ConfigMap, and returns the check that this very object is
// still there. A cluster that lost its etcd data fails it, however healthy it is.
func (s *Sim) Sentinel() (requireKept func()) {
	s.t.Helper()
	written := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "sentinel-"}}
	written, err := s.Kubernetes().CoreV1().ConfigMaps("default").Create(s.Context(), written, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return func() {
		s.t.Helper()
		read, err := s.Kubernetes().CoreV1().ConfigMaps("default").Get(s.Context(), written.Name, metav1.GetOptions{})
		require.NoError(s.t, err)
		require.Equal(s.t, written.UID, read.UID)
	}
}
