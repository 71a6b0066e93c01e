package render_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func TestAnEscapedDeletionDeletes(t *testing.T) {
	before := "machine: {nodeLabels: {tier: gold}}\ncluster: {inlineManifests: [{name: old, contents: a}]}\n---\n" + blockIngress
	for _, deletion := range []string{
		"machine: {nodeLabels: {tier: {$patch: delete}}}",
		"cluster:\n  apiServer:\n    admissionControl:\n      $patch: delete",
		`{"cluster": {"inlineManifests": [{"name": "old", "$patch": "delete"}]}}`,
		"{apiVersion: v1alpha1, kind: NetworkDefaultActionConfig, $patch: delete}",
	} {
		want := text(t, "cp", patches(before, deletion))
		require.NotEqual(t, text(t, "cp", patches(before)), want)
		require.Equal(t, want, text(t, "cp", patches(before, strings.ReplaceAll(deletion, "$", "$$"))), deletion)
	}
	require.Contains(t, refusal(t, "cp", patches("machine: {nodeLabels: {$patch: delete, $$patch: delete}}")), "can only take the place of $patch")
}

func TestDollarSignsInAValueAreKept(t *testing.T) {
	const manifest = "cluster:\n  inlineManifests:\n    - name: job\n      contents: |\n        $$patch: delete\n        run: echo $$\n"
	const deletion = "machine: {nodeLabels: {$$patch: delete}}\n"
	require.Regexp(t, `\$\$patch: delete\s+run: echo \$\$\n`, text(t, "cp", patches(deletion+manifest)))

	require.Empty(t, render.Warnings([]cluster.Patch{{Text: manifest}, {Text: deletion}}))
	warnings := render.Warnings([]cluster.Patch{{Text: deletion + manifest}})
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "cluster.inlineManifests[0].contents (line 5) holds $$, which talhelper makes $")
}

func TestARepeatedPodSecurityExemptionIsListedOnce(t *testing.T) {
	exempt := func(lists string) string {
		return "cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {exemptions: {" + lists + "}}}]}}"
	}
	once, repeated := exempt("namespaces: [tools], usernames: [ci]"), exempt("namespaces: [kube-system, tools, tools], usernames: [ci, ci]")
	want := text(t, "cp", patches(once))
	const listed = `namespaces:\s+- kube-system\s+- tools\s+runtimeClasses`
	require.Regexp(t, listed, want)
	require.Equal(t, want, text(t, "cp", patches(repeated)))
	require.Equal(t, want, text(t, "cp", patches(once, once)))

	applied, err := render.Apply([]byte(want), []cluster.Patch{{Text: repeated}})
	require.NoError(t, err)
	require.Regexp(t, listed, string(applied.Data))

	t.Log("A later patch still finds the repeat, so one that removed it by its position removes nothing else.")
	removal := "[{op: remove, path: /cluster/apiServer/admissionControl/0/configuration/exemptions/namespaces/1}]"
	require.Equal(t, want, text(t, "cp", patches(exempt("namespaces: [kube-system, tools], usernames: [ci]"), removal)))
}

func TestFaultsPastTheTenthAreCounted(t *testing.T) {
	repeat := func(count int, format string) string {
		var parts []string
		for i := range count {
			parts = append(parts, fmt.Sprintf(format, i))
		}
		return strings.Join(parts, ", ")
	}
	for patch, last := range map[string]string{
		"machine: {" + repeat(10, "nonsense%d: a") + "}":                                  "patches[0]: machine.nonsense9 (line 1) is not a field of Talos's config; check its spelling and indentation",
		"machine: {" + repeat(25, "nonsense%d: a") + "}":                                  "patches[0]: … and 15 more",
		"machine: {sysctls: {" + repeat(14, "k%d: [a]") + "}}":                            "patches[0]: … and 4 more",
		"cluster: {inlineManifests: [" + repeat(13, "{name: a%d}, {name: a%[1]d}") + "]}": "patches[0]: for node cp, … and 3 more, here or in other patches",
	} {
		lines := strings.Split(refusal(t, "cp", patches(patch)), "\n")
		require.Equal(t, last, lines[len(lines)-1])
		require.LessOrEqual(t, len(lines), 11)
	}

	_, err := render.Apply([]byte("machine: {"+repeat(12, "nonsense%d: a")+"}"), nil)
	require.ErrorContains(t, err, "machineConfig: … and 2 more")
	warnings := render.Warnings([]cluster.Patch{{Path: "patches[0]", Text: "machine: {env: {" + repeat(11, `K%d: "${A}"`) + "}}"}})
	require.Equal(t, "patches[0]: … and 1 more", warnings[10])
}
