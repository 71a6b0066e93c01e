//go:build slow

package e2e

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestAnUpgradeIsPreviewedAndKeepsAManifestSecret(t *testing.T) {
	t.Parallel()
	hardware := simtest.MachinesOn("v1.12.6", 2)
	machines := simtest.Start(t, sim.Options{Machines: hardware})
	s := newStack(t, machines)
	s.env = append(s.env, "TALOS_IMAGE_FACTORY_URL="+machines.ImageFactoryURL())
	declare := func(talos, kubernetes, password, more string) {
		s.write("manifest.yaml", `cluster: {inlineManifests: [{name: login, contents: "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default}, data: {password: `+
			base64.StdEncoding.EncodeToString([]byte(password))+`}}"}]}`)
		s.declare(clusterOf(twoNodes, "talosVersion: "+talos, "kubernetesVersion: "+kubernetes, `controlPlanePatches: [{"fn::secret": {"fn::readFile": ./manifest.yaml}}]`, more),
			resource("image", "Schematic", `extensions: [iscsi-tools]`))
	}
	var leaks []string
	for _, password := range []string{"first-hunter2", "second-swordfish"} {
		leaks = append(leaks, password, base64.StdEncoding.EncodeToString([]byte(password)))
	}
	declare("v1.12.6", "v1.35.2", "first-hunter2", "")
	s.up().succeeds().omits(leaks...)

	declare("v1.13.9", "v1.36.3", "second-swordfish", `schematic: ${image.schematicId}`)
	offline(t, machines, func() {
		text := s.preview().succeeds().omits(leaks...).output
		require.Regexp(t, `(?s)upgrade cp-1 .*v1\.13\.9.*upgrade w-1 .*v1\.13\.9.*v1\.36\.3`, text, "Talos goes first, and the control plane before the worker")
	})
	// From level 9 on, Pulumi itself logs every secret.
	s.env = append(s.env, "TMPDIR="+filepath.Dir(s.write("logs/.keep", "")))
	s.up("--diff", "--debug", "--verbose=8", "--logflow").succeeds().omits(leaks...)

	id := s.state().named("image").text("schematicId")
	for _, machine := range machines.Status().Machines {
		require.Equal(t, "v1.13.9", machine.TalosVersion)
		require.Equal(t, id, machine.Schematic)
	}
	node, err := machines.Kubernetes().CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "v1.36.3", node.Status.NodeInfo.KubeletVersion)
	secret, err := machines.Kubernetes().CoreV1().Secrets("default").Get(t.Context(), "login", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "second-swordfish", string(secret.Data["password"]))

	var logs strings.Builder
	files, err := filepath.Glob(s.path("logs/*"))
	require.NoError(t, err)
	for _, file := range files {
		text, _ := os.ReadFile(file) // Some are folders.
		logs.Write(text)
	}
	require.Contains(t, logs.String(), "ClusterNodes")
	written := logs.String() + s.plainState()
	for _, leak := range leaks {
		at := strings.Index(written, leak)
		require.Negative(t, at, "a log or the state holds %s: %s", leak, written[max(at-300, 0):max(at, 0)])
	}
	s.preview("--expect-no-changes").succeeds()
	machines.RequireNoViolations()
}
