package e2e

import (
	"cmp"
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

var writeFixtures = flag.Bool("write-fixtures", false, "create each example that has no stack in testdata, and export it there")

func fixtureDir(name string) string { return filepath.Join("testdata", "stacks", name) }

// lacksFixture is never true of one that exists: a new export would hide a diff.
func lacksFixture(name string) bool {
	_, err := os.Stat(fixtureDir(name))
	return *writeFixtures && err != nil
}

// fixtures sets up each YAML example. Those in other languages have their
// fixtures checked by the test of their SDK.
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

// A fixture keeps the program of its day, so that a change to an example cannot
// hide one in the provider. No machine runs: a preview needs none. Its file env
// has the provider's settings, which point at a simulator that is long gone.
func TestAStackOfAnEarlierVersionPreviewsAsUnchanged(t *testing.T) {
	t.Parallel()
	for name, setUp := range fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if lacksFixture(name) {
				s := setUp(t)
				s.up().succeeds()
				s.exportFixture(name, "env")
			}
			s := newStack(t, nil)
			s.importFixture(name)
			s.env = append(s.env, strings.Fields(readFile(t, s.path("env")))...)
			if name == "hetzner" {
				// Its manifests and patches have been corrected since, which updates it in place.
				s.preview().succeeds().omits("to create", "to replace", "to delete", "with a reboot", "will drain")
				return
			}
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
func (s *stack) exportFixture(name string, files ...string) {
	dir := fixtureDir(name)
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
	for _, file := range append(files, "Pulumi.yaml", "Pulumi.test.yaml", "stack.json") {
		require.NoError(s.t, os.WriteFile(filepath.Join(dir, file), []byte(readFile(s.t, s.path(file))), 0o644))
	}
}

// importFixture makes the stack, which must not exist yet.
func (s *stack) importFixture(name string) {
	s.copy(filepath.Join("provider", "e2e", fixtureDir(name)))
	s.pulumi("stack", "init", "test").succeeds()
	s.pulumi("stack", "import", "--file", "stack.json").succeeds()
	s.renewCertificates()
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
		stored := cmp.Or(saved.of("ClusterNodes").text(output), saved.outputs().text(output))
		old, fresh := clientField.FindAllStringSubmatch(stored, -1), clientField.FindAllStringSubmatch(renewed, -1)
		require.Len(s.t, old, 2, output)
		for i := range old {
			require.Contains(s.t, export, old[i][1])
			export = strings.ReplaceAll(export, old[i][1], fresh[i][1])
		}
	}
	s.pulumi("stack", "import", "--file", s.write("renewed.json", export)).succeeds()
}
