//go:build slow

package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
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
	t.Run("on Hetzner", searchARunOnHetzner)
}

func searchARun(t *testing.T, flags []string) {
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	w := tap(s, flags)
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

	declare(registry(first))
	w.keep("the first preview", s.preview(flags...).succeeds())
	w.keep("the create", s.up(flags...).succeeds())
	require.Contains(t, string(machines.At(1).ActiveConfig()), first)
	w.learn(map[string]string{"the first password": first, "the second password": second, "the refused value": third})

	declare("machine: {network: {nameservers: [" + third + "]}, no-such-key: " + third + "}")
	w.keep("the refusal of a patch", s.up(flags...).fails("patches[0]"))

	declare(registry(second), impatience)
	w.keep("the preview of a change", s.preview(flags...).succeeds())
	machines.At(1).PowerOff()
	w.keep("the failed update", s.up(flags...).fails("w-1"))
	w.keepState("after the failed update")
	w.keep("the refresh", s.refresh(flags...).succeeds())
	w.keepState("after the refresh")
	machines.At(1).PowerOn()
	w.keep("the destroy", s.destroy(flags...).succeeds())
	w.search()
}

func searchARunOnHetzner(t *testing.T) {
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{}))
	w := tap(s.stack, loudest)
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	const pools, clusterToken = `workerPools: {burst: {autoscale: {min: 1, max: 1}, serverType: cx23}}`, "clusterToken: " + hetzner.SecondToken
	s.declareCluster(pools, clusterToken, `restore: {id: spare, from: "file://`+s.path("no.snapshot")+`", ageIdentity: `+key.String()+`}`)

	s.pulumi("config", "set", "--secret", "talos-native:hcloudToken", hetzner.ReadOnlyToken).succeeds()
	w.keep("the refusal of a token", s.up(loudest...).fails("token"))
	s.pulumi("config", "rm", "talos-native:hcloudToken").succeeds()
	w.keep("the failed restore", s.up(loudest...).fails("there is no such file"))
	w.keepState("after the failed restore")
	s.declareCluster(pools, clusterToken)
	w.keep("the create", s.up(loudest...).succeeds())
	w.learn(map[string]string{"the token": hetzner.Token, "the refused token": hetzner.ReadOnlyToken, "the cluster's token": hetzner.SecondToken, "the age key": key.String()})
	w.keep("the refresh", s.refresh(loudest...).succeeds())
	w.keepState("after the refresh")
	w.keep("the destroy", s.destroy(loudest...).succeeds())
	w.search()
}

// wiretap gathers the secrets of a run, and all the texts that must not hold them.
type wiretap struct {
	*stack
	texts, secrets map[string]string
	// logsToFiles is set if the provider's log is not in the CLI's output.
	logsToFiles bool
}

func tap(s *stack, flags []string) *wiretap {
	w := &wiretap{stack: s, texts: map[string]string{}, logsToFiles: !slices.Contains(flags, "--logtostderr")}
	s.env = append(s.env, "TMPDIR="+filepath.Dir(s.write("logs/.keep", "")))
	if w.logsToFiles {
		// With no endpoint to send it to, the provider's log stays apart from the CLI's.
		s.write(launcher, strings.Replace(readFile(s.t, s.path(launcher)), "exec ", "unset PULUMI_LOG_OTLP_ENDPOINT\nexec ", 1))
	}
	return w
}

func (w *wiretap) keep(name string, ran result) { w.texts[name] = ran.output }

func (w *wiretap) keepState(when string) { w.texts["the state exported "+when] = w.plainState() }

// learn takes the secrets of the cluster that exists now, beside those that were given to it.
func (w *wiretap) learn(given map[string]string) {
	saved := w.state()
	w.secrets = maps.Clone(given)
	w.keepState("after the create")
	for output, holder := range map[string]string{"secretsYaml": "Secrets", "kubeconfig": "ClusterNodes", "talosconfig": "ClusterNodes"} {
		for i, match := range secretField.FindAllStringSubmatch(saved.of(holder).text(output), -1) {
			w.secrets[fmt.Sprintf("%s %s (%d)", output, match[1], i)] = match[2]
		}
	}
	require.Len(w.t, w.secrets, len(given)+9+1+1, "the cluster has five keys and four other secrets, and each client a key")
}

func (w *wiretap) search() {
	logs, err := filepath.Glob(w.path("logs/" + pluginName + ".*"))
	require.NoError(w.t, err)
	require.Equal(w.t, w.logsToFiles, len(logs) > 0, "whether the provider wrote a log file")
	for _, log := range logs {
		w.texts[log] = readFile(w.t, log)
	}
	// The backend's folder has every earlier state too.
	require.NoError(w.t, filepath.WalkDir(w.path(".pulumi"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			w.texts[path] = readFile(w.t, path)
		}
		return err
	}))

	for name, secret := range w.secrets {
		for _, trace := range traces(secret) {
			for where, text := range w.texts {
				if at := strings.Index(text, trace); at >= 0 {
					w.t.Fatalf("%s is in %s: %.300s", name, where, text[strings.LastIndex(text[:at], "\n")+1:])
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
