package health_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// sight is a look at a healthy cluster of cp-1 to cp-3, w-1 and w-2, for a case to spoil.
type sight struct {
	cluster.Snapshot
	subjects []health.Subject
}

func healthy() *sight {
	s := &sight{Snapshot: cluster.Snapshot{
		Machines:   map[cluster.Address]*cluster.Machine{},
		Kubernetes: cluster.Kubernetes{Listed: true, Endpoint: "https://api:6443", EndpointReady: true, Nodes: map[string]cluster.KubeNode{}},
	}}
	members := []cluster.Member{{ID: 1, Name: "cp-1"}, {ID: 2, Name: "cp-2"}, {ID: 3, Name: "cp-3"}}
	running, ready, up := cluster.Service{State: "Running", Healthy: true}, cluster.Pod{Ready: true}, cluster.StaticPod{Ready: true}
	for i, name := range []string{"cp-1", "cp-2", "cp-3", "w-1", "w-2"} {
		machine := &cluster.Machine{
			Address: cluster.Address{Host: name}, Presence: cluster.Ours, ID: name, BootID: "boot", Stage: "running", Hostname: name, NodeName: name,
			Config:   &cluster.Config{Role: cluster.Worker, Mark: cluster.Mark{Node: name}},
			Services: map[string]cluster.Service{"kubelet": running},
		}
		if i < len(members) {
			machine.Config.Role, machine.Config.HasProxy, machine.Config.HasCoreDNS = cluster.ControlPlane, true, true
			machine.Services["etcd"] = running
			machine.Etcd = cluster.EtcdView{HasData: cluster.Yes, MemberID: members[i].ID, Leader: 1, Members: members}
			machine.StaticPods = map[cluster.Component]cluster.StaticPod{cluster.APIServer: up, cluster.ControllerManager: up, cluster.Scheduler: up}
		}
		s.Machines[machine.Address] = machine
		s.Kubernetes.Nodes[name] = cluster.KubeNode{Name: name, BootID: "boot", Ready: cluster.Yes, LeaseFresh: true, Pods: map[string]cluster.Pod{
			"kube-apiserver": ready, "kube-controller-manager": ready, "kube-scheduler": ready, "kube-proxy": ready, "kube-dns": ready,
		}}
		s.subjects = append(s.subjects, health.Subject{Name: name, Role: machine.Config.Role, Address: machine.Address})
	}
	return s
}

func (s *sight) machine(name string) *cluster.Machine { return s.At(cluster.Address{Host: name}) }

func (s *sight) silence(name string) {
	*s.machine(name) = cluster.Machine{Problem: "the port is closed"}
}

func (s *sight) node(name string, change func(*cluster.KubeNode)) {
	node := s.Kubernetes.Nodes[name]
	change(&node)
	s.Kubernetes.Nodes[name] = node
}

func (s *sight) at(level cluster.Level) health.Report {
	return health.Evaluate(s.subjects, s.Snapshot, level)
}

func TestEachFaultStopsHealthAtItsOwnLevel(t *testing.T) {
	for summary, c := range map[string]struct {
		spoil   func(*sight)
		reaches cluster.Level
		status  health.Status
	}{
		"w-1: Talos does not answer at w-1 (the port is closed)": {func(s *sight) { s.silence("w-1") }, cluster.LevelNone, health.False},
		"w-1: the machine at w-1 is blank, in maintenance mode": {
			func(s *sight) { *s.machine("w-1") = cluster.Machine{Presence: cluster.Blank} }, cluster.LevelNone, health.False},
		"w-1: another machine of this cluster, w-9, answers at w-1": {
			func(s *sight) { s.machine("w-1").Config.Mark.Node = "w-9" }, cluster.LevelNone, health.False},
		"etcd has raised the alarm NOSPACE": {
			func(s *sight) { s.machine("cp-2").Etcd.Alarms = []string{"NOSPACE"} }, cluster.LevelTalos, health.False},
		"the control planes belong to different etcd clusters": {func(s *sight) {
			s.machine("cp-3").Etcd = cluster.EtcdView{MemberID: 9, Leader: 9, Members: []cluster.Member{{ID: 9}}}
		}, cluster.LevelTalos, health.False},
		"the Kubernetes API is ready on a control plane, but not at https://api:6443 (no answer in time)": {func(s *sight) {
			s.Kubernetes.EndpointReady, s.Kubernetes.EndpointProblem = false, "no answer in time"
		}, cluster.LevelEtcd, health.False},
		"w-1: it has not registered a Node": {func(s *sight) { delete(s.Kubernetes.Nodes, "w-1") }, cluster.LevelAPI, health.False},
		"w-1: its kubelet has stopped renewing the Node's lease": {
			func(s *sight) { s.node("w-1", func(n *cluster.KubeNode) { n.LeaseFresh = false }) }, cluster.LevelAPI, health.Unknown},
		"w-1: its Node's status is from before the last boot": {
			func(s *sight) { s.machine("w-1").BootID = "next" }, cluster.LevelAPI, health.Unknown},
		"cp-1: its kube-scheduler pod has not yet restarted with the current config": {func(s *sight) {
			s.machine("cp-1").StaticPods[cluster.Scheduler] = cluster.StaticPod{Ready: true, ConfigVersion: "2"}
		}, cluster.LevelAPI, health.False},
		"w-2: its Node is not Ready (no CNI)": {func(s *sight) {
			s.node("w-2", func(n *cluster.KubeNode) { n.Ready, n.Detail = cluster.No, "no CNI" })
		}, cluster.LevelRegistered, health.False},
		"no CoreDNS pod is ready": {func(s *sight) {
			for _, node := range s.Kubernetes.Nodes {
				delete(node.Pods, "kube-dns")
			}
		}, cluster.LevelRegistered, health.False},
	} {
		t.Run(summary, func(t *testing.T) {
			s := healthy()
			c.spoil(s)
			if c.reaches != cluster.LevelNone {
				require.Equal(t, health.True, s.at(c.reaches).Status, s.at(c.reaches).Summary)
			}
			report := s.at(c.reaches + 1)
			require.Equal(t, summary, report.Summary)
			require.Equal(t, c.status, report.Status)
			require.NotEqual(t, health.True, s.at(cluster.LevelReady).Status)
		})
	}
}

func TestNothingIsTrueOfANodeThatCannotBeSeen(t *testing.T) {
	s := healthy()
	s.silence("cp-2")
	s.silence("cp-3")
	s.machine("cp-1").Etcd = cluster.EtcdView{MemberID: 1, Problem: "it has no leader"}
	s.Kubernetes = cluster.Kubernetes{Endpoint: "https://api:6443", EndpointProblem: "its etcd check fails"}

	report := s.at(cluster.LevelReady)
	require.Equal(t, `  cp-2: Talos does not answer at cp-2 (the port is closed)
  cp-3: Talos does not answer at cp-3 (the port is closed)
  etcd has no quorum: it runs on 1 of 3 control planes, and none of them has a leader
  etcd's alarms cannot be read without quorum
  cp-1: its etcd member is without quorum: it has no leader
  the Kubernetes API is not ready at https://api:6443 (its etcd check fails)
  w-1: its Node cannot be read: the Kubernetes API is not ready
  w-2: its Node cannot be read: the Kubernetes API is not ready
  CoreDNS cannot be seen: the Kubernetes API is not ready

  NAME  TALOS  ETCD     MEMBER   KUBELET  APISERVER  CONTROLLERS  SCHEDULER  NODE
  cp-2  False  Unknown  Unknown  Unknown  Unknown    Unknown      Unknown    Unknown
  cp-3  False  Unknown  Unknown  Unknown  Unknown    Unknown      Unknown    Unknown
  cp-1  True   True     False    True     Unknown    Unknown      Unknown    Unknown
  w-1   True   -        -        True     -          -            -          Unknown
  w-2   True   -        -        True     -          -            -          Unknown

Check the machine's power and network, and that port 50000 is open. If it is gone for good, drop it from nodes; to go on without it, set paused on it.`,
		report.Explain())
	require.Contains(t, report.Summary, "etcd has no quorum")
}

func TestAReadyNodeWhoseMachineIsSilentIsUnknown(t *testing.T) {
	s := healthy()
	s.silence("w-1")
	require.Equal(t, health.Unknown, s.at(cluster.LevelReady).Nodes["w-1"].Conditions[health.NodeHealthy].Status)
}

func TestExemptAndUndeclaredNodesFailNothing(t *testing.T) {
	s := healthy()
	s.silence("w-1")
	s.subjects[3].Exempt = true
	s.node("w-2", func(n *cluster.KubeNode) { n.Ready = cluster.No })
	s.subjects = slices.Delete(s.subjects, 4, 5)

	report := s.at(cluster.LevelReady)
	require.Equal(t, "3 nodes healthy at level ready", report.Summary)
	require.Equal(t, health.False, report.Nodes["w-1"].Conditions[health.TalosReachable].Status)
	require.Equal(t, []string{"w-2"}, report.Unmanaged)
}
