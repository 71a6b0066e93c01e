//go:build slow && faults

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const credentialOutputs = "outputs:\n  secretsYaml: ${cluster.secretsYaml}\n  talosconfig: ${cluster.talosconfig}"

// givenSecrets is the property that passes some secrets.
func (s *stack) givenSecrets(text string) string {
	s.write("secrets.yaml", text)
	return `secretsYaml: {"fn::secret": {"fn::readFile": secrets.yaml}}`
}

func TestTheOutputsFollowARotationByTriggerOrByTalosctl(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	ask := func(talosconfig string, args ...string) result {
		return s.talosctl(t, append([]string{"--talosconfig", s.write("talosconfig", talosconfig), "-n", machines.Address(0)}, args...)...)
	}
	s.declare(clusterOf(twoNodes, untilEtcd, `rotate: {tokens: first}`), credentialOutputs)
	s.up().succeeds()
	before := s.state().outputs()

	s.declare(clusterOf(twoNodes, untilEtcd, `rotate: {talosCa: leak}`, s.givenSecrets(before.text("secretsYaml"))), credentialOutputs)
	w := tap(s, loudestSafe)
	offline(t, machines, func() { s.preview().succeeds("switch cp-1 to the new Talos CA").omits("machine.token", "may move") })
	w.keep("the update", s.up(loudestSafe...).succeeds())
	w.keepState("after the rotation")
	after := s.state().outputs()
	w.secrets = map[string]string{}
	for i, match := range secretField.FindAllStringSubmatch(after.text("secretsYaml")+after.text("talosconfig"), -1) {
		w.secrets[fmt.Sprint(match[1], i)] = match[2]
	}
	require.Len(t, w.secrets, 9+1)
	w.search()
	require.NotEqual(t, before.text("secretsYaml"), after.text("secretsYaml"))
	ask(before.text("talosconfig"), "version").fails()
	ask(after.text("talosconfig"), "version").succeeds()

	t.Log("The first bundle and the new one both ask for nothing.")
	s.preview("--expect-no-changes").succeeds()
	s.givenSecrets(after.text("secretsYaml"))
	s.preview("--expect-no-changes").succeeds()

	t.Log("talosctl rotates the CA again.")
	ask(after.text("talosconfig"), "rotate-ca", "--dry-run=false", "--kubernetes=false", "--output=rotated",
		"--control-plane-nodes", machines.Address(0), "--worker-nodes", machines.Address(1)).succeeds()
	s.declare(clusterOf(twoNodes, untilEtcd, impatience, s.givenSecrets(after.text("secretsYaml"))), credentialOutputs)
	readOnly(t, machines, func() { s.up().fails("cp-1: its certificate bears its name", "talosctl get machineconfig") })
	s.givenSecrets(ask(readFile(t, s.path("rotated")), "-e", machines.Address(0), "get", "machineconfig", "v1alpha1", "-o", "yaml").succeeds().output)
	readOnly(t, machines, func() { s.up().succeeds() })
	ask(s.state().outputs().text("talosconfig"), "version").succeeds()
	s.preview("--expect-no-changes").succeeds()
	machines.RequireNoViolations()
}

func TestAKilledRotationCanBeDestroyed(t *testing.T) {
	t.Parallel()
	machines := withoutKubernetes(t, simtest.Machines(2))
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, untilEtcd))
	s.up().succeeds()

	t.Log("The control plane has dropped the only CA that ClusterNodes has saved.")
	s.declare(clusterOf(twoNodes, untilEtcd, `rotate: {talosCa: leak}`))
	applies := 0
	after(machines, func(call sim.Call) bool {
		if call.Method == "ApplyConfiguration" {
			applies++
		}
		return applies == 5
	}, func() { s.signalCLI(os.Kill) })
	s.up().fails()
	s.pulumi("cancel", "--yes")
	require.Empty(t, s.state().of("ClusterNodes").text("rotations"))

	s.destroy().succeeds("was cut short")
	machines.WaitForStage(sim.StageMaintenance)
}

func TestAutoscaledServersAreReplacedDuringARotation(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.Start(t, hetzner.Options{Speed: 6}))
	s.patience *= 3
	const pools = `workerPools: {burst: {autoscale: {min: 1, max: 2}, serverType: cx33}}`
	s.declareCluster(pools)
	s.up().succeeds()
	old := s.servers("burst")

	s.declareCluster(pools, `rotate: {talosCa: leak, kubernetesCa: leak}`)
	s.previewOffline().says("drain and replace each autoscaled server", "The kubeconfig's CA changes")
	_, account, _ := strings.Cut(s.up().succeeds().omits("has outdated servers").output, "Diagnostics:")
	require.Equal(t, 2, strings.Count(account, "Removed "), account)
	s.requireSize("burst", 1)
	require.False(t, slices.Contains(s.servers("burst"), old[0]))

	secrets, err := pki.Parse(s.state().of("ClusterNodes").text("secretsYaml"))
	require.NoError(t, err)
	configs := 0
	for _, m := range s.machines.Machines() {
		if config, err := render.Inspect(m.ActiveConfig()); err == nil && config.Mark.Owner != "" {
			configs++
			require.Equal(t, secrets.Lineage().Newest(), config.Credentials)
		}
	}
	require.Equal(t, 2, configs)
	s.previewOffline("--expect-no-changes")
	s.machines.RequireNoViolations()
}
