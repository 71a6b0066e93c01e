package health_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

func (s *sight) withoutAPI() {
	s.Kubernetes = cluster.Kubernetes{Endpoint: "https://api:6443", EndpointProblem: "the port is closed"}
}

func TestAnAPIServerIsJudgedByTheNewestEvidence(t *testing.T) {
	own := cluster.Endpoint("cp-1", 0)
	pod := func(pod cluster.StaticPod) func(*sight) {
		return func(s *sight) { s.machine("cp-1").StaticPods[cluster.APIServer] = pod }
	}
	mirror := func(pod cluster.Pod) func(*sight) {
		return func(s *sight) { s.Kubernetes.Nodes["cp-1"].Pods["kube-apiserver"] = pod }
	}
	serving := func(s *sight) { s.Kubernetes.Serving = map[string]bool{own: true} }
	staleLease := func(s *sight) { s.node("cp-1", func(n *cluster.KubeNode) { n.LeaseFresh = false }) }
	for name, c := range map[string]struct {
		spoil []func(*sight)
		want  health.Status
	}{
		"it has exited, and its mirror pod is still Ready": {[]func(*sight){pod(cluster.StaticPod{Exited: true})}, health.False},
		"it runs, and no API answers":                      {[]func(*sight){(*sight).withoutAPI}, health.Unknown},
		"it runs, and its mirror pod is out of date":       {[]func(*sight){staleLease}, health.Unknown},
		"it runs, and its mirror pod lags":                 {[]func(*sight){mirror(cluster.Pod{})}, health.Unknown},
		"it serves, and its mirror pod lags":               {[]func(*sight){mirror(cluster.Pod{}), serving}, health.True},
		"its container runtime is slow":                    {[]func(*sight){pod(cluster.StaticPod{Unread: true})}, health.True},
		"it serves, and the mirror is of the pod before": {[]func(*sight){
			pod(cluster.StaticPod{Ready: true, UID: "new", ConfigVersion: "2"}), mirror(cluster.Pod{Ready: true, MirrorOf: "old"}), serving}, health.Unknown},
	} {
		s := healthy()
		for _, spoil := range c.spoil {
			spoil(s)
		}
		require.Equal(t, c.want, s.at(cluster.LevelReady).Nodes["cp-1"].Conditions[health.APIServerPodHealthy].Status, name)
	}
}

func TestTheLowestLayerThatFailsComesFirst(t *testing.T) {
	for want, spoil := range map[string]func(*cluster.Machine){
		"cp-1: its volume EPHEMERAL has failed (why)": func(m *cluster.Machine) {
			m.Services, m.Etcd, m.BootFailure = nil, cluster.EtcdView{}, cluster.BootFailure{Volume: "EPHEMERAL", Words: "why"}
		},
		"cp-1: its boot has stopped, since writeUserFiles failed (why)": func(m *cluster.Machine) {
			m.Services, m.Etcd, m.BootFailure = nil, cluster.EtcdView{}, cluster.BootFailure{Task: "writeUserFiles", Words: "why"}
		},
		"cp-1: its kubelet's image cannot be pulled (why)": func(m *cluster.Machine) {
			m.Services["kubelet"] = cluster.Service{State: "Failed", LacksImage: true, Detail: "why"}
		},
		"cp-1: its etcd service has crashed (why)": func(m *cluster.Machine) {
			m.Services["etcd"], m.Etcd = cluster.Service{State: "Waiting", Crashed: true, Detail: "why"}, cluster.EtcdView{}
		},
		"cp-1: its kubelet service has crashed (why)": func(m *cluster.Machine) {
			m.Services["kubelet"] = cluster.Service{State: "Waiting", Crashed: true, Detail: "why"}
		},
		"cp-1: its kube-apiserver has exited (why)": func(m *cluster.Machine) {
			m.StaticPods[cluster.APIServer] = cluster.StaticPod{Exited: true, Detail: "why"}
		},
	} {
		for _, level := range []cluster.Level{cluster.LevelAPI, cluster.LevelReady} {
			s := healthy()
			s.withoutAPI()
			spoil(s.machine("cp-1"))
			require.Equal(t, want, s.at(level).Findings[0].String())
		}
	}
}

func TestAWaitIsHopelessOnlyIfTheLevelNeedsTheBrokenNode(t *testing.T) {
	s := healthy()
	s.withoutAPI()
	refuse := func(name string) {
		s.machine(name).StaticPods[cluster.APIServer] = cluster.StaticPod{Exited: true, Refuses: true}
	}
	refuse("cp-1")
	require.Nil(t, s.at(cluster.LevelAPI).Incurable(), "another API server may yet start")
	require.Equal(t, "cp-1", s.at(cluster.LevelRegistered).Incurable().Node)
	refuse("cp-2")
	refuse("cp-3")
	require.NotNil(t, s.at(cluster.LevelAPI).Incurable())
	require.Nil(t, s.at(cluster.LevelEtcd).Incurable())
}

func TestAnEtcdThatIsStartingHasLostNothing(t *testing.T) {
	s := healthy()
	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		s.machine(name).Services["etcd"], s.machine(name).Etcd = cluster.Service{State: "Preparing"}, cluster.EtcdView{HasData: cluster.Yes}
	}
	require.Equal(t, "etcd has yet to start on any control plane", s.at(cluster.LevelEtcd).Conditions[health.EtcdHasQuorum].Message)
}
