package render_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func loaded(t *testing.T, config *cluster.Config) *v1alpha1.Config {
	t.Helper()
	provider, err := configloader.NewFromBytes(config.Data)
	require.NoError(t, err)
	return provider.RawV1Alpha1()
}

func TestAPatchMayRepeatAnInputButNotContradictIt(t *testing.T) {
	inputs := []option{labelled("tier", "gold"), everyNode(func(n *cluster.Node) {
		n.Hostname, n.InstallDisk = "w1", "/dev/vda"
		n.Taints = []cluster.Taint{{Key: "gpu", Effect: "NoSchedule"}}
	}), func(s *cluster.Spec) { s.CNI, s.Installer.Repository = cluster.NoCNI, "example.com/installer" }}

	for _, test := range []struct{ patch, same, other, input string }{
		{"machine: {network: {hostname: %s}}", "w1", "w2", `nodes["cp"].hostname is "w1"`},
		{"{apiVersion: v1alpha1, kind: HostnameConfig, %s}", "hostname: w1", "auto: stable", `nodes["cp"].hostname is "w1"`},
		{"machine: {nodeLabels: {tier: %s}}", "gold", "tin", `nodes["cp"].labels["tier"] is "gold"`},
		{"machine: {nodeTaints: {gpu: '%s'}}", ":NoSchedule", "NoExecute", `nodes["cp"].taints["gpu"] is "NoSchedule"`},
		{"[{op: replace, path: /machine/install/disk, value: %s}]", "/dev/vda", "/dev/vdb", `nodes["cp"].installDisk is "/dev/vda"`},
		{"machine: {install: {%s}}", "disk: /dev/vda", "diskSelector: {type: ssd}", `nodes["cp"].installDisk`},
		{"cluster: {network: {cni: {name: %s}}}", "none", "flannel", `cni is "none"`},
		{"cluster: {controlPlane: {endpoint: '%s'}}", "https://192.0.2.1:6443/", "https://192.0.2.2:6443", `kubernetesEndpoint is "https://192.0.2.1:6443"`},
		{"cluster: {clusterName: %s}", "home", "away", `clusterName is "home"`},
		{"machine: {type: %s}", "controlplane", "init", `nodes["cp"].role is "controlplane"`},
		{"machine: {token: %s}", secrets().Bundle().TrustdInfo.Token, "abcdef.0123456789abcdef", "comes from secretsYaml"},
		{"cluster: {scheduler: {image: 'registry.k8s.io/kube-scheduler:%s'}}", "v1.35.2", "v1.35.1", "kubernetesVersion is v1.35.2"},
		{"machine: {install: {image: 'example.com/installer:%s'}}", "v1.13.9", "v1.13.0", "talosVersion is v1.13.9"},
		{"machine: {install: {image: '%s/installer'}}", "example.com", "example.org", `installerImage choose "example.com/installer"`},
		{"machine: {nodeAnnotations: {%s}}", "", "talos-native/owner: me", "use another prefix"},
	} {
		t.Run(test.patch, func(t *testing.T) {
			require.Equal(t, text(t, "cp", inputs...), text(t, "cp", append(inputs, patches(fmt.Sprintf(test.patch, test.same)))...))
			message := refusal(t, "cp", append(inputs, patches("{}", fmt.Sprintf(test.patch, test.other), "{}"))...)
			require.True(t, strings.HasPrefix(message, "patches[1]: for node cp, "), message)
			require.Contains(t, message, test.input)
			require.NotContains(t, message, "\n")
		})
	}
}

func TestPlaceholderSecretsConflictWithNoPatch(t *testing.T) {
	renderer, err := render.New(newSpec(patches("machine: {token: abcdef.0123456789abcdef}")), pki.Placeholder())
	require.NoError(t, err)
	_, err = renderer.Render(cluster.Rendering{Node: "cp"})
	require.NoError(t, err)
}

func TestPatchesApplyFromTheClusterToTheNode(t *testing.T) {
	label := func(value string) []cluster.Patch {
		return []cluster.Patch{{Text: fmt.Sprintf("machine: {nodeLabels: {last: %s, %[1]s: x}}", value)}}
	}
	config := rendered(t, "w", everyNode(func(n *cluster.Node) { n.Patches = label("node") }), func(s *cluster.Spec) {
		s.Patches, s.ControlPlanePatches, s.WorkerPatches = label("cluster"), label("controlplane"), label("worker")
	})
	require.Equal(t, map[string]string{"last": "node", "cluster": "x", "worker": "x", "node": "x"}, loaded(t, config).MachineConfig.MachineNodeLabels)
}

func TestADeclaredLabelGoesOnlyIfAPatchNamesIt(t *testing.T) {
	require.Equal(t, text(t, "w"), text(t, "w", labelled("tier", "gold"), patches(ungild)))
	require.Equal(t, text(t, "w", labelled("a", "b"), patches(gold)),
		text(t, "w", labelled("a", "b"), patches("[{op: add, path: /machine/nodeLabels, value: {tier: gold}}]")))
}

func TestAMachineIsNamedByItsKeyUnlessAPatchSaysOtherwise(t *testing.T) {
	require.Equal(t, "w", rendered(t, "w").Hostname)
	require.Equal(t, "w1", rendered(t, "w", patches(oldName)).Hostname)
	require.Empty(t, rendered(t, "w", patches(autoName)).Hostname)
	require.Empty(t, rendered(t, "w", patches("{apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}")).Hostname)
	require.Equal(t, "w", rendered(t, "w", patches("machine: {features: {stableHostname: true}}")).Hostname)
}

func TestTheObservedDiskAppliesOnlyIfNobodyChoseOne(t *testing.T) {
	observed := cluster.Rendering{Node: "w", InstallDisk: "/dev/nvme0n1"}
	facts := func(c *cluster.Config) []any { return []any{c.InstallDisk, c.NeedsDisk} }

	require.Equal(t, []any{render.PlaceholderDisk, true}, facts(rendered(t, "w")))
	require.Equal(t, []any{"/dev/nvme0n1", true}, facts(renderedAs(t, observed)))
	require.Equal(t, []any{"/dev/sdb", false}, facts(renderedAs(t, observed, patches("machine: {install: {disk: /dev/sdb}}"))))
	require.Equal(t, []any{"", false}, facts(renderedAs(t, observed, patches("machine: {install: {diskSelector: {type: ssd}}}"))))
}

func TestAnImageThatIsNoReferenceIsKeptOnlyAtTheDeclaredVersion(t *testing.T) {
	// A machine that boots from a disk image never pulls its installer.
	const image = "https://mirror.example/installer"
	require.Equal(t, image+":v1.13.9", rendered(t, "w", patches("machine: {install: {image: '"+image+":v1.13.9'}}")).InstallerImage)
	require.Contains(t, refusal(t, "w", patches("machine: {install: {image: '"+image+":v1.12.6'}}")), "which is not an image reference")
}

func TestAMirroredImageFollowsAnUpgrade(t *testing.T) {
	mirror := patches("machine: {kubelet: {image: 'mirror.example:5000/kubelet:v1.35.2-slim@sha256:abcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcd'}, install: {image: mirror.example/installer}}")
	halfway := cluster.AllAt(version("1.34.5"))
	halfway[cluster.APIServer] = version("1.35.2")

	config := renderedAs(t, cluster.Rendering{Node: "cp", Components: halfway, InstallerImage: "pinned.example/installer:v1.13.9"}, mirror)
	require.Equal(t, halfway, config.Components)
	require.Equal(t, "mirror.example:5000/kubelet:v1.34.5-slim", loaded(t, config).MachineConfig.MachineKubelet.KubeletImage)
	require.Equal(t, "mirror.example/installer:v1.13.9", config.InstallerImage)
	require.Contains(t, text(t, "cp", mirror), "kubelet:v1.35.2-slim@sha256:abcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcd")

	worker := renderedAs(t, cluster.Rendering{Node: "w", Components: halfway, InstallerImage: "pinned.example/installer:v1.13.9"})
	require.Equal(t, cluster.Components{cluster.Kubelet: version("1.34.5")}, worker.Components)
	require.Equal(t, "pinned.example/installer:v1.13.9", worker.InstallerImage)
}

func TestTokensOutliveAChangeOfEndpoint(t *testing.T) {
	const first, second = "https://192.0.2.11:6443", "https://192.0.2.1:6443"
	require.NotContains(t, text(t, "cp"), "service-account-issuer")

	config := renderedAs(t, cluster.Rendering{Node: "cp", Endpoint: second, Issuer: first})
	require.Equal(t, []string{second, first}, []string{config.Endpoint, config.Issuer})
	require.Equal(t, map[string][]string{"service-account-issuer": {first}, "api-audiences": {first}}, loaded(t, config).Cluster().APIServer().ExtraArgs())
}

func TestAPrivateAddressIsAdvertisedAndCertified(t *testing.T) {
	private := everyNode(func(n *cluster.Node) { n.PrivateAddress = cluster.Address{Host: "10.0.1.2"} })
	config := loaded(t, rendered(t, "cp", private, func(s *cluster.Spec) { s.KubeconfigEndpoint = "https://k8s.example" }))
	require.Equal(t, []string{"10.0.1.2/32"}, config.Machine().Kubelet().NodeIP().ValidSubnets())
	require.Equal(t, []string{"10.0.1.2/32"}, config.Cluster().Etcd().AdvertisedSubnets())
	require.ElementsMatch(t, []string{"192.0.2.11", "10.0.1.2", "192.0.2.1", "k8s.example"}, config.MachineConfig.MachineCertSANs)
	require.ElementsMatch(t, config.MachineConfig.MachineCertSANs, config.Cluster().CertSANs())

	subnets := "machine: {kubelet: {nodeIP: {validSubnets: [%s]}}}"
	require.NotRegexp(t, `\.\d+/32`, text(t, "w", private, patches(fmt.Sprintf(subnets, "10.0.0.0/8"))))
	require.Contains(t, refusal(t, "w", private, patches(fmt.Sprintf(subnets, "192.0.2.0/24"))), `patches[0]: for node w, machine.kubelet.nodeIP.validSubnets leaves out nodes["w"].privateAddress`)
}

func TestAWorkerLeavesToTheProviderWhatItsKubeletMayNotWrite(t *testing.T) {
	options := []option{
		labelled("node-role.kubernetes.io/db", ""),
		everyNode(func(n *cluster.Node) { n.Taints = []cluster.Taint{{Key: "db", Value: "only", Effect: "NoSchedule"}} }),
		patches("machine: {nodeLabels: {x.k8s.io/a: b, node.kubernetes.io/pool: a, topology.kubernetes.io/zone: z}, nodeTaints: {gpu: NoExecute}}"),
	}
	worker := rendered(t, "w", options...)
	require.Equal(t, cluster.Extras{
		Labels: map[string]string{"node-role.kubernetes.io/db": "", "x.k8s.io/a": "b"},
		Taints: []cluster.Taint{{Key: "db", Value: "only", Effect: "NoSchedule"}, {Key: "gpu", Effect: "NoExecute"}},
	}, worker.Extras)
	machine := loaded(t, worker).MachineConfig
	require.Equal(t, map[string]string{"node.kubernetes.io/pool": "a", "topology.kubernetes.io/zone": "z"}, machine.MachineNodeLabels)
	require.Empty(t, machine.MachineNodeTaints)
	require.Len(t, machine.MachineKubelet.KubeletExtraConfig.Object["registerWithTaints"], 2)

	controlPlane := rendered(t, "cp", options...)
	require.Zero(t, controlPlane.Extras)
	require.Equal(t, map[string]string{"db": "only:NoSchedule", "gpu": "NoExecute"}, loaded(t, controlPlane).MachineConfig.MachineNodeTaints)
}

func TestTheEncryptionKeyKeepsItsFieldOnTalos114(t *testing.T) {
	before := rendered(t, "cp")
	after := rendered(t, "cp", func(s *cluster.Spec) { s.TalosVersion = version("1.14.0") })
	require.Equal(t, secrets().Bundle().Secrets.SecretboxEncryptionSecret, loaded(t, after).ClusterConfig.ClusterSecretboxEncryptionSecret)
	lines := render.Diff(before, after).Lines
	require.Len(t, lines, 1)
	require.Contains(t, lines[0], "~ machine.install.image")
}

func TestAnOlderClusterKeepsItsAESKey(t *testing.T) {
	old, err := pki.Parse(strings.Replace(secrets().YAML(), "secretboxencryptionsecret", "aescbcencryptionsecret", 1))
	require.NoError(t, err)
	renderer, err := render.New(newSpec(), old)
	require.NoError(t, err)
	config, err := renderer.Render(cluster.Rendering{Node: "cp"})
	require.NoError(t, err)
	require.Equal(t, old.Bundle().Secrets.AESCBCEncryptionSecret, loaded(t, config).ClusterConfig.ClusterAESCBCEncryptionSecret)
}

func workers(count int) option {
	return func(spec *cluster.Spec) {
		for i := range count {
			spec.Nodes[fmt.Sprint("w", i)] = cluster.Node{Role: cluster.Worker, Address: cluster.Address{Host: fmt.Sprintf("w%d.example", i)}}
		}
	}
}

func TestRenderingOtherNodesLeavesNoTrace(t *testing.T) {
	route := patches(
		"machine: {certSANs: [a.example, 192.0.2.21], network: {interfaces: [{interface: eth0, routes: [{network: 10.9.0.0/16}]}]}}",
		"machine: {network: {interfaces: [{interface: eth0, addresses: [10.0.0.2/8]}]}}")
	spec := newSpec(route, workers(20))
	renderer, err := render.New(spec, secrets())
	require.NoError(t, err)
	var group errgroup.Group
	for _, name := range spec.Names(cluster.Worker)[1:] {
		group.Go(func() error { _, err := renderer.Render(cluster.Rendering{Node: name}); return err })
	}
	require.NoError(t, group.Wait())

	config, err := renderer.Render(cluster.Rendering{Node: "w"})
	require.NoError(t, err)
	require.Equal(t, text(t, "w", route), string(config.Data))
	for _, once := range []string{"10.9.0.0/16", "10.0.0.2/8", "a.example", "192.0.2.21"} {
		require.Equal(t, 1, strings.Count(string(config.Data), once), once)
	}
}

func TestOneMistakeForManyNodesIsOneFault(t *testing.T) {
	spec := newSpec(workers(5), patches("cluster: {clusterName: away}"))
	renderer, err := render.New(spec, secrets())
	require.NoError(t, err)
	var errs []error
	for name := range spec.Nodes {
		_, err := renderer.Render(cluster.Rendering{Node: name})
		errs = append(errs, err)
	}
	faults := render.Faults(errors.Join(errs...))
	require.Len(t, faults, 1)
	require.Contains(t, faults[0].Error(), "patches[0]: for nodes cp, w, w0, w1, w2, w3 and w4, it sets cluster.clusterName")
}

func BenchmarkRender500Nodes(b *testing.B) {
	spec := newSpec(workers(498), patches(gold, volume))
	for b.Loop() {
		renderer, err := render.New(spec, secrets())
		require.NoError(b, err)
		for name := range spec.Nodes {
			_, err := renderer.Render(cluster.Rendering{Node: name})
			require.NoError(b, err)
		}
	}
}
