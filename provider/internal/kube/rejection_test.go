package kube_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
)

func TestARefusalByAnAdmissionPluginThatIsNotReadyIsNotFinal(t *testing.T) {
	for message, final := range map[string]bool{
		"not yet ready to handle request": false,
		"failed to configure policy: failed to find resource referenced by paramKind: 'a.example/v1, Kind=hunter2'": false,
		"paramKind kind `hunter2` not yet synced to use for admission":                                              false,
		"status unknown for quota: hunter2, resources: services":                                                    false,
		"exceeded quota: hunter2": true,
	} {
		refusal := apierrors.NewForbidden(schema.GroupResource{Resource: "services"}, "web", errors.New(message))
		require.Equal(t, final, kube.Rejected(refusal), message)
		require.Equal(t, final, kube.Rejected(kube.WithoutValues(refusal)), message)
		require.NotContains(t, kube.WithoutValues(refusal).Error(), "hunter2")
	}
}
