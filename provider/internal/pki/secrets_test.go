package pki_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/fuzztest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const year = 365 * 24 * time.Hour

var now = time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)

// newSecrets uses an old contract, whose service account key is quick to make.
func newSecrets(t testing.TB) *pki.Secrets {
	t.Helper()
	secrets, err := pki.Generate(cluster.Version{Major: 1, Minor: 6}, now)
	require.NoError(t, err)
	return secrets
}

func machineConfig(t testing.TB, secrets *pki.Secrets, role machine.Type) string {
	t.Helper()
	input, err := generate.NewInput("home", "https://192.0.2.1:6443", "1.35.0", generate.WithSecretsBundle(secrets.Bundle()))
	require.NoError(t, err)
	config, err := input.Config(role)
	require.NoError(t, err)
	text, err := config.EncodeString()
	require.NoError(t, err)
	return text
}

func TestParseReadsEverySpellingOfTheSameSecrets(t *testing.T) {
	secrets := newSecrets(t)
	text, controlPlane := secrets.YAML(), machineConfig(t, secrets, machine.TypeControlPlane)
	resource, err := yaml.Marshal(map[string]any{"metadata": map[string]string{"id": "v1alpha1"}, "spec": controlPlane})
	require.NoError(t, err)

	for name, spelling := range map[string]string{
		"as written":                 text,
		"with a byte order mark":     "\ufeff" + text,
		"with Windows line endings":  strings.ReplaceAll(text, "\n", "\r\n"),
		"between document markers":   "---\n# secrets\n---\n" + text + "---\n",
		"a control plane's config":   controlPlane,
		"with a newer document":      controlPlane + "---\napiVersion: v1alpha1\nkind: FromTheFuture\n",
		"as talosctl get prints it":  string(resource),
		"with Terraform's key names": strings.NewReplacer("crt:", "cert:", "bootstraptoken", "bootstrap_token", "k8saggregator", "k8s_aggregator").Replace(text),
	} {
		t.Run(name, func(t *testing.T) {
			parsed, err := pki.Parse(spelling)
			require.NoError(t, err)
			require.True(t, parsed.Equal(secrets))
			require.Equal(t, text, parsed.YAML())
			require.Equal(t, secrets.ClusterID(), parsed.ClusterID())
		})
	}
}

func TestParseSaysWhatItWasGivenWithoutQuotingIt(t *testing.T) {
	secrets, other := newSecrets(t), newSecrets(t)
	text, token := secrets.YAML(), secrets.Bundle().TrustdInfo.Token
	talosconfig, err := secrets.Talosconfig(pki.TalosconfigOptions{}, now)
	require.NoError(t, err)
	lastLine := func(text string) int { return strings.LastIndex(text, "key: ") }

	for name, test := range map[string]struct{ text, want string }{
		"nothing":              {" \n", "the text is empty"},
		"a path":               {"./secrets.yaml", "give the file's contents"},
		"its first lines":      {text[:strings.Index(text, "certs:")], "the secrets lack certs; the text may be cut short"},
		"all but its end":      {text[:len(text)-42], "damaged"},
		"a SOPS file":          {text + "sops: {version: 3.9.0}\n", "sops --decrypt"},
		"a worker's config":    {machineConfig(t, secrets, machine.TypeWorker), "this is a worker's machine config"},
		"a talosconfig":        {talosconfig, "this is a talosconfig"},
		"a 1.14 config":        {"machine: {type: controlplane}\n---\nkind: KubeAPIServerCAConfig", "--from-controlplane-config"},
		"another CA's key":     {text[:lastLine(text)] + other.YAML()[lastLine(other.YAML()):], "in certs.os, the Talos CA, the key does not match the certificate"},
		"two clusters":         {text + "---\n" + other.YAML(), "two clusters"},
		"a misplaced token":    {"trustdinfo: " + token, "near line 1"},
		"a fence":              {"```yaml\ntrustdinfo: {}\n```", "Markdown fence"},
		"tabs":                 {"trustdinfo:\n\ttoken: a", "indented with tabs"},
		"no-break spaces":      {"trustdinfo:\u00a0\n  token: a", "no-break spaces"},
		"broken YAML":          {"trustdinfo: *" + strings.ReplaceAll(token, ".", ""), "not valid YAML"},
		"a mangled boot token": {strings.Replace(text, "bootstraptoken: ", "bootstraptoken: X", 1), "secrets.bootstraptoken"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := pki.Parse(test.text)
			require.ErrorContains(t, err, test.want)
			require.NotContains(t, err.Error(), token[:6])
			require.NotContains(t, err.Error(), "LS0t")
		})
	}
}

func TestSecretsOfTwoClustersDiffer(t *testing.T) {
	one, two := newSecrets(t), newSecrets(t)
	require.False(t, one.Equal(two))
	require.NotEqual(t, one.ClusterID(), two.ClusterID())

	retokened, err := pki.Parse(strings.Replace(one.YAML(), one.Bundle().TrustdInfo.Token, two.Bundle().TrustdInfo.Token, 1))
	require.NoError(t, err)
	require.False(t, one.Equal(retokened))
}

func TestPrintingSecretsShowsOnlyTheClusterID(t *testing.T) {
	secrets := newSecrets(t)
	require.Equal(t, "the secrets of cluster "+secrets.ClusterID(), fmt.Sprintf("%+v", secrets))
	require.NotContains(t, secrets.YAML(), secrets.ClusterID())
}

func TestExpiryIsAnnouncedAYearAhead(t *testing.T) {
	secrets := newSecrets(t)
	require.Empty(t, secrets.ExpiryWarnings(now.Add(8*year)))

	warnings := secrets.ExpiryWarnings(now.Add(9*year + time.Hour))
	require.Len(t, warnings, 4)
	require.Equal(t, "the Talos CA expires on 2036-05-28, and its certificates stop working then; plan the move to a new CA before that day", warnings[0])
	require.Contains(t, secrets.ExpiryWarnings(now.Add(11 * year))[3], "the etcd CA expired on")
}

func TestTalosctlAndTheProviderReadEachOthersFiles(t *testing.T) {
	program, dir := simtest.Talosctl(t), t.TempDir()
	talosctl := func(args ...string) string {
		command := exec.CommandContext(t.Context(), program, args...)
		command.Dir, command.Env = dir, append(os.Environ(), "HOME="+dir)
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(data)
	}
	ours, err := pki.Generate(cluster.Version{Major: 1, Minor: 12}, time.Now())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ours.yaml"), []byte(ours.YAML()), 0o600))

	talosctl("gen", "config", "home", "https://127.0.0.1:6443", "--with-secrets", "ours.yaml")
	roundTrip, err := pki.Parse(read("controlplane.yaml"))
	require.NoError(t, err)
	require.True(t, ours.Equal(roundTrip))
	_, err = pki.ParseTalosconfig(read("talosconfig"))
	require.NoError(t, err)

	talosctl("gen", "secrets", "--from-controlplane-config", "controlplane.yaml", "--output-file", "theirs.yaml")
	theirs, err := pki.Parse(read("theirs.yaml"))
	require.NoError(t, err)
	require.True(t, ours.Equal(theirs))

	talosconfig, err := ours.Talosconfig(pki.TalosconfigOptions{ClusterName: "home", Endpoints: []string{"127.0.0.1"}, Role: "reader"}, time.Now())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "issued"), []byte(talosconfig), 0o600))
	require.Contains(t, talosctl("config", "info", "--talosconfig", "issued"), "os:reader")
}

func FuzzParse(f *testing.F) {
	secrets := newSecrets(f)
	fuzztest.Seed(f, 300,
		secrets.YAML(), machineConfig(f, secrets, machine.TypeControlPlane), "certs: {os: null}", "machine: []",
		"certs: &a {os: *a}", "metadata: {}\nspec: 'spec: x'", "contexts: {a: {crt: x}}",
	)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = pki.ParseTalosconfig(text)
		parsed, err := pki.Parse(text)
		if err != nil {
			require.NotContains(t, err.Error(), secrets.Bundle().Cluster.Secret[:7])
			return
		}
		again, err := pki.Parse(parsed.YAML())
		require.NoError(t, err)
		require.True(t, parsed.Equal(again))
	})
}
