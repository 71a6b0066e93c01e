//go:build slow

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestTheHetznerExampleComesUpRollsItsControlPlanesAndLeavesOnlyWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
	ctx := t.Context()
	text, err := os.ReadFile(filepath.Join(root, "examples/hetzner/Pulumi.yaml"))
	require.NoError(t, err)
	example := string(text)
	s.useProject(example)
	s.pulumi("config", "set-all", "--plaintext", unprotected).succeeds()
	s.up().succeeds().omits("warning")
	require.Regexp(t, `^7 nodes healthy at level ready; Talos v[\d.]+; Kubernetes v[\d.]+$`, s.state().outputs().text("summary"))
	for pool, size := range map[string]int{"cp": 3, "agent": 2, "storage": 1, "egress": 1, "burst": 0} {
		s.requireSize(pool, size)
	}
	egress := s.nodes("egress")[0]
	require.Equal(t, []corev1.Taint{{Key: "example.com/role", Value: "egress", Effect: corev1.TaintEffectNoSchedule}}, simtest.Taints(&egress))
	require.True(t, strings.HasPrefix(egress.Spec.ProviderID, "hcloud://"))
	require.Len(t, s.cloud.Server(egress.Name).PublicNet.FloatingIPs, 1)
	require.Equal(t, "storage", s.nodes("storage")[0].Labels["example.com/role"])
	s.previewOffline("--expect-no-changes")

	t.Log("All control planes change type, and the pool in the middle goes.")
	requireKept := s.machines.Sentinel()
	old, agents := s.servers("cp"), s.servers("agent")
	stop := s.cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		if request.Route == "DELETE /servers/{id}" {
			members := s.machines.Status().EtcdMembers
			assert.Len(t, members, 3)
			assert.NotContains(t, members, old[0], "a server was deleted before the roll had finished")
		}
		return hetzner.Verdict{}
	})
	storage := example[strings.Index(example, "        storage:\n"):strings.Index(example, "        egress:\n")]
	s.useProject(strings.NewReplacer("serverType: cx23", "serverType: cpx22", storage, "").Replace(example))
	s.previewOffline().says("Their local data goes with them", old[0])
	s.up().succeeds()
	s.requireSize("cp", 3)
	s.requireSize("storage", 0)
	require.NotContains(t, s.servers("cp"), old[0])
	require.Equal(t, s.servers("cp"), s.machines.Status().EtcdMembers)
	require.Equal(t, agents, s.servers("agent"))
	require.Equal(t, egress.UID, s.nodes("egress")[0].UID)
	requireKept()
	s.machines.RequireNoViolations()

	t.Log("A server that was deleted by hand is made again.")
	lost, _, err := s.cloud.Owner.Server.DeleteWithResult(ctx, s.cloud.Server(agents[1]))
	require.NoError(t, err)
	s.cloud.Await(lost.Action)
	s.up("--refresh").succeeds("The server " + agents[1] + " no longer exists")
	s.requireSize("agent", 2)

	t.Log("A pod that fits only the empty pool gets a server.")
	s.runPod("batch", "")
	s.machines.WaitFor("an autoscaled Node", func() bool { return len(s.nodes("burst")) == 1 })

	t.Log("The network holds a Service's load balancer, and one that was made by hand.")
	_, err = s.machines.Kubernetes().CoreV1().Services("default").Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 8080}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.machines.WaitFor("the Service's load balancer", func() bool {
		service, err := s.machines.Kubernetes().CoreV1().Services("default").Get(ctx, "web", metav1.GetOptions{})
		return err == nil && len(service.Status.LoadBalancer.Ingress) > 0
	})
	byHand, _, err := s.cloud.Owner.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
		Name: "by-hand", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"}, Network: s.cloud.Server(agents[0]).PrivateNet[0].Network,
	})
	require.NoError(t, err)
	volume, _, err := s.cloud.Owner.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: "pvc-data", Size: 10, Server: s.cloud.Server(agents[0])})
	require.NoError(t, err)
	s.cloud.Await(append(volume.NextActions, volume.Action, byHand.Action)...)

	stop()
	s.destroy().fails("load balancer by-hand", "Volumes are kept", "pvc-data (10 GB)")
	require.Equal(t, []string{"by-hand"}, s.cloud.Held()["loadBalancers"])
	deleted, _, err := s.cloud.Owner.LoadBalancer.DeleteWithResult(ctx, byHand.LoadBalancer)
	require.NoError(t, err)
	s.cloud.Await(deleted.Action)
	s.destroy().succeeds()
	require.Equal(t, map[string][]string{"volumes": {"pvc-data"}}, s.cloud.Held())
}

func TestAutoscaledPoolsShrinkRenewAndGo(t *testing.T) {
	t.Parallel()
	// After each removal the autoscaler takes up to a minute of its own to notice.
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{Speed: 6}))
	ctx := t.Context()
	manifest := `patches: [{cluster: {inlineManifests: [{name: large, contents: '{apiVersion: v1, kind: ConfigMap, metadata: {name: large, namespace: default}, data: {text: ` +
		strings.Repeat("a", 40<<10) + `}}'}]}}]`
	const private = "firewall: {}\naccess: private"
	declare := func(bounds, more string, others ...string) {
		s.declareCluster(append(others, manifest, private, `workerPools: {burst: {autoscale: {`+bounds+`}, serverType: cx33, `+burstTaint+`, `+more+`}}`)...)
	}
	declare(`min: 4, max: 10`, ``)
	s.up().succeeds()
	s.requireSize("burst", 4)
	large, err := s.machines.Kubernetes().CoreV1().ConfigMaps("default").Get(ctx, "large", metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, large.Data["text"], 40<<10)

	t.Log("A lowered max is enforced at once, and a new label outdates the rest.")
	declare(`min: 2, max: 2`, `labels: {tier: new}`)
	s.up().succeeds("is above its max of 2", "Pool burst has outdated servers", "it has an earlier machine config")
	s.requireSize("burst", 2)
	declare(`min: 2, max: 2`, `labels: {tier: new}`, `autoscaler: {scaleDownTrigger: renew}`)
	s.up().succeeds().omits("has outdated servers")
	s.requireSize("burst", 2)
	for _, node := range s.nodes("burst") {
		require.Equal(t, "new", node.Labels["tier"])
	}

	t.Log("With min at 0, a refresh finds the autoscaler stopped, and the next update starts it.")
	declare(`min: 0, max: 2`, `labels: {tier: new}`, `autoscaler: {scaleDownUnneededTime: 10h}`)
	s.up().succeeds("Pool burst has 2 above its min of 0")
	_, err = s.machines.Kubernetes().AppsV1().Deployments("kube-system").UpdateScale(ctx, "cluster-autoscaler",
		&autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Name: "cluster-autoscaler", Namespace: "kube-system"}}, metav1.UpdateOptions{})
	require.NoError(t, err)
	s.refresh().succeeds("the autoscaler is not running: the Deployment kube-system/cluster-autoscaler is scaled to 0")
	require.Equal(t, map[string]int{"AutoscalerNotRunning": 2}, s.state().reasons("burst"))
	busy := s.servers("burst")[0]
	s.runPod("job", busy)
	declare(`min: 0, max: 2`, `labels: {tier: new}`, `autoscaler: {scaleDownUnneededTime: 1s, extraArgs: [--scan-interval=1s, --scale-down-delay-after-add=1s]}`)
	s.up().succeeds()
	s.machines.WaitFor("the autoscaler to remove the idle server", func() bool { return len(s.servers("burst")) == 1 && len(s.nodes("burst")) == 1 })

	t.Log("A removed pool is drained, as far as a disruption budget allows.")
	budgets := s.machines.Kubernetes().PolicyV1().PodDisruptionBudgets("default")
	_, err = budgets.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "job"}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.declareCluster(manifest, private, `timeouts: {drain: 2s}`)
	s.previewOffline().says("drain and delete every autoscaled server of pool burst")
	s.up().fails("cannot remove "+busy, "pod default/job is held by the disruption budget default/job")
	require.False(t, s.nodes("burst")[0].Spec.Unschedulable)
	require.NoError(t, budgets.Delete(ctx, "job", metav1.DeleteOptions{}))
	s.declareCluster(manifest, private)
	s.up().succeeds("Removed " + busy)
	s.requireSize("burst", 0)
	_, err = s.machines.Kubernetes().CoreV1().Secrets("kube-system").Get(ctx, "cluster-autoscaler", metav1.GetOptions{})
	require.ErrorContains(t, err, "not found")
	s.machines.RequireNoViolations()
	s.destroy().succeeds()
	s.cloud.RequireEmpty()
}

func TestAFailedRollLosesNoServerAndTwoStacksShareAProject(t *testing.T) {
	t.Parallel()
	cloud := hetznertest.StartOn(t, withoutKubernetes(t, nil), hetzner.Options{})
	s := onHetzner(t, cloud)
	declare := func(controlPlane, worker string, others ...string) {
		s.declareCluster(append(others, untilEtcd, `cloudControllerManager: {enabled: false}`,
			`controlPlane: {count: 1, serverType: `+controlPlane+`}`, `workerPools: {agent: {count: 1, serverType: `+worker+`}}`)...)
	}
	declare("cx23", "cx23")

	t.Log("Ctrl-C while the image is written leaves no server.")
	var once sync.Once
	stop := cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		if request.Route == "POST /servers/{id}/actions/enable_rescue" {
			once.Do(func() { s.signalCLI(os.Interrupt); time.Sleep(time.Second) })
		}
		return hetzner.Verdict{}
	})
	s.up().fails()
	stop()
	require.Empty(t, cloud.Held()["servers"])
	s.up().succeeds()
	held := cloud.Held()

	t.Log("One roll fails for want of capacity, and one because the new control plane never answers.")
	cloud.SetCapacity("cx43", "fsn1", hetzner.SoldOutUnannounced)
	declare("cx33", "cx43", impatience)
	// Pulumi begins no step after a failure, so the worker is refused only once the control plane is ordered.
	stop = cloud.Intercept(func(ctx context.Context, request hetzner.Request) hetzner.Verdict {
		if request.Route == "POST /servers" && strings.Contains(string(request.Body), "-agent-") {
			_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return len(s.servers("cp")) == 2, nil })
		}
		return hetzner.Verdict{}
	})
	s.up().fails("Hetzner has no capacity for it now")
	stop()
	for _, name := range s.servers("cp") {
		if name != held["servers"][1] {
			cloud.Machine(name).PowerOff()
		}
	}
	declare("cx33", "cx23", impatience)
	s.up("--continue-on-error").fails("Talos does not answer").omits("it is required")
	require.Subset(t, cloud.Held()["servers"], held["servers"])
	declare("cx23", "cx23", impatience)
	s.up().succeeds()
	require.Equal(t, held, cloud.Held())
	require.Equal(t, s.servers("cp"), s.machines.Status().EtcdMembers)

	t.Log("A second stack of the same program comes and goes.")
	declare("cx23", "cx23")
	s.pulumi("stack", "init", "second").succeeds()
	s.up().succeeds()
	require.Len(t, cloud.Held()["servers"], 4)
	s.destroy().succeeds()
	require.Equal(t, held, cloud.Held())

	t.Log("A renamed stack keeps its servers, and a protected one refuses a destroy.")
	s.pulumi("stack", "select", "test").succeeds()
	s.pulumi("stack", "rename", "renamed").succeeds()
	declare("cx23", "cx23", `deletionProtection: true`)
	s.up().succeeds()
	s.destroy().fails("protected")
	require.Equal(t, held, cloud.Held())
	declare("cx23", "cx23")
	s.up().succeeds()
	s.destroy().succeeds()
	cloud.RequireEmpty()
}
