package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

var rewriteFixtures = flag.Bool("rewrite-fixtures", false, "create the examples on the simulator, and export their stacks to testdata")

// fixtures sets up each example of which testdata/stacks holds a stack.
var fixtures = map[string]func(*testing.T) *stack{
	"yaml":               exampleOnMachines("yaml", "cp1", "cp2", "cp3", "w1", "w2"),
	"machine-by-machine": exampleOnMachines("machine-by-machine", "cp1", "cp2", "cp3", "w1"),
	"hetzner": func(t *testing.T) *stack {
		s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
		s.useProject(readFile(t, filepath.Join(root, "examples", "hetzner", "Pulumi.yaml")))
		s.write("env", strings.Join(s.cloud.Env(), "\n")+"\n")
		return s.stack
	},
}

func exampleOnMachines(name string, keys ...string) func(*testing.T) *stack {
	return func(t *testing.T) *stack {
		s := newStack(t, simtest.Start(t, sim.Options{Machines: simtest.Machines(len(keys))}))
		s.useExample(name, keys...)
		s.write("env", "")
		return s
	}
}

// env has the provider's settings, which point at a simulator that is long gone.
var fixtureFiles = []string{"env", "Pulumi.yaml", "Pulumi.test.yaml", "stack.json"}

// A fixture keeps the program of its day, so that a change to an example cannot
// hide one in the provider. No machine runs: a preview needs none.
func TestAStackOfAnEarlierVersionPreviewsAsUnchanged(t *testing.T) {
	t.Parallel()
	for name, setUp := range fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join("testdata", "stacks", name)
			if *rewriteFixtures {
				setUp(t).exportFixture(dir)
			}
			s := newStack(t, nil)
			for _, file := range fixtureFiles {
				s.write(file, readFile(t, filepath.Join(dir, file)))
			}
			s.env = append(s.env, strings.Fields(readFile(t, s.path("env")))...)
			s.pulumi("stack", "init", "test").succeeds()
			s.pulumi("stack", "import", "--file", "stack.json").succeeds()
			s.renewCertificates()
			s.preview("--expect-no-changes").succeeds()
		})
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// exportFixture leaves the secrets encrypted, and drops the paths of this checkout.
func (s *stack) exportFixture(dir string) {
	s.up().succeeds()
	s.pulumi("stack", "export", "--file", "stack.json").succeeds()
	var export map[string]any
	require.NoError(s.t, json.Unmarshal([]byte(readFile(s.t, s.path("stack.json"))), &export))
	for _, saved := range export["deployment"].(map[string]any)["resources"].([]any) {
		delete(saved.(map[string]any), "sourcePosition")
		delete(saved.(map[string]any), "stackTrace")
	}
	text, err := json.MarshalIndent(export, "", " ")
	require.NoError(s.t, err)
	s.write("stack.json", string(text)+"\n")
	require.NoError(s.t, os.MkdirAll(dir, 0o755))
	for _, file := range fixtureFiles {
		require.NoError(s.t, os.WriteFile(filepath.Join(dir, file), []byte(readFile(s.t, s.path(file))), 0o644))
	}
}

var clientField = regexp.MustCompile(`(?m)^\s*(?:crt|key|client-certificate-data|client-key-data): (\S+)$`)

// renewCertificates puts today's client certificates and keys in the state, and
// changes nothing else. Their renewal is the one diff that age may bring.
func (s *stack) renewCertificates() {
	saved := s.state()
	secrets, err := pki.Parse(saved.of("Secrets").text("secretsYaml"))
	require.NoError(s.t, err)
	talosconfig, err := secrets.StableTalosconfig(pki.TalosconfigOptions{Endpoints: []string{"127.0.0.1"}}, time.Now())
	require.NoError(s.t, err)
	kubeconfig, err := secrets.StableKubeconfig(pki.KubeconfigOptions{Endpoint: "https://127.0.0.1:6443"}, time.Now())
	require.NoError(s.t, err)

	export := readFile(s.t, s.path("export.json"))
	for output, renewed := range map[string]string{"talosconfig": talosconfig, "kubeconfig": kubeconfig} {
		old, fresh := clientField.FindAllStringSubmatch(saved.outputs().text(output), -1), clientField.FindAllStringSubmatch(renewed, -1)
		require.Len(s.t, old, 2, output)
		for i := range old {
			require.Contains(s.t, export, old[i][1])
			export = strings.ReplaceAll(export, old[i][1], fresh[i][1])
		}
	}
	s.pulumi("stack", "import", "--file", s.write("renewed.json", export)).succeeds()
}
