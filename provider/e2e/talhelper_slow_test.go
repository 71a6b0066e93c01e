//go:build slow

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// fileInDoc is a block of YAML after a line that ends in the file's name.
var fileInDoc = regexp.MustCompile("(?s)`([\\w./-]+)`:\n\n```yaml\n(.*?)```")

func TestTheTalhelperExampleComesUpAsWritten(t *testing.T) {
	t.Parallel()
	s := newStack(t, simtest.Start(t, sim.Options{Machines: simtest.Machines(2)}))
	s.env = append(s.env, "TALOS_IMAGE_FACTORY_URL="+s.machines.ImageFactoryURL())
	vip := s.machines.SpareAddress()
	addresses := strings.NewReplacer("192.0.2.10", vip, "192.0.2.11", s.machines.Address(0), "192.0.2.21", s.machines.Address(1))
	for _, file := range fileInDoc.FindAllStringSubmatch(readFile(t, filepath.Join(root, "docs", "from-talhelper.md")), -1) {
		text := addresses.Replace(file[2])
		require.NotContains(t, text, "192.0.2.", "an address would be dialled outside the simulator")
		if file[1] == "Pulumi.yaml" {
			s.useProject(text)
		} else {
			s.write(file[1], text)
		}
	}
	secrets, err := pki.Generate(cluster.NewestContract, time.Now())
	require.NoError(t, err)
	s.pulumi("config", "set", "--secret", "talosSecrets", "--", secrets.YAML()).succeeds()

	s.up().succeeds().omits("warning")
	offline(t, s.machines, func() { s.preview("--expect-no-changes").succeeds() })

	controlPlane, worker := s.machines.Machines()[0].Status(), s.machines.Machines()[1].Status()
	require.Equal(t, vip, controlPlane.VIP)
	require.Equal(t, "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245", worker.Schematic)
	node := func(name string) *corev1.Node {
		found, err := s.machines.Kubernetes().CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		return found
	}
	require.NotContains(t, node("cp-1").Labels, corev1.LabelNodeExcludeBalancers)
	require.Equal(t, "storage", node("w-1").Labels["tier"])
	require.Contains(t, node("w-1").Spec.Taints, corev1.Taint{Key: "storage", Value: "only", Effect: corev1.TaintEffectNoSchedule})

	talosconfig := s.write("talosconfig", s.state().outputs().text("talosconfig"))
	config := s.talosctl(t, "--talosconfig", talosconfig, "--nodes", s.machines.Address(0), "get", "machineconfig", "v1alpha1", "-o", "yaml").
		succeeds("maxPods: 200", "k8s.example.com", "10.42.0.0/16").omits("$patch").output
	require.Regexp(t, `namespaces:\s+- kube-system\s+- longhorn-system\s`, config)
	s.machines.RequireNoViolations()
}
