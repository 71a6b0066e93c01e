package sim_test

import (
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// operator does to a cluster what a careless client might.
type operator struct {
	*simtest.Sim

	t       *testing.T
	cluster *simtest.Cluster
}

// operate builds a cluster from ISOs, so each machine has had an install's reboot.
func operate(t *testing.T, options sim.Options, controlPlanes int, patches ...string) operator {
	t.Parallel()

	s := simtest.Start(t, options)
	o := operator{Sim: s, t: t, cluster: s.BuildCluster(controlPlanes, patches...)}
	o.awaitVoters(controlPlanes)
	s.RequireNoViolations()
	return o
}

func etcdOnly(machines int) sim.Options {
	return sim.Options{Machines: simtest.Machines(machines), NoKubernetes: true}
}

func (o operator) awaitVoters(count int) {
	o.WaitFor("etcd's voters", func() bool {
		status, healthy := o.Status(), 0
		for _, m := range status.Machines {
			if m.EtcdHealthy {
				healthy++
			}
		}
		return healthy == count && len(status.EtcdMembers) == count && len(status.EtcdLearners) == 0
	})
}

// restart makes a call, and waits for the boot that follows.
func (o operator) restart(i int, call func(*client.Client) error) {
	o.t.Helper()

	boots := o.At(i).Status().Boots
	require.NoError(o.t, call(o.cluster.Connect(o.At(i))))
	o.WaitFor("the next boot", func() bool { return o.At(i).Status().Boots > boots })
}

func (o operator) reboot(i int) {
	o.restart(i, func(talos *client.Client) error { return talos.Reboot(o.Context()) })
}

func (o operator) reset(i int, graceful bool) {
	o.restart(i, func(talos *client.Client) error {
		return talos.ResetGeneric(o.Context(), &machine.ResetRequest{
			Graceful: graceful, Reboot: true,
			SystemPartitionsToWipe: []*machine.ResetPartitionSpec{{Label: "STATE", Wipe: true}, {Label: "EPHEMERAL", Wipe: true}},
		})
	})
}

// requireViolations wants one for each text, in order.
func (o operator) requireViolations(texts ...string) {
	o.t.Helper()

	violations := o.Violations()
	require.Len(o.t, violations, len(texts), "%q", violations)
	for i, text := range texts {
		require.Regexp(o.t, text, violations[i])
	}
}

func TestASecondBootstrapIsAViolationUnlessTheFirstClusterIsGone(t *testing.T) {
	o := operate(t, etcdOnly(1), 1)

	o.reset(0, false)
	o.cluster.Configure(o.At(0), o.cluster.ControlPlane("cp-1"))
	o.cluster.Bootstrap(o.At(0))
	o.awaitVoters(1)
	o.RequireNoViolations()

	o.At(0).PowerOff() // its data may come back
	newcomer, err := o.AddMachine(sim.MachineOptions{})
	require.NoError(t, err)
	o.cluster.Configure(newcomer, o.cluster.ControlPlane("cp-2"))
	o.cluster.Bootstrap(newcomer)
	o.requireViolations(`^cp-2 .* second etcd cluster: the first is on cp-1`)
}

func TestARebootOrADefragmentationThatCostsAQuorumIsAViolation(t *testing.T) {
	o := operate(t, etcdOnly(3), 3)

	o.reboot(2)
	o.awaitVoters(3)
	o.At(2).PowerOff()
	o.RequireNoViolations()

	_, err := o.cluster.Connect(o.At(0)).EtcdDefragment(o.Context())
	require.NoError(t, err)
	o.reboot(1)
	o.requireViolations(`^cp-1 .* was defragmented, which cost etcd its quorum`, `^cp-2 .* was rebooted, which cost etcd its quorum: 1 of 3 members stayed up`)
}

func TestAResetThatCostsAQuorumIsExcusedOnceTheClusterIsBlank(t *testing.T) {
	o := operate(t, etcdOnly(2), 2)

	o.reboot(1) // two members cannot keep a quorum through this
	o.awaitVoters(2)
	o.RequireNoViolations()

	o.reset(1, false)
	o.requireViolations(`^cp-2 .* was reset, which cost etcd its quorum: 1 of 2`)

	o.reset(0, false)
	o.RequireNoViolations()
}

func TestTakingAWorkerDownUndrainedIsAViolation(t *testing.T) {
	o := operate(t, sim.Options{Machines: simtest.Machines(2)}, 1, `{cluster: {coreDNS: {disabled: true}}}`)
	kube := o.Kubernetes()
	cordon := func(value string) {
		_, err := kube.CoreV1().Nodes().Patch(o.Context(), "w-1", types.MergePatchType,
			[]byte(`{"spec": {"unschedulable": `+value+`}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	o.WaitForReady()

	cordon("true")
	o.reboot(1)
	o.WaitForReady()
	o.RequireNoViolations()

	cp, err := kube.CoreV1().Nodes().Get(o.Context(), "cp-1", metav1.GetOptions{})
	require.NoError(t, err)
	_, err = kube.CoreV1().Pods("default").Create(o.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Node", Name: cp.Name, UID: cp.UID, Controller: new(true)},
		}},
		Spec: corev1.PodSpec{NodeName: "w-1", Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	o.reboot(1)
	o.WaitForReady()
	rebooted := `^worker w-1 .* was rebooted undrained: it still ran default/web`
	o.requireViolations(rebooted)

	cordon("false")
	o.reset(1, false)
	o.requireViolations(rebooted, `^worker w-1 .* was reset undrained: it was not cordoned`)

	o.reset(0, false) // a destroy excuses the reset, and not the reboot
	o.requireViolations(rebooted)
}
