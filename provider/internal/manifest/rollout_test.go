package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
)

const waitsFor = "it waits for Nodes that are not Ready, or are paused: "

var (
	allUp = manifest.Nodes{"a": true, "b": true}
	bDown = manifest.Nodes{"a": true, "b": false}
)

func TestADaemonSetIsAwaitedOnTheNodesThatWork(t *testing.T) {
	var (
		oldOnA  = manifest.Pod{Name: "p", Node: "a", Generation: "1"}
		newOnA  = manifest.Pod{Name: "p", Node: "a", Generation: "2"}
		crashes = manifest.Pod{Name: "p", Node: "a", Generation: "2", Problem: "in CrashLoopBackOff"}
		newOnB  = manifest.Pod{Name: "q", Node: "b", Generation: "2"}
		stuck   = manifest.Pod{Name: "q", Node: "b", Generation: "1", Leaving: true}
	)
	for name, c := range map[string]struct {
		pods   []manifest.Pod
		nodes  manifest.Nodes
		atOnce int32
		want   manifest.Rollout
	}{
		"under way":                       {[]manifest.Pod{oldOnA, newOnB}, allUp, 1, manifest.Rollout{Blocker: "pod p on a has not been replaced yet"}},
		"between two pods":                {[]manifest.Pod{stuck}, bDown, 1, manifest.Rollout{Blocker: "0 of 2 pods are up to date, and 0 available"}},
		"a crash beside a dead node":      {[]manifest.Pod{crashes, stuck}, bDown, 1, manifest.Rollout{Blocker: "pod p on a is in CrashLoopBackOff"}},
		"done but for a dead node":        {[]manifest.Pod{newOnA, stuck}, bDown, 1, manifest.Rollout{Excuse: waitsFor + "b"}},
		"held up by a dead node":          {[]manifest.Pod{oldOnA, stuck}, bDown, 1, manifest.Rollout{Excuse: waitsFor + "b"}},
		"with room to pass the dead node": {[]manifest.Pod{oldOnA, stuck}, bDown, 2, manifest.Rollout{Blocker: "pod p on a has not been replaced yet"}},
		"with no CNI":                     {[]manifest.Pod{crashes, stuck}, manifest.Nodes{"a": false, "b": false}, 1, manifest.Rollout{Excuse: waitsFor + "a, b"}},
	} {
		set := &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2}}
		set.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromInt32(c.atOnce))}
		require.Equal(t, c.want, manifest.DaemonSetRollout(set, c.pods, c.nodes), name)
	}
}

func TestADeploymentIsAwaitedOnTheNodesThatWork(t *testing.T) {
	unscheduled := manifest.Pod{Name: "p", Problem: "not scheduled to a node"}
	for name, c := range map[string]struct {
		pod   manifest.Pod
		nodes manifest.Nodes
		want  manifest.Rollout
	}{
		"under way":                  {manifest.Pod{Name: "p", Node: "a"}, bDown, manifest.Rollout{Blocker: "0 of 2 pods are up to date, and 0 available"}},
		"a crash beside a dead node": {manifest.Pod{Name: "p", Node: "a", Problem: "in CrashLoopBackOff"}, bDown, manifest.Rollout{Blocker: "pod p is in CrashLoopBackOff"}},
		"on a dead node":             {manifest.Pod{Name: "p", Node: "b", Problem: "pending"}, bDown, manifest.Rollout{Excuse: waitsFor + "b"}},
		"fits no node":               {unscheduled, allUp, manifest.Rollout{Blocker: "pod p is not scheduled to a node"}},
		"with no CNI":                {unscheduled, manifest.Nodes{"a": false}, manifest.Rollout{Excuse: waitsFor + "a"}},
	} {
		deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(2))}}
		require.Equal(t, c.want, manifest.DeploymentRollout(deployment, []manifest.Pod{c.pod}, c.nodes), name)
	}
}

func TestNoPodIsExpectedOnANodeThatAwaitsItsCloudController(t *testing.T) {
	nodes := make([]corev1.Node, 2)
	for i, name := range []string{"a", "b"} {
		nodes[i].Name, nodes[i].Status.Conditions = name, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	nodes[1].Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}
	require.Equal(t, bDown, manifest.NodesOf(nodes, func(*corev1.Node) bool { return false }))
}
