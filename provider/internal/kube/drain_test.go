package kube_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube/kubetest"
)

func TestADrainCallsANodeEmptyOnlyIfItSawThat(t *testing.T) {
	api := kubetest.Start(t)
	api.Pods = []corev1.Pod{kubetest.Pod("db", "w-1")}
	drain := kube.Drain{Timeout: 100 * time.Millisecond, Client: func() (*kube.Client, error) { return api.Client, nil }, Progress: func(string) {}}

	for node, want := range map[string]string{"w-1": "pod default/db has not been evicted", "w-2": ""} {
		drain.Node = node
		left, err := drain.Run(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, left)
	}

	down := errors.New("the API is down")
	drain.Client = func() (*kube.Client, error) { return nil, down }
	_, err := drain.Run(t.Context())
	require.ErrorIs(t, err, down)
}
