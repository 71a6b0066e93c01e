package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const (
	oldName = "machine: {network: {hostname: w1}}"
	newName = "{apiVersion: v1alpha1, kind: HostnameConfig, hostname: w1}"
)

// patchList writes patches as YAML strings, in which $$ is a literal dollar sign.
func patchList(patches ...string) string {
	for i, patch := range patches {
		patches[i] = strconv.Quote(strings.ReplaceAll(patch, "$", "$$"))
	}
	return "patches: [" + strings.Join(patches, ", ") + "]"
}

func TestAPreviewNamesEachBadPatch(t *testing.T) {
	t.Parallel()
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("\na%d: &a%[1]d [%s]", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	shapes := []struct{ patch, cause string }{
		{"machine:\n\tnodeLabels: {}", "tab"},
		{"machine: {nodeLabels: {tier: {$patch: replace}}}", "$patch"},
		{"@patches/tier.yaml", "contents"},
		{"machine: {nodeLables: {}}", "nodeLables"},
		{"nodeLabels: {tier: gold}", "machine.nodeLabels"},
		{"{apiVersion: v1alpha1, kind: VolumConfig}", "VolumConfig"},
		{bomb, "aliases"},
	}
	var patches []string
	for _, shape := range shapes {
		patches = append(patches, shape.patch)
	}
	s := newStack(t, withoutKubernetes(t, simtest.Machines(3)))
	s.declare(clusterOf(oneNode, patchList(patches...)))
	output := s.preview().fails().output
	for i, shape := range shapes {
		_, rest, _ := strings.Cut(output, fmt.Sprintf("patches[%d]: ", i))
		line, _, _ := strings.Cut(rest, "\n")
		require.Contains(t, line, shape.cause, output)
	}

	t.Log("These are well formed, and wrong only for their node.")
	s.declare(clusterOf(`nodes:
  cp-1: {role: controlplane, address: @0, ` + patchList("cluster: {apiServer: {extraVolumes: [{hostPath: /var/a, mountPath: /a}, {hostPath: /var/b, mountPath: /a}]}}") + `}
  w-1: {role: worker, address: @1, ` + patchList(`[{"op":"remove","path":"/machine/nodeLabels/lab~1rack"}]`) + `}
  w-2: {role: worker, address: @2, ` + patchList(oldName, strings.ReplaceAll(newName, "w1", "w2")) + `}`))
	s.preview().fails(`lists "/a" twice`, "for node w-1, remove /machine/nodeLabels/lab~1rack", `nodes["w-2"].patches[0]`, `nodes["w-2"].patches[1]`)

	t.Log("A variable is only warned of.")
	s.declare(clusterOf(oneNode, patchList(`machine: {install: {disk: "${DISK}"}}`)))
	s.preview().succeeds("warning: patches[0]: machine.install.disk (line 1) holds ${DISK}")
}

func TestPatchesThatMeanTheSameRenderByteForByteAlike(t *testing.T) {
	t.Parallel()
	const (
		gold   = "machine: {nodeLabels: {tier: gold}}"
		volume = "{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, provisioning: {maxSize: 37GiB}}"
		ungild = "machine: {nodeLabels: {tier: {$patch: delete}}}"
	)
	groups := []struct {
		holds, lacks string
		spellings    []string
	}{
		{"37GiB", "$patch", []string{patchList(gold, volume), patchList(gold + "\n---\n" + volume), patchList("---\n---\n" + gold + "\n---\n# later\n---\n" + volume + "\n---\n")}},
		{"type: worker", "tier:", []string{patchList(), patchList("", " \n", "# later", "{}", "[]"), patchList(gold, ungild), patchList(ungild)}},
		{"tier: gold", "rack:", []string{
			patchList(gold), "patches: [{" + gold + "}]", patchList(`{"machine":{"nodeLabels":{"tier":"gold"}}}`), patchList("\ufeffmachine:\r\n  nodeLabels:\r\n    tier: gold\r\n"),
			patchList("- op: add\n  path: /machine/nodeLabels\n  value: {tier: gold}"),
			patchList("machine: {nodeLabels: {tier: gold, lab/rack: a}}", `[{"op":"remove","path":"/machine/nodeLabels/lab~1rack"}]`),
		}},
		{"nodeAnnotations", "<<", []string{patchList(gold, "machine: {nodeAnnotations: {tier: gold}}"), patchList("machine: {nodeLabels: &l {tier: gold}, nodeAnnotations: {<<: *l}}")}},
		{"hostname: w1", "stable", []string{patchList(oldName), patchList(newName)}},
		{"${X}", "$$", []string{patchList(`machine: {files: [{path: /var/x, op: create, permissions: 0o644, content: "a\t${X}"}]}`)}},
	}
	sections := []string{"resources:", resource("secrets", "Secrets"), "outputs:"}
	for i, group := range groups {
		for j, patches := range group.spellings {
			sections = append(sections, fmt.Sprintf(`  config%d%d: {"fn::invoke": {function: "talos-native:getMachineConfig", return: machineConfig, arguments: {
    secretsYaml: "${secrets.secretsYaml}", clusterName: home, kubernetesEndpoint: api.test, talosVersion: v1.13.9, kubernetesVersion: v1.36.3, configContract: v1.13,
    name: w-1, node: {role: worker, address: worker.test}, %s}}}`, i, j, patches))
		}
	}
	s := newStack(t, nil)
	s.declare(sections...)
	s.up().succeeds().omits("LS0tLS1CRUdJTi")
	outputs := s.state().outputs()
	for i, group := range groups {
		clean := outputs.text(fmt.Sprintf("config%d0", i))
		require.Contains(t, clean, group.holds)
		require.NotContains(t, clean, group.lacks)
		for j, patches := range group.spellings {
			require.Equal(t, clean, outputs.text(fmt.Sprintf("config%d%d", i, j)), patches)
		}
	}
}
