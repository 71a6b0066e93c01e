package render_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var secretValue = regexp.MustCompile(`(?m)^( +(?:token|crt|id|secret|secretboxEncryptionSecret)): .+$|^( +key): LS0t.+$`)

func furnished(talos string) []option {
	return []option{
		func(s *cluster.Spec) { s.TalosVersion = version(talos) },
		everyNode(func(n *cluster.Node) {
			n.InstallDisk, n.PrivateAddress = "/dev/vda", cluster.Address{Host: "10.0.1.2"}
			n.Labels, n.Taints = map[string]string{"disk": "ssd"}, []cluster.Taint{{Key: "db", Value: "only", Effect: "NoSchedule"}}
		}),
		patches(volume, "machine: {files: [{path: /var/a, op: create, permissions: 0o644, content: \"a\\nb\\n\"}]}"),
	}
}

// A failure here means that the next release would change every user's nodes,
// or find drift on all of them. Fix the code, not the files.
func TestConfigsAndTheirHashesNeverChange(t *testing.T) {
	for _, talos := range []string{"1.12.6", "1.13.9"} {
		for node, role := range map[string]cluster.Role{"cp": cluster.ControlPlane, "w": cluster.Worker} {
			redacted := secretValue.ReplaceAllString(text(t, node, furnished(talos)...), "$1$2: redacted")
			got := fmt.Sprintf("# hash: %s\n%s", inspected(t, []byte(redacted)).Hash, redacted)
			file := filepath.Join("testdata", fmt.Sprintf("%s-%s.yaml", version(talos).Short(), role))
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
			}
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			require.Equal(t, string(want), got, file)
		}
	}
}

func talosctl(t *testing.T, dir string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), simtest.Talosctl(t), args...)
	command.Dir, command.Env = dir, append(os.Environ(), "HOME="+dir)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestTalosctlValidatesOurConfigs(t *testing.T) {
	dir := t.TempDir()
	for _, node := range []string{"cp", "w"} {
		config := renderedAs(t, cluster.Rendering{Node: node, Issuer: "https://192.0.2.11:6443"}, furnished("1.12.6")...)
		require.NoError(t, os.WriteFile(filepath.Join(dir, node), marked(t, config, cluster.Mark{Owner: "us"}).Data, 0o600))
		talosctl(t, dir, "validate", "--config", node, "--mode", "metal", "--strict")
	}
}

func TestAConfigFromTalosctlCanBeMatchedWithAPatch(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secrets.yaml"), []byte(secrets().YAML()), 0o600))
	talosctl(t, dir, "gen", "config", "home", "https://192.0.2.1:6443", "--with-secrets", "secrets.yaml",
		"--talos-version", "v1.12", "--kubernetes-version", "1.35.2", "--install-image", "ghcr.io/siderolabs/installer:v1.12.6")
	on112 := func(s *cluster.Spec) { s.TalosVersion = version("1.12.6") }

	for node, file := range map[string]string{"cp": "controlplane.yaml", "w": "worker.yaml"} {
		data, err := os.ReadFile(filepath.Join(dir, file))
		require.NoError(t, err)
		theirs := inspected(t, data)
		patch := asPatch(theirs, rendered(t, node, on112))
		require.Less(t, strings.Count(patch, "\n"), 30, patch)
		require.Equal(t, theirs.Hash, rendered(t, node, on112, patches(patch)).Hash, patch)

		applied, err := render.Apply(data, nil)
		require.NoError(t, err)
		require.Equal(t, theirs.Hash, applied.Hash)
		require.Equal(t, theirs.Hash, marked(t, theirs, cluster.Mark{Owner: "us"}).Hash)
	}
}
