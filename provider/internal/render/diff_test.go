package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func login(password string) option {
	return patches("machine: {registries: {config: {r.example: {auth: {username: me, password: " + password + "}}}}}")
}

func TestADiffShowsEveryPathButOnlySafeValues(t *testing.T) {
	change := render.Diff(
		rendered(t, "w", labelled("tier", "tin"), login("hunter2"), patches("machine: {sysctls: {vm.swappiness: 1}}")),
		rendered(t, "w", labelled("tier", "gold"), login("hunter3"), patches(volume, "machine: {kubelet: {extraArgs: {token: hunter4}}}")))
	require.Equal(t, []string{
		`+ VolumeConfig["EPHEMERAL"].provisioning.maxSize: 37GiB`,
		"+ machine.kubelet.extraArgs.token",
		"~ machine.nodeLabels.tier: tin -> gold",
		`~ machine.registries.config["r.example"].auth.password`,
		`- machine.sysctls["vm.swappiness"]`,
	}, change.Lines)
}

func TestNothingFromASecretPatchShowsOnEitherSide(t *testing.T) {
	public := rendered(t, "w", patches(gold, "machine: {certSANs: [a.example]}"))
	for _, patch := range []string{
		"machine: {nodeLabels: {tier: hunter2}}", "machine: {nodeLabels: {hunter2: x}}", "machine: {certSANs: [hunter2.example]}",
		"machine: {network: {hostname: hunter2}}", "machine: {nodeTaints: {hunter2: NoSchedule}}",
		"[{op: add, path: /machine/certSANs/-, value: hunter2}]", "[{op: add, path: /machine/sysctls, value: {hunter2: hunter2}}]",
		"{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: hunter2.example, username: a, password: b}",
		"machine: {network: {interfaces: [{interface: hunter2, dhcp: true}]}}", "machine: {pods: [{hunter2: {a: true}}]}",
	} {
		private := rendered(t, "w", secretPatch(patch))
		onNode := marked(t, private, cluster.Mark{Owner: "us"})
		for _, pair := range [][2]*cluster.Config{{public, private}, {private, public}, {onNode, public}} {
			change := render.Diff(pair[0], pair[1])
			require.NotEmpty(t, change.Lines)
			require.NotContains(t, strings.Join(append(change.Lines, change.Reboot...), "\n")+asPatch(pair[0], pair[1]), "hunter2", patch)
		}
	}
}

func TestAChangeIsClassedByItsPaths(t *testing.T) {
	for patch, want := range map[string]cluster.Change{
		gold:                                   {Harmless: true},
		"machine: {install: {disk: /dev/vdb}}": {Harmless: true},
		"machine: {sysctls: {net.core.somaxconn: 1}}":                    {},
		"machine: {features: {hostDNS: {resolveMemberNames: true}}}":     {},
		"machine: {kubelet: {extraConfig: {evictionHard: {}}}}":          {},
		"machine: {kubelet: {extraArgs: {v: ''}}}":                       {},
		"machine: {features: {diskQuotaSupport: false}, env: {A: b}}":    {Reboot: []string{"machine.env.A", "machine.features.diskQuotaSupport"}},
		"machine: {network: {interfaces: [{interface: eth0, mtu: 99}]}}": {Network: true},
		"{apiVersion: v1alpha1, kind: DHCPv4Config, name: eth0}":         {Network: true},
	} {
		change := render.Diff(rendered(t, "w"), rendered(t, "w", patches(patch)))
		require.NotEmpty(t, change.Lines, patch)
		change.Lines = nil
		require.Equal(t, want, change, patch)
	}
}

func TestAChangeFromAnUnreadConfigIsNotHarmless(t *testing.T) {
	want := rendered(t, "w")
	require.Zero(t, render.Diff(&cluster.Config{Hash: "other"}, want))
	require.Equal(t, cluster.Change{Harmless: true}, render.Diff(&cluster.Config{Hash: want.Hash}, want))
}

func TestTheMarkIsReadBackAndIsNoChange(t *testing.T) {
	config := rendered(t, "cp", patches("machine: {nodeAnnotations: {mine: x}}"))
	first := marked(t, config, cluster.Mark{Owner: "us", NodesToken: "0123", Trial: "true"})
	second := marked(t, first, cluster.Mark{Owner: "them", Contract: "1.10"})

	require.Equal(t, cluster.Mark{Owner: "us", NodesToken: "0123", Trial: "true"}, first.Mark)
	require.Equal(t, cluster.Mark{Owner: "them", Contract: "1.10"}, second.Mark)
	require.Equal(t, config.Hash, second.Hash)
	require.Equal(t, string(config.Data), string(marked(t, second, cluster.Mark{}).Data))
}

func TestInspectReadsWhatMachineryCannot(t *testing.T) {
	config := rendered(t, "cp", patches("cluster: {proxy: {disabled: true}, controlPlane: {localAPIServerPort: 7443}}"), func(s *cluster.Spec) { s.CNI = cluster.NoCNI })
	newer := inspected(t, []byte("# edited\n"+string(config.Data)+"---\napiVersion: v1alpha1\nkind: FutureConfig\nparams: {a: b}\n"))

	require.Equal(t, []any{cluster.ControlPlane, "home", 7443, false, false, true},
		[]any{newer.Role, newer.ClusterName, newer.APIPort, newer.HasCNI, newer.HasProxy, newer.HasCoreDNS})
	require.Equal(t, []string{"- FutureConfig.params.a"}, render.Diff(newer, config).Lines)
	require.Equal(t, newer.Hash, marked(t, newer, cluster.Mark{Owner: "us"}).Hash)
}

func TestTheManifestsHashFollowsOnlyTheirSources(t *testing.T) {
	plain := rendered(t, "cp").Manifests
	require.Equal(t, plain, rendered(t, "cp", patches(gold)).Manifests)
	require.NotEqual(t, plain, rendered(t, "cp", patches("cluster: {inlineManifests: [{name: a, contents: b}]}")).Manifests)
}

func TestAsPatchTurnsOurConfigIntoTheNodes(t *testing.T) {
	ours := []option{labelled("tier", "tin"), patches("machine: {sysctls: {a: b}, certSANs: [ours.example]}", volume)}
	have := rendered(t, "cp", patches(autoName, "machine: {certSANs: [theirs.example], sysctls: {c: '1'}, features: {diskQuotaSupport: false}}",
		"{apiVersion: v1alpha1, kind: DHCPv4Config, name: eth0}", "cluster: {apiServer: {admissionControl: {$patch: delete}}}"))

	patch := asPatch(have, rendered(t, "cp", ours...))
	require.Equal(t, have.Hash, rendered(t, "cp", append(ours, patches(patch))...).Hash, patch)
	require.Empty(t, asPatch(have, have))
}

func TestAWithheldValueCannotBePastedBack(t *testing.T) {
	patch := asPatch(rendered(t, "w", login("hunter2")), rendered(t, "w"))
	require.NotContains(t, patch, "hunter2")
	require.Contains(t, refusal(t, "w", patches(patch)), "auth.password (line 6) still says <copy from the node>")
}
