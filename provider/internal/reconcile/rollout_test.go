package reconcile_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const needsReboot = "machine: {env: {GRPC_GO_LOG_SEVERITY_LEVEL: info}}"

func TestAChangeThatNeedsARebootIsStagedOrDrainedAndRolled(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 2, 0)
	w.deploy(2, 1, "")
	w.spec.Patches = patches(needsReboot)

	require.Contains(t, w.preview().Text, "drain w-2, then change the config of w-2, with a reboot for machine.env")

	w.spec.Rollout.AllowReboot = false
	w.mustUp()
	require.Contains(t, w.said.String(), "warning: The config of cp-1, cp-2, cp-3, w-1 and w-2 is staged and pending")
	require.Empty(t, w.Calls(sim.Method("Reboot")))
	require.NotContains(t, string(w.At(4).ActiveConfig()), "GRPC_GO")
	require.Contains(t, string(w.At(4).PersistedConfig()), "GRPC_GO")

	w.spec.Rollout.AllowReboot = true
	require.Contains(t, w.preview().Text, "drain w-2, then change the config of w-2, with a reboot for what is staged")
	w.mustUp()
	rebooted := w.callers(sim.Method("Reboot"))
	require.ElementsMatch(t, names("cp-1 cp-2 cp-3"), rebooted[:3])
	require.Equal(t, names("w-1 w-2"), rebooted[3:])
	for name := range w.spec.Nodes {
		require.Contains(t, string(w.machine(name).ActiveConfig()), "GRPC_GO")
		require.False(t, w.node(name).Spec.Unschedulable)
	}
}

func TestABudgetThatBlocksADrainStopsTheReboot(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 0)
	w.deploy(1, 1, "w-1")
	w.spec.WorkerPatches = patches(needsReboot)
	w.spec.Timeouts.Drain = 3 * time.Second
	w.upFails("cannot drain w-1: pod default/web-", "disruption budget default/web", "rollout.onDrainTimeout")
	require.Empty(t, w.Calls(sim.Method("Reboot")))
	require.Contains(t, w.said.String(), ": drain w-1: pod default/web-")
	w.requireInService("w-1")

	w.spec.Rollout.ProceedOnDrainTimeout = true
	require.NoError(t, w.up())
	require.Contains(t, w.said.String(), "warning: Going on with pods or volumes left on w-1")
	w.requireInService("w-1")
	require.Equal(t, names("w-1"), w.callers(sim.Method("Reboot")))
}

func TestANewHostnameWaitsForTheDrainAndAWrongEndpointIsTakenBack(t *testing.T) {
	t.Parallel()
	w := running(t, 1, 1, 0)
	w.deploy(1, 1, "w-1")
	w.edit("w-1", func(n *cluster.Node) { n.Patches = patches("machine: {network: {hostname: db}}") })
	require.Contains(t, w.preview().Text, "drain w-1, then change the config of w-1 without a reboot; its hostname changes, so its Node is deleted")
	w.spec.Timeouts.Drain = 2 * time.Second
	w.upFails("cannot drain w-1: pod default/web-", "disruption budget default/web")
	w.requireCluster(names("cp-1"), names("cp-1 w-1"))

	require.NoError(t, w.Kubernetes().PolicyV1().PodDisruptionBudgets("default").Delete(w.Context(), "web", metav1.DeleteOptions{}))
	w.spec.Timeouts.Drain = simtest.Patience
	w.mustUp()
	w.requireCluster(names("cp-1"), names("cp-1 db"))

	pins := w.record.Pins
	w.spec.KubernetesEndpoint = cluster.Endpoint(w.SpareAddress(), cluster.KubernetesPort)
	restore := impatient(&w.spec.Timeouts.Health, 2*time.Second)
	w.upFails("timeouts.health")
	restore()
	require.Contains(t, string(w.At(0).ActiveConfig()), "endpoint: "+w.spec.KubernetesEndpoint)
	w.spec.KubernetesEndpoint = ""
	w.mustUp()
	require.Equal(t, pins, w.record.Pins)
	require.Contains(t, string(w.At(0).ActiveConfig()), "endpoint: "+pins.Endpoint)
}

func TestANetworkChangeThatCutsANodeOffUndoesItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 2, sim.Options{NoKubernetes: true})
	w.mustUp()
	w.ForgetCalls()
	before := w.At(1).ActiveConfig()
	w.At(1).CutOffWhen(func(config []byte) bool { return bytes.Contains(config, []byte("mtu: 1300")) })
	w.spec.WorkerPatches = patches("machine: {network: {interfaces: [{interface: enp0s3, dhcp: true, mtu: 1300}]}}")
	w.upFails("cannot change the config of w-1", "so Talos undid the change, and it answers again")
	require.Equal(t, names("w-1"), w.callers(sim.Changing), "the rollout stops there")
	require.Equal(t, before, w.At(1).ActiveConfig())
	require.Equal(t, before, w.At(1).PersistedConfig())

	w.spec.WorkerPatches = nil
	w.mustUp()
}

func TestAPatchThatCrashesTheAPIServerStopsAtTheFirstNodeAndIsReverted(t *testing.T) {
	t.Parallel()
	w := running(t, 3, 0, 0)
	w.spec.ControlPlanePatches = patches("cluster: {apiServer: {extraArgs: {no-such-flag: x}}}")
	require.NotContains(t, w.upFails("its kube-apiserver has exited (Error: unknown flag: --no-such-flag)", "Not done:"), "Waited")
	hurt := w.callers(sim.Method("ApplyConfiguration"))
	require.Len(t, hurt, 1)

	// Someone takes the same patch to the others, so that no API server is left.
	for name := range w.spec.Nodes {
		if name != hurt[0] {
			w.editByHand(name, "    apiServer:\n", "    apiServer:\n        extraArgs: {no-such-flag: x}\n")
		}
	}
	w.WaitFor("the API to go", func() bool {
		return !slices.ContainsFunc(w.Machines(), w.servesAPI)
	})
	w.spec.ControlPlanePatches = nil
	w.mustUp()
	for name := range w.spec.Nodes {
		require.NotContains(t, string(w.machine(name).ActiveConfig()), "no-such-flag")
	}
}

// editByHand changes a node's config as `talosctl edit` would.
func (w *world) editByHand(name, from, to string) {
	w.t.Helper()
	text, err := w.secrets.Talosconfig(pki.TalosconfigOptions{Endpoints: []string{w.machine(name).Address()}}, time.Now())
	require.NoError(w.t, err)
	config, err := clientconfig.FromString(text)
	require.NoError(w.t, err)
	talos, err := client.New(w.Context(), client.WithConfig(config))
	require.NoError(w.t, err)
	defer talos.Close()
	active := string(w.machine(name).ActiveConfig())
	require.Contains(w.t, active, from)
	_, err = talos.ApplyConfiguration(w.Context(), &machine.ApplyConfigurationRequest{
		Data: []byte(strings.Replace(active, from, to, 1)), Mode: machine.ApplyConfigurationRequest_NO_REBOOT,
	})
	require.NoError(w.t, err)
}

func TestLabelsTaintsAndDriftAreRepairedWithoutDisruption(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 1, sim.Options{})
	w.spec.Patches = patches(`machine: {certSANs: [talos.example], network: {interfaces: [{interface: enp0s3, dhcp: true, routes: [{network: 198.51.100.0/24, gateway: 127.0.0.1}]}]}}`)
	w.mustUp()
	taint := corev1.Taint{Key: "dedicated", Value: "db", Effect: corev1.TaintEffectNoSchedule}
	boots := w.At(1).Status().Boots

	w.edit("w-1", func(n *cluster.Node) {
		n.Labels = map[string]string{"node-role.kubernetes.io/db": "", "disk": "ssd"}
		n.Taints = []cluster.Taint{{Key: "dedicated", Value: "db", Effect: "NoSchedule"}}
	})
	w.mustUp()
	w.WaitFor("the label", func() bool { return w.node("w-1").Labels["disk"] == "ssd" })
	require.Contains(t, w.node("w-1").Labels, "node-role.kubernetes.io/db")
	require.Contains(t, w.node("w-1").Spec.Taints, taint)

	w.editByHand("w-1", "disk: ssd", "disk: tape")
	require.False(t, w.preview().Pending)
	w.refresh()
	require.Contains(t, w.said.String(), "The machine config was changed outside this program on w-1")
	w.refresh()
	require.Contains(t, w.preview().Text, "restore the config of w-1 (changed outside this program) without a reboot")
	require.Contains(t, w.preview().Text, "~ machine.nodeLabels.disk")
	stored, err := w.record.Encode()
	require.NoError(t, err)
	require.NotRegexp(t, `\b(tape|ssd)\b`, stored, "state keeps paths, and no value")
	w.mustUp()
	require.Contains(t, string(w.At(1).ActiveConfig()), "disk: ssd")

	w.edit("w-1", func(n *cluster.Node) { n.Labels, n.Taints = nil, nil })
	w.mustUp()
	w.WaitFor("the label to go", func() bool { return w.node("w-1").Labels["disk"] == "" })
	require.NotContains(t, w.node("w-1").Labels, "node-role.kubernetes.io/db")
	require.NotContains(t, w.node("w-1").Spec.Taints, taint)

	require.Equal(t, boots, w.At(1).Status().Boots)
	for _, once := range names("talos.example 198.51.100.0/24") {
		require.Equal(t, 1, strings.Count(string(w.At(1).ActiveConfig()), once), "a list must not grow with each update")
	}
}

func TestANewEndpointKeepsOldTokensAndAnEditedManifestReachesTheCluster(t *testing.T) {
	t.Parallel()
	manifest := func(colour string) []cluster.Patch {
		return patches(fmt.Sprintf(`cluster: {inlineManifests: [{name: paint, contents: "{apiVersion: v1, kind: ConfigMap, metadata: {name: paint, namespace: default}, data: {colour: %s}}"}]}`, colour))
	}
	w := newWorld(t, 1, 1, sim.Options{})
	w.spec.ControlPlanePatches = manifest("red")
	w.mustUp()
	token, err := w.Kubernetes().CoreV1().ServiceAccounts("kube-system").CreateToken(w.Context(), "coredns", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)

	front := w.SpareAddress()
	balancer, err := w.AddLoadBalancer(front)
	require.NoError(t, err)
	require.NoError(t, balancer.SetTargets(w.Address(0)))
	w.spec.KubernetesEndpoint = cluster.Endpoint(front, cluster.KubernetesPort)
	w.spec.ControlPlanePatches = manifest("blue")
	w.mustUp()

	require.Contains(t, string(w.At(1).ActiveConfig()), "endpoint: "+w.spec.KubernetesEndpoint)
	review, err := w.client(front).AuthenticationV1().TokenReviews().Create(w.Context(),
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token.Status.Token}}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.True(t, review.Status.Authenticated, review.Status.Error)
	paint, err := w.Kubernetes().CoreV1().ConfigMaps("default").Get(w.Context(), "paint", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "blue", paint.Data["colour"])
	require.Equal(t, "talos-bootstrap-manifests-inventory", paint.Annotations["config.k8s.io/owning-inventory"], "talosctl still knows it as Talos's")
}
