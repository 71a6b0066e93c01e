package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

func TestPodsThatHoldTheCAAreNamedByTheirWorkloads(t *testing.T) {
	pod := func(name, kind, owner string) corev1.Pod {
		made := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"pod-template-hash": "abc"}}}
		made.Status.Phase = corev1.PodRunning
		made.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: manifest.RootCA}}},
		}}}}}
		if kind != "" {
			made.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: owner, Controller: new(true)}}
		}
		return made
	}
	tokenless, ended := pod("tokenless", "", ""), pod("ended", "", "")
	tokenless.Spec.Volumes, ended.Status.Phase = nil, corev1.PodSucceeded
	pods := []corev1.Pod{pod("web-1", "ReplicaSet", "web-abc"), pod("web-2", "ReplicaSet", "web-abc"), pod("alone", "", ""), pod("proxy-1", "DaemonSet", "proxy"), tokenless, ended}
	restarted := manifest.ID{GroupKind: schema.GroupKind{Group: "apps", Kind: "DaemonSet"}, Namespace: "shop", Name: "proxy"}
	require.Equal(t, []string{"Deployment shop/web", "Pod shop/alone"}, manifest.APIClients(pods, []manifest.ID{restarted}))
}
