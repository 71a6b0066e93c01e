//go:build real

package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
)

// `make test-real` sets these.
var (
	providedAddresses  = flag.String("addresses", "", "the blank machines to wipe, separated by commas")
	providedTalos      = flag.String("talos-version", "", "the Talos version to install")
	providedKubernetes = flag.String("kubernetes-version", "", "the Kubernetes version to run")
	providedDisk       = flag.String("install-disk", "", "the disk to install on, if a machine has several")
)

// TestOnProvidedMachines knows nothing of the machines but their addresses. It
// judges by what they and Kubernetes answer, not by what the provider reports.
func TestOnProvidedMachines(t *testing.T) {
	r := newRig(t)
	for _, address := range r.addresses {
		require.NoError(t, r.blank(address), "Nothing was changed. Boot %s from a Talos image, or leave it out.", address)
	}
	s := r.lastingStack()
	all := len(r.addresses)
	last := r.name(all - 1)

	t.Log("Create: one control plane.")
	s.declare(r.program(1))
	s.preview().succeeds("bootstrap")
	s.up().succeeds()
	r.readyNodes(s, 1)

	t.Log("Scale out: the other machines join.")
	s.declare(r.program(all))
	s.up().succeeds()
	before := r.readyNodes(s, all)
	s.refresh().succeeds()
	s.preview("--expect-no-changes").succeeds()

	t.Log("Change: a label on every node, and a file that the workers need a reboot for.")
	changes := []string{
		`patches: [{machine: {nodeLabels: {tested: "yes"}}}]`,
		`workerPatches: [{machine: {files: [{path: /var/tested, op: create, permissions: 420, content: "yes"}]}}]`,
	}
	s.declare(r.program(all, changes...))
	s.up().succeeds()
	for name, node := range r.readyNodes(s, all) {
		require.Equal(t, "yes", node.Labels["tested"], name)
		rebooted := node.Status.NodeInfo.BootID != before[name].Status.NodeInfo.BootID
		require.Equal(t, strings.HasPrefix(name, "w-"), rebooted, "whether %s rebooted", name)
	}

	t.Logf("Scale in: %s leaves, and is blank again.", last)
	s.declare(r.program(all-1, changes...))
	s.up().succeeds()
	r.readyNodes(s, all-1)
	r.waitUntilBlank(r.addresses[all-1:])

	t.Log("Destroy: every machine is blank again.")
	s.destroy().succeeds()
	r.waitUntilBlank(r.addresses)
}

// rig is the provided machines.
type rig struct {
	t         *testing.T
	addresses []string
	dial      dial.Func
}

func newRig(t *testing.T) rig {
	addresses := strings.Fields(strings.ReplaceAll(*providedAddresses, ",", " "))
	require.GreaterOrEqual(t, len(addresses), 2, "give at least two addresses, so that a node can join and leave")
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(addresses))), len(addresses), "give each address once")
	dialer, err := dial.New(os.Getenv("TALOS_NATIVE_PROXY"))
	require.NoError(t, err)
	return rig{t: t, addresses: addresses, dial: dialer}
}

// lastingStack outlives a test that fails or is interrupted, since its state
// holds the only keys to the machines.
func (r rig) lastingStack() *stack {
	dir := filepath.Join(root, ".test-real", time.Now().Format("20060102-150405.000000"))
	require.NoError(r.t, os.MkdirAll(dir, 0o700))
	s := newStackIn(r.t, nil, dir)
	s.patience = 2 * time.Hour
	r.t.Setenv("E2E_TRACE", "1")
	for _, name := range []string{"TALOS_NATIVE_PROXY", "TALOS_IMAGE_FACTORY_URL", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"} {
		if value, ok := os.LookupEnv(name); ok {
			s.env = append(s.env, name+"="+value)
		}
	}

	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	script := "#!/bin/sh\nset -e\ncd " + quote(dir) + "\n"
	for _, variable := range s.env {
		script += "export " + quote(variable) + "\n"
	}
	script += fmt.Sprintf("%[1]s cancel --yes\n%[1]s destroy --yes\n", quote(program("pulumi")))
	r.t.Logf("If the test stops early, the cluster stays for you to look at. To wipe it, run %s", s.write("destroy.sh", script))
	r.t.Cleanup(func() {
		if !r.t.Failed() {
			require.NoError(r.t, os.RemoveAll(dir))
		}
	})
	return s
}

// name makes three control planes of four or more machines, and else one.
func (r rig) name(i int) string {
	controlPlanes := 1
	if len(r.addresses) >= 4 {
		controlPlanes = 3
	}
	if i < controlPlanes {
		return fmt.Sprintf("cp-%d", i+1)
	}
	return fmt.Sprintf("w-%d", i-controlPlanes+1)
}

// program declares the first count machines.
func (r rig) program(count int, properties ...string) string {
	if *providedTalos != "" {
		properties = append(properties, "talosVersion: "+*providedTalos)
	}
	if *providedKubernetes != "" {
		properties = append(properties, "kubernetesVersion: "+*providedKubernetes)
	}
	properties = append(properties, "nodes:")
	for i, address := range r.addresses[:count] {
		fields := fmt.Sprintf("role: worker, address: %q", address)
		if strings.HasPrefix(r.name(i), "cp-") {
			fields = fmt.Sprintf("role: controlplane, address: %q", address)
		}
		if *providedDisk != "" {
			fields += ", installDisk: " + *providedDisk
		}
		properties[len(properties)-1] += fmt.Sprintf("\n  %s: {%s}", r.name(i), fields)
	}
	return clusterOf(properties...)
}

// readyNodes requires that Kubernetes has just the first count machines, Ready and schedulable.
func (r rig) readyNodes(s *stack, count int) map[string]corev1.Node {
	r.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.state().of("Cluster").text("kubeconfig")))
	require.NoError(r.t, err)
	config.Timeout = time.Minute
	// The dialer has chosen the proxy already.
	config.Dial, config.Proxy = r.dial, func(*http.Request) (*url.URL, error) { return nil, nil }
	list, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{})
	require.NoError(r.t, err)

	nodes := map[string]corev1.Node{}
	for _, node := range list.Items {
		nodes[node.Name] = node
		require.False(r.t, node.Spec.Unschedulable, "%s is cordoned", node.Name)
		require.True(r.t, slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}), "%s is not Ready", node.Name)
	}
	var names []string
	for i := range count {
		names = append(names, r.name(i))
	}
	require.ElementsMatch(r.t, names, slices.Collect(maps.Keys(nodes)))
	return nodes
}

// blank returns nil if the machine shows the certificate of Talos's maintenance mode.
func (r rig) blank(text string) error {
	address, err := cluster.ParseAddress(text)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), 15*time.Second)
	defer cancel()
	raw, err := r.dial(ctx, "tcp", address.HostPort())
	if err != nil {
		return err
	}
	defer raw.Close()
	// Nobody vouches for a blank machine's certificate, so it is only read.
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
	if err := conn.HandshakeContext(ctx); err != nil {
		return err
	}
	if name := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; name != constants.MaintenanceServiceCommonName {
		return fmt.Errorf("%s is not in maintenance mode: it answers as %s", text, cmp.Or(name, "a configured machine"))
	}
	return nil
}

func (r rig) waitUntilBlank(addresses []string) {
	r.t.Helper()
	for _, address := range addresses {
		require.EventuallyWithT(r.t, func(t *assert.CollectT) { assert.NoError(t, r.blank(address)) }, 15*time.Minute, time.Second)
	}
}
