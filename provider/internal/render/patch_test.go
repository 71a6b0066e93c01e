package render_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/fuzztest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

const (
	gold     = "machine: {nodeLabels: {tier: gold}}"
	volume   = "{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, provisioning: {maxSize: 37GiB}}"
	ungild   = "machine: {nodeLabels: {tier: {$patch: delete}}}"
	oldName  = "machine: {network: {hostname: w1}}"
	newName  = "{apiVersion: v1alpha1, kind: HostnameConfig, hostname: w1}"
	autoName = "{apiVersion: v1alpha1, kind: HostnameConfig, auto: stable}"
)

var sameMeaning = map[string]struct{ written, clean []string }{
	"two documents":         {[]string{gold + "\n---\n" + volume}, []string{gold, volume}},
	"stray markers":         {[]string{"---\n---\n" + gold + "\n---\n# later\n---\n" + volume + "\n---\n"}, []string{gold, volume}},
	"two main documents":    {[]string{gold + "\n---\n" + oldName}, []string{gold, oldName}},
	"indented in a program": {[]string{"\n    " + gold + "\n    ---\n    " + volume + "\n  "}, []string{gold, volume}},
	"nothing":               {[]string{"", " \n\t", "# later", "{}", "[]", "null", "machine:"}, nil},
	"a deletion":            {[]string{gold, ungild}, nil},
	"a needless deletion":   {[]string{ungild, "cluster: {etcd: {extraArgs: {$patch: delete}}}"}, nil},
	"a deleted document":    {[]string{volume, "{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, $patch: delete}"}, nil},
	"an absent document":    {[]string{"{apiVersion: v1alpha1, kind: VolumeConfig, name: STATE, provisioning: {$patch: delete}}"}, nil},
	"a deleted item": {
		[]string{"cluster: {inlineManifests: [{name: a, contents: x}, {name: b, contents: x}]}", "cluster: {inlineManifests: [{name: a, $patch: delete}]}"},
		[]string{"cluster: {inlineManifests: [{name: b, contents: x}]}"},
	},
	"a JSON Patch in YAML":       {[]string{volume, "- op: add\n  path: /machine/nodeLabels\n  value: {tier: gold}"}, []string{volume, gold}},
	"an addition with no parent": {[]string{`[{"op":"add","path":"/machine/network/hostname","value":"w1"}]`}, []string{oldName}},
	"an escaped slash":           {[]string{"machine: {nodeLabels: {tier: gold, lab/rack: a}}", `[{"op":"remove","path":"/machine/nodeLabels/lab~1rack"}]`}, []string{gold}},
	"a replaced disk":            {[]string{"[{op: replace, path: /machine/install/disk, value: /dev/vda}]"}, []string{"machine: {install: {disk: /dev/vda}}"}},
	"a version-like label":       {[]string{"[{op: add, path: /machine/nodeLabels/v, value: 1.10}]"}, []string{`machine: {nodeLabels: {v: "1.10"}}`}},
	"JSON":                       {[]string{"{\n\t\"machine\": {\n\t\t\"nodeLabels\":{\"tier\":\"gold\"}}\n}"}, []string{gold}},
	"JSON with surrogates":       {[]string{`{"machine":{"nodeAnnotations":{"a\/b":"\ud83d\ude00"}}}`}, []string{"machine: {nodeAnnotations: {a/b: 😀}}"}},
	"a byte order mark":          {[]string{"\ufeff" + gold}, []string{gold}},
	"Windows line endings":       {[]string{"machine:\r\n  nodeAnnotations:\r\n    a: |\r\n      b\r\n"}, []string{`machine: {nodeAnnotations: {a: "b\n"}}`}},
	"a merge key": {
		[]string{"machine: {nodeLabels: &l {tier: gold, a: b}, nodeAnnotations: {a: c, <<: *l}}"},
		[]string{"machine: {nodeLabels: {tier: gold, a: b}, nodeAnnotations: {tier: gold, a: c}}"},
	},
	"either form of hostname":    {[]string{oldName}, []string{newName}},
	"both forms of one hostname": {[]string{autoName, oldName, newName}, []string{newName}},
}

func TestPatchesThatMeanTheSameRenderTheSame(t *testing.T) {
	for name, test := range sameMeaning {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, text(t, "w", patches(test.clean...)), text(t, "w", patches(test.written...)))
		})
	}
}

var mistakes = map[string]string{
	"{\n// later\n\"machine\": {}}":                              "the text is not valid YAML: while parsing a flow mapping at line 1: line 3, column 10: did not find expected ',' or '}'",
	"machine:\n\tnodeLabels: {}":                                 "line 2 is indented with a tab, which YAML forbids; indent with spaces",
	"machine:\n  install:\n    disk: {{ disk }}":                 "a key (line 3) is not a plain string; templates such as {{ x }} are not expanded",
	"```yaml\nmachine: {}\n```":                                  "the text is not valid YAML: while scanning for the next token at line 1: found character that cannot start any token",
	"machine:\n  nodeAnnotations:\n    a: \"b\u00a0c\"\n   d: e": "the text is not valid YAML: while parsing a block mapping at line 2, column 3: line 4, column 4: did not find expected key",
	"machine: {certSANs: [*wild]}":                               "the text is not valid YAML: line 1, column 23: unknown anchor referenced",
	"@patches/tier.yaml":                                         "this is the name of a file; pass the file's contents, not its path",
	"patches/tier.yaml":                                          "this is the name of a file; pass the file's contents, not its path",
	"machine:\n  nodeLables:\n    a: b":                          "machine.nodeLables (line 2) is not a field of Talos's config; did you mean nodeLabels?",
	"machine: {nodeLables: {tier: {$patch: delete}}}":            "machine.nodeLables (line 1) is not a field of Talos's config; did you mean nodeLabels?",
	"machine: {instal: {}}":                                      "machine.instal (line 1) is not a field of Talos's config; did you mean install?",
	"machine: {certsans: []}":                                    "machine.certsans (line 1) is not a field of Talos's config; did you mean certSANs?",
	"machine: {emit: {}}":                                        "machine.emit (line 1) is not a field of Talos's config; check its spelling and indentation",
	"nodeLabels: {}":                                             "nodeLabels (line 1) is not a field of Talos's config; did you mean machine.nodeLabels?",
	"{apiVersion: v1alpha1, kind: VolumConfig}":                  `the kind "VolumConfig" (line 1) is unknown; did you mean VolumeConfig?`,
	"{kind: HostnameConfig, hostname: a}":                        "the HostnameConfig document (line 1) needs apiVersion: v1alpha1",
	"{apiVersion: v1, kind: Secret, metadata: {}}":               "a document (line 1) is a Kubernetes object; put its text in cluster.inlineManifests",
	"machine:\n  install:\n    wipe: maybe":                      `machine.install.wipe (line 3) must be true or false, not "maybe"`,
	"machine: {certSANs: a.example}":                             `machine.certSANs (line 1) must be a list, not "a.example"`,
	"machine: {registries: {config: {a: {auth: pw1}}}}":          "machine.registries.config.a.auth (line 1) must be a mapping",
	"machine: {}\nmachine: {}":                                   "a key (line 2) occurs twice in its mapping; join the two, or part them with a line of ---",
	"[{op: delete, path: /machine}]":                             "an operation (line 1) has an unknown op; use one of add, remove, replace, move, copy, test",
	"[{op: add, path: /machine/nodeLables, value: {}}]":          "for node w, machine.nodeLables is not a field of Talos's config; did you mean nodeLabels?",
	"machine: {$patch: delete}":                                  "for node w, it removes the whole machine or cluster section; remove single settings",
	`[{"op":"remove","path":"/machine/nodeLabels/lab~1rack"}]`: "for node w, remove /machine/nodeLabels/lab~1rack (line 1) fails: " +
		"the config has no such place; correct the path, or give the patch only to nodes that have it",
	"cluster: {etcd: {extraArgs: {quota-backend-bytes: 1}}, proxy: {mode: ipvs}}": "for node w, Talos would refuse cluster.etcd.extraArgs.quota-backend-bytes: " +
		"etcd config is only allowed on control plane machines; move it to controlPlanePatches",
}

func TestAMistakeNamesItsPatchAndCause(t *testing.T) {
	for patch, want := range mistakes {
		t.Run(patch, func(t *testing.T) {
			require.Equal(t, "patches[1]: "+want, refusal(t, "w", patches(gold, patch, volume)))
		})
	}
}

func TestAVariableIsKeptWithAWarning(t *testing.T) {
	const advice = ", which the node gets as it is, since variables are not expanded; if you meant a value, put it in from your program"
	written := "machine: {env: {PS1: '${USER}'}}"
	require.Contains(t, text(t, "w", patches(written)), "${USER}")

	script := "machine: {files: [{path: /var/x, op: create, content: '${X}'}]}"
	spec := newSpec(patches(gold, written, script, written), secretPatch("machine: {env: {A: '${hunter2}'}}"))
	require.Equal(t, []string{
		"patches[1]: machine.env.PS1 (line 1) holds a ${variable}" + advice,
		"patches[4]: machine.env[secret] (line 1) holds a ${variable}" + advice,
	}, render.Warnings(spec.Patches))
}

func TestAllPatchesAreCheckedAtOnce(t *testing.T) {
	_, err := render.New(newSpec(patches("@a", gold, "b: c")), secrets())
	faults := render.Faults(fmt.Errorf("check: %w", err))
	require.Len(t, faults, 2)
	require.Equal(t, []string{"patches[0]", "patches[2]"}, []string{faults[0].Path, faults[1].Path})
}

func TestTextInFilesReachesTheNodeUnchanged(t *testing.T) {
	for _, content := range []string{"a:\n\tb ${X}\n", "\tall:\n\t\tx\n", "  indented\nless\n", "\n\nlate", "end \n\n\n", "---\na\r\nb", "12:30:45", "off", "a\u2028b\n"} {
		quoted, err := json.Marshal(content)
		require.NoError(t, err)
		config := rendered(t, "cp", patches(
			fmt.Sprintf("machine: {files: [{path: /var/x, op: create, permissions: 0o644, content: %s}]}", quoted),
			fmt.Sprintf("[{op: add, path: /cluster/inlineManifests/-, value: {name: a, contents: %s}}]", quoted)))

		loaded, err := configloader.NewFromBytes(marked(t, config, cluster.Mark{Owner: "us"}).Data)
		require.NoError(t, err)
		require.Equal(t, content, loaded.RawV1Alpha1().MachineConfig.MachineFiles[0].FileContent)
		require.EqualValues(t, 0o644, loaded.RawV1Alpha1().MachineConfig.MachineFiles[0].FilePermissions)
		// Talos itself trims the start of a manifest.
		require.Equal(t, strings.TrimLeft(content, "\t\n"), loaded.Cluster().InlineManifests()[0].Contents())
	}
}

func TestTwoNamesForOneMachineNameBothPatches(t *testing.T) {
	require.Equal(t,
		`patches[1]: for node w, it sets HostnameConfig.hostname to "w1", but patches[0] sets machine.network.hostname to "w2"; keep one of the two`,
		refusal(t, "w", patches("machine: {network: {hostname: w2}}", newName)))
}

func TestWhatWouldCrashTheAPIServerIsRefused(t *testing.T) {
	volume := "cluster: {apiServer: {extraVolumes: [{hostPath: /var/a, mountPath: /a}]}}"
	require.Equal(t, `patches[1]: for node cp, cluster.apiServer.extraVolumes lists "/a" twice, `+
		`which would crash the API server; a patch's list is added to what is there, so leave out that duplicate`,
		refusal(t, "cp", patches(volume, volume)))
	require.Contains(t, refusal(t, "cp", patches("cluster: {apiServer: {extraArgs: {etcd-servers: x}}}")), "extraArgs.etcd-servers is an argument that Talos sets itself")
}

func TestWhatWouldKeepTheKubeletFromStartingIsRefused(t *testing.T) {
	setting := func(text string) option { return patches("machine: {kubelet: {extraConfig: {" + text + "}}}") }
	require.Contains(t, text(t, "w", setting(`maxPods: 250, serverTLSBootstrap: true, shutdownGracePeriod: 30s, memoryThrottlingFactor: 0.8, kubeReserved: {cpu: "1"}, featureGates: {A: true}`)), "maxPods: 250")
	for written, want := range map[string]string{
		`maxPods: "250"`:             "maxPods must be a number",
		`serverTLSBootstrap: "true"`: "serverTLSBootstrap must be true or false",
		`shutdownGracePeriod: 30`:    "shutdownGracePeriod must be a duration such as 30s",
		`kubeReserved: {cpu: 1}`:     "kubeReserved must be a mapping whose values are each a string",
		`maxpods: 250`:               "maxpods has a key that the kubelet does not know",
	} {
		require.Regexp(t, `^patches\[0\]: for node w, machine.kubelet.extraConfig.`+want, refusal(t, "w", setting(written)))
	}
}

func TestADocumentThatTheNodeIsTooOldForIsRefused(t *testing.T) {
	environment := patches("{apiVersion: v1alpha1, kind: EnvironmentConfig, variables: {A: b}}")
	require.Contains(t, text(t, "w", environment), "EnvironmentConfig")
	require.Contains(t, refusal(t, "w", environment, func(s *cluster.Spec) { s.TalosVersion = version("1.12.6") }), "EnvironmentConfig came with Talos 1.13")
}

func TestErrorsQuoteNothingFromASecretPatch(t *testing.T) {
	for _, patch := range []string{
		"machine: {hunter2: x}", "machine: {install: {wipe: hunter2}}", "machine: {nodeLabels: {a: hunter2!}}", "machine: {nodeLabels: {hunter2!/x: b}}",
		"machine: {nodeTaints: {a: 'x:hunter2'}}", "machine: *hunter2", "machine: !hunter2 x", "hunter2", "machine: {env: {hunter2: [x]}}",
		"cluster: {clusterName: hunter2}", "machine: {kubelet: {image: 'a:hunter2'}}", "[{op: remove, path: /machine/env/hunter2}]",
		"cluster: {network: {cni: {name: custom, urls: ['https://hunter2:port']}}}", "{apiVersion: v1alpha1, kind: hunter2}",
		"{apiVersion: v1alpha1, kind: VolumeConfig, name: hunter2}", "cluster: {controlPlane: {endpoint: 'https://hunter2'}}",
	} {
		require.NotContains(t, refusal(t, "cp", secretPatch(patch)), "hunter2", patch)
	}
}

func manifestPatch(size int) string {
	const head, line = "cluster:\n  inlineManifests:\n  - name: big\n    contents: |\n", "      key: some value that fills a line\n"
	body := head + strings.Repeat(line, (size-len(head))/len(line))
	return body + strings.Repeat("\n", size-len(body))
}

func TestPatchesMayFillTheLimitButNotPassIt(t *testing.T) {
	require.Greater(t, len(text(t, "cp", patches(manifestPatch(render.MaxPatchBytes)))), render.MaxPatchBytes)
	require.Contains(t, refusal(t, "cp", patches(manifestPatch(render.MaxPatchBytes+1))), "the limit is 4 MiB")
	require.Contains(t, refusal(t, "cp", patches(gold, manifestPatch(render.MaxPatchBytes))), "patches[1]: for node cp, the patches of one node come to")
}

func TestAliasBombsAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	require.Contains(t, refusal(t, "w", patches(bomb)), "its YAML aliases expand to more than")
	require.Contains(t, refusal(t, "w", patches("a: &a "+strings.Repeat("x", 1<<20)+"\nb: [*a, *a, *a, *a, *a]")), "its YAML aliases expand to more than")
	require.Contains(t, refusal(t, "w", patches("machine: &m {pods: [*m]}")), "an alias contains itself")
}

func FuzzPatch(f *testing.F) {
	seeds := []string{
		"machine: {network: {interfaces: [null]}, kubelet: {extraConfig: {a: {1: 2024-01-01, b: .inf}}}}",
		"cluster: {apiServer: {admissionControl: [null], extraArgs: {a: '', b: [c]}}}",
	}
	for _, test := range sameMeaning {
		seeds = append(seeds, strings.Join(test.written, "\n---\n"))
	}
	for patch := range mistakes {
		seeds = append(seeds, patch)
	}
	fuzztest.Seed(f, 2000, seeds...)
	plain := rendered(f, "cp")

	f.Fuzz(func(t *testing.T, patch string) {
		config, err := tryRendering(cluster.Rendering{Node: "cp"}, patches(patch))
		if err != nil {
			require.NotContains(t, err.Error(), secrets().Bundle().Cluster.Secret)
			return
		}
		sent := marked(t, config, cluster.Mark{Owner: "us"})
		require.Equal(t, config.Hash, sent.Hash)
		_, err = configloader.NewFromBytes(sent.Data)
		require.NoError(t, err)
		require.Equal(t, config.Hash != plain.Hash, len(render.Diff(plain, config).Lines) > 0)
	})
}
