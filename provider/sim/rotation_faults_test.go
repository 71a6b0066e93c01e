//go:build faults

package sim_test

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// aWhile is enough for what would happen at all to happen.
const aWhile = 1500 * time.Millisecond

// edit changes a machine's active config.
func (o operator) edit(i int, mode machine.ApplyConfigurationRequest_Mode, change func(*v1alpha1.Config)) error {
	o.t.Helper()
	config, err := configloader.NewFromBytes(o.At(i).ActiveConfig())
	require.NoError(o.t, err)
	config, err = config.PatchV1Alpha1(func(c *v1alpha1.Config) error { change(c); return nil })
	require.NoError(o.t, err)
	text, err := config.Bytes()
	require.NoError(o.t, err)

	_, err = o.cluster.Connect(o.At(i)).ApplyConfiguration(o.Context(), &machine.ApplyConfigurationRequest{Data: text, Mode: mode})
	return err
}

func (o operator) editLive(i int, change func(*v1alpha1.Config)) {
	o.t.Helper()
	require.NoError(o.t, o.edit(i, machine.ApplyConfigurationRequest_NO_REBOOT, change))
}

// ask calls a machine through an endpoint, over a new connection.
func (o operator) ask(talosconfig *clientconfig.Config, endpoint, node int) error {
	ctx, cancel := context.WithTimeout(o.Context(), 10*time.Second)
	defer cancel()
	talos, err := client.New(ctx, client.WithConfig(talosconfig), client.WithEndpoints(o.Address(endpoint)))
	require.NoError(o.t, err)
	defer talos.Close()

	_, err = talos.Version(client.WithNode(ctx, o.Address(node)))
	return err
}

// trusting has the certificate of one talosconfig, and the CA of another.
func trusting(holder, server *clientconfig.Config) *clientconfig.Config {
	mixed := *holder.Contexts[holder.Context]
	mixed.CA = server.Contexts[server.Context].CA
	return &clientconfig.Config{Context: "mixed", Contexts: map[string]*clientconfig.Context{"mixed": &mixed}}
}

func (o operator) kubeconfig() *rest.Config {
	text, err := o.cluster.Connect(o.At(0)).Kubeconfig(o.Context())
	require.NoError(o.t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	require.NoError(o.t, err)
	return config
}

func (o operator) listNodes(config *rest.Config) error {
	_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(o.Context(), metav1.ListOptions{})
	return err
}

// heartbeats returns a test of whether that node's kubelet has been heard since this call.
func (o operator) heartbeats(name string) func() bool {
	since, leases := time.Now(), o.Kubernetes().CoordinationV1().Leases("kube-node-lease")
	return func() bool {
		lease, err := leases.Get(o.Context(), name, metav1.GetOptions{})
		return err == nil && lease.Spec.RenewTime.After(since)
	}
}

func (o operator) awaitRefusedToken(i int) {
	o.t.Helper()
	talos := o.cluster.Connect(o.At(i))
	o.WaitFor("the kubelet's token to be refused", func() bool {
		stream, err := talos.Logs(o.Context(), "system", common.ContainerDriver_CONTAINERD, "kubelet", false, 1)
		require.NoError(o.t, err)
		reader, err := client.ReadStream(stream)
		require.NoError(o.t, err)
		defer reader.Close()
		line, _ := io.ReadAll(reader) // there is no log until the kubelet has started
		return strings.Contains(string(line), "cannot create certificate signing request: Unauthorized")
	})
}

func TestTalosctlRotatesBothCAsAndCutsOffAWorkerThatWasOff(t *testing.T) {
	program, dir := simtest.Talosctl(t), t.TempDir()
	delays := sim.Fast()
	delays.LeaseRenew = aWhile / 3
	o := operate(t, sim.Options{Machines: simtest.Machines(4), Delays: delays}, 2, `{cluster: {coreDNS: {disabled: true}}}`)
	o.WaitForReady()
	const worker, forgotten = 2, 3
	oldTalosconfig, oldKubeconfig, boots := o.cluster.Talosconfig, o.kubeconfig(), o.At(0).Status().Boots
	require.NoError(t, o.listNodes(oldKubeconfig))

	// talosctl waits for every Node to be Ready, so the forgotten one is dropped as if it were dead.
	o.At(forgotten).PowerOff()
	require.NoError(t, o.Kubernetes().CoreV1().Nodes().Delete(o.Context(), "w-2", metav1.DeleteOptions{}))

	require.NoError(t, oldTalosconfig.Save(filepath.Join(dir, "old")))
	cmd := exec.CommandContext(o.Context(), program, "rotate-ca", "--dry-run=false", "--talosconfig=old", "--output=new",
		"-e", o.Address(0), "-n", o.Address(0), "--control-plane-nodes", o.Address(0)+","+o.Address(1), "--worker-nodes", o.Address(worker))
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	o.cluster.Talosconfig, err = clientconfig.Open(filepath.Join(dir, "new"))
	require.NoError(t, err)

	for i := range forgotten {
		require.NoError(t, o.ask(o.cluster.Talosconfig, 1, i))
		require.Error(t, o.ask(trusting(oldTalosconfig, o.cluster.Talosconfig), i, i))
		require.Equal(t, boots, o.At(i).Status().Boots)
		o.WaitFor("a heartbeat", o.heartbeats(o.At(i).Status().Hostname))
	}
	newKubeconfig := o.kubeconfig()
	require.NoError(t, o.listNodes(newKubeconfig))
	require.ErrorContains(t, o.listNodes(oldKubeconfig), "unknown authority")
	oldKubeconfig.CAData = newKubeconfig.CAData
	require.True(t, apierrors.IsUnauthorized(o.listNodes(oldKubeconfig)))

	o.At(forgotten).PowerOn()
	time.Sleep(aWhile)
	require.ErrorContains(t, o.ask(oldTalosconfig, forgotten, forgotten), "refused")
	require.NotContains(t, o.Status().KubernetesNodes, "w-2")
	o.RequireNoViolations()
}

func TestAWorkerTrustsWhatTrustdLastToldIt(t *testing.T) {
	o := operate(t, etcdOnly(2), 1)
	const cp, worker = 0, 1
	other := o.NewCluster(o.Address(cp))
	oldCA, newCA, old, next := o.cluster.Secrets.Certs.OS, other.Secrets.Certs.OS, o.cluster.Talosconfig, other.Talosconfig
	trust := func(i int, issuing *x509.PEMEncodedCertificateAndKey, accepted ...*x509.PEMEncodedCertificate) {
		if i == worker {
			issuing = &x509.PEMEncodedCertificateAndKey{Crt: issuing.Crt}
		}
		o.editLive(i, func(c *v1alpha1.Config) {
			c.MachineConfig.MachineCA, c.MachineConfig.MachineAcceptedCAs = issuing, accepted
		})
	}
	answers := func(talosconfig *clientconfig.Config, endpoint, node int) func() bool {
		return func() bool { return o.ask(talosconfig, endpoint, node) == nil }
	}

	t.Log("A worker that is told of a CA before the control plane does not accept its clients.")
	trust(worker, oldCA, &x509.PEMEncodedCertificate{Crt: newCA.Crt})
	require.Never(t, answers(trusting(next, old), worker, worker), aWhile, aWhile/5)
	require.NoError(t, o.ask(old, cp, worker))

	t.Log("So it refuses a control plane that has moved to that CA.")
	trust(cp, newCA, &x509.PEMEncodedCertificate{Crt: oldCA.Crt})
	o.WaitFor("the new certificate", answers(next, cp, cp))
	o.WaitFor("forwarding to fail", func() bool { return !answers(next, cp, worker)() })

	t.Log("Its next request to trustd mends that.")
	trust(worker, newCA, &x509.PEMEncodedCertificate{Crt: oldCA.Crt})
	o.WaitFor("forwarding", answers(next, cp, worker))
	o.cluster.Talosconfig = next
	held, err := safe.StateGetByID[*secrets.API](o.Context(), o.cluster.Connect(o.At(worker)).COSI, secrets.APIID)
	require.NoError(t, err)
	require.Equal(t, string(slices.Concat(oldCA.Crt, newCA.Crt)), string(held.TypedSpec().AcceptedCAs[0].Crt))

	t.Log("A new token takes a reboot, and a worker with the old one has an API only until its own next boot.")
	newToken := func(c *v1alpha1.Config) { c.MachineConfig.MachineToken = other.Secrets.TrustdInfo.Token }
	require.ErrorContains(t, o.edit(cp, machine.ApplyConfigurationRequest_NO_REBOOT, newToken), "immediate mode")
	require.NoError(t, o.edit(cp, machine.ApplyConfigurationRequest_STAGED, newToken))
	o.reboot(cp)
	o.WaitForStage(sim.StageRunning)
	require.NoError(t, o.ask(next, worker, worker))
	o.reboot(worker)
	require.Never(t, answers(next, worker, worker), aWhile, aWhile/5)

	o.RequireNoViolations()
	o.editLive(cp, func(c *v1alpha1.Config) { c.ClusterConfig.EtcdConfig.RootCA = other.Secrets.Certs.Etcd })
	o.requireViolations(`^cp-1 .* another etcd CA`)
}

func TestAKubeletNeedsAValidTokenOnlyWhileItHasNoCertificate(t *testing.T) {
	delays := sim.Fast()
	delays.LeaseRenew = aWhile / 3
	o := operate(t, sim.Options{Machines: simtest.Machines(2), Delays: delays}, 1, `{cluster: {coreDNS: {disabled: true}}}`)
	o.WaitForReady()
	const cp, worker = 0, 1
	old, next := o.cluster.Secrets, o.NewCluster(o.Address(cp)).Secrets
	stored := o.Kubernetes().CoreV1().Secrets("kube-system")
	oldID, _, _ := strings.Cut(old.Secrets.BootstrapToken, ".")
	newID, newSecret, _ := strings.Cut(next.Secrets.BootstrapToken, ".")
	setToken := func(i int, token string) {
		o.editLive(i, func(c *v1alpha1.Config) { c.ClusterConfig.BootstrapToken = token })
	}
	trust := func(i int, issuing *x509.PEMEncodedCertificateAndKey, accepted ...*x509.PEMEncodedCertificate) {
		if i == worker {
			issuing = &x509.PEMEncodedCertificateAndKey{Crt: issuing.Crt}
		}
		o.editLive(i, func(c *v1alpha1.Config) {
			c.ClusterConfig.ClusterCA, c.ClusterConfig.ClusterAcceptedCAs = issuing, accepted
		})
	}

	t.Log("A new token gets a Secret beside the old one.")
	setToken(cp, next.Secrets.BootstrapToken)
	o.WaitFor("the new Secret", func() bool {
		_, err := stored.Get(o.Context(), "bootstrap-token-"+newID, metav1.GetOptions{})
		return err == nil
	})
	require.NoError(t, stored.Delete(o.Context(), "bootstrap-token-"+oldID, metav1.DeleteOptions{}))

	t.Log("Without that one a blank machine with an old config cannot join, but a kubelet with a certificate comes back.")
	newcomer, err := o.AddMachine(sim.MachineOptions{})
	require.NoError(t, err)
	o.cluster.Configure(newcomer, o.cluster.Worker("w-2"))
	o.WaitForStage(sim.StageRunning, newcomer)
	o.awaitRefusedToken(2)
	o.At(worker).PowerOff()
	require.NoError(t, o.Kubernetes().CoreV1().Nodes().Delete(o.Context(), "w-1", metav1.DeleteOptions{}))
	o.At(worker).PowerOn()
	o.WaitFor("w-1 alone to register", func() bool { return slices.Equal(o.Status().KubernetesNodes, []string{"cp-1", "w-1"}) })

	t.Log("A kubelet that misses the last pass keeps a certificate that is no longer accepted.")
	trust(worker, next.Certs.K8s, &x509.PEMEncodedCertificate{Crt: old.Certs.K8s.Crt})
	trust(cp, next.Certs.K8s)
	o.WaitFor("the new CA", func() bool { return o.listNodes(o.kubeconfig()) == nil })
	o.WaitFor("the control plane's kubelet", o.heartbeats("cp-1"))
	require.Never(t, o.heartbeats("w-1"), aWhile, aWhile/5)
	o.WaitFor("the CA that pods trust", func() bool {
		published, err := o.Kubernetes().CoreV1().ConfigMaps("kube-system").Get(o.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		return err == nil && published.Data["ca.crt"] == string(next.Certs.K8s.Crt)
	})

	t.Log("In that pass it discards the certificate, and its old token gets it no other.")
	trust(worker, next.Certs.K8s)
	o.awaitRefusedToken(worker)
	setToken(worker, next.Secrets.BootstrapToken)
	o.WaitFor("a heartbeat", o.heartbeats("w-1"))

	t.Log("A new secret under a known ID never reaches the Secret.")
	for _, i := range []int{cp, 2} {
		setToken(i, newID+".0123456789abcdef")
	}
	o.editLive(2, func(c *v1alpha1.Config) {
		c.ClusterConfig.ClusterCA = &x509.PEMEncodedCertificateAndKey{Crt: next.Certs.K8s.Crt}
	})
	require.Never(t, o.heartbeats("w-2"), aWhile, aWhile/5)
	setToken(2, newID+"."+newSecret)
	o.WaitFor("a heartbeat", o.heartbeats("w-2"))

	o.RequireNoViolations()
	require.NoError(t, o.edit(cp, machine.ApplyConfigurationRequest_STAGED, func(c *v1alpha1.Config) {
		c.ClusterConfig.ClusterSecretboxEncryptionSecret = next.Secrets.SecretboxEncryptionSecret
	}))
	o.requireViolations(`^cp-1 .* another secretbox key`)
}
