//go:build slow

package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// loudest is Pulumi's highest log level. There the log files of the CLI and of its
// YAML host hold every secret of any provider, so these two alone are not searched.
var loudest = []string{"--debug", "--diff", "--verbose=11", "--logflow"}

// loudestSafe is the highest level at which those logs keep secrets too.
var loudestSafe = []string{"--debug", "--diff", "--verbose=8", "--logflow", "--logtostderr"}

func TestNoSecretOfARunIsInItsOutputErrorsOrState(t *testing.T) {
	t.Parallel()
	t.Run("at the highest log level", func(t *testing.T) { searchARun(t, loudest) })
	t.Run("with Pulumi's own logs", func(t *testing.T) { searchARun(t, loudestSafe) })
}

func searchARun(t *testing.T, flags []string) {
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.env = append(s.env, "TMPDIR="+filepath.Dir(s.write("logs/.keep", "")))
	// With no endpoint to send them to, the provider's logs stay apart from the CLI's.
	s.write(launcher, strings.Replace(readFile(t, s.path(launcher)), "exec ", "unset PULUMI_LOG_OTLP_ENDPOINT\nexec ", 1))
	const first, second, third = "hunter2-hunter2", "swordfish-swordfish", "open-sesame-open"
	declare := func(patch string, properties ...string) {
		s.write("patch.yaml", patch)
		s.declare(
			clusterOf(append(properties, twoNodes, untilEtcd, `patches: [{"fn::secret": {"fn::readFile": patch.yaml}}]`)...),
			resource("health", "ClusterHealth", untilEtcd, `talosconfig: ${cluster.talosconfig}`, `nodes: ${cluster.nodes}`),
			"outputs: {kubeconfig: '${cluster.kubeconfig}', talosconfig: '${cluster.talosconfig}', status: '${cluster.nodeStatus}'}")
	}
	registry := func(password string) string {
		return "machine: {registries: {config: {registry.example: {auth: {username: me, password: " + password + "}}}}}"
	}
	texts := map[string]string{}
	keep := func(name string, ran result) { texts[name] = ran.output }

	declare(registry(first))
	keep("the first preview", s.preview(flags...).succeeds())
	keep("the create", s.up(flags...).succeeds())
	require.Contains(t, string(machines.At(1).ActiveConfig()), first)
	created := s.state().of("Cluster")

	declare("machine: {network: {nameservers: [" + third + "]}, no-such-key: " + third + "}")
	keep("the refusal of a patch", s.up(flags...).fails("patches[0]"))

	declare(registry(second), impatience)
	keep("the preview of a change", s.preview(flags...).succeeds())
	machines.At(1).PowerOff()
	keep("the failed update", s.up(flags...).fails("w-1"))
	keep("the refresh", s.refresh(flags...).succeeds())
	texts["the exported state"] = s.plainState()
	machines.At(1).PowerOn()
	keep("the destroy", s.destroy(flags...).succeeds())

	logs, err := filepath.Glob(s.path("logs/" + pluginName + ".*"))
	require.NoError(t, err)
	require.True(t, len(logs) > 0 || slices.Contains(flags, "--logtostderr"), "the provider wrote no log")
	for _, log := range logs {
		texts[log] = readFile(t, log)
	}

	// The backend's folder has every earlier state too.
	require.NoError(t, filepath.WalkDir(s.path(".pulumi"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		texts[path] = string(text)
		return err
	}))

	secrets := map[string]string{"the first password": first, "the second password": second, "the refused value": third}
	for _, output := range []string{"secretsYaml", "kubeconfig", "talosconfig"} {
		for i, match := range secretField.FindAllStringSubmatch(created.text(output), -1) {
			secrets[fmt.Sprintf("%s %s (%d)", output, match[1], i)] = match[2]
		}
	}
	require.Len(t, secrets, 3+9+1+1, "the cluster has five keys and four other secrets, and each client a key")
	for name, secret := range secrets {
		for _, trace := range traces(secret) {
			for where, text := range texts {
				if at := strings.Index(text, trace); at >= 0 {
					t.Fatalf("%s is in %s: %.300s", name, where, text[strings.LastIndex(text[:at], "\n")+1:])
				}
			}
		}
	}
}

var secretField = regexp.MustCompile(`(?m)^\s*(key|client-key-data|\w*secret|\w*token): (\S+)$`)

// traces lists texts of which one shows if a secret is printed: as it is, as
// bytes, decoded if it is a key, and in base64 at any offset.
func traces(secret string) []string {
	// Keys begin alike, and a long text may be cut short or wrapped.
	telling := func(text string) string { return text[max(len(text)*5/8-12, 0):min(len(text)*5/8+12, len(text))] }
	plain := []string{secret}
	if decoded, err := base64.StdEncoding.DecodeString(secret); err == nil {
		if block, _ := pem.Decode(decoded); block != nil {
			plain = []string{telling(secret), strings.Split(string(decoded), "\n")[1][40:]}
		}
	}
	all := plain
	for _, text := range plain {
		all = append(all, strings.Trim(fmt.Sprintf("%d", []byte(text)), "[]"))
		for offset := range 3 {
			whole := text[offset : offset+(len(text)-offset)/3*3]
			all = append(all, base64.StdEncoding.EncodeToString([]byte(whole)))
		}
	}
	return all
}
