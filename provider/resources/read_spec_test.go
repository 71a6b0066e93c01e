package resources

import (
	"fmt"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// inputsOf lays some YAML over the inputs of the smallest valid cluster.
func inputsOf(t *testing.T, text string) inferx.Input {
	t.Helper()
	var plain map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(`{talosVersion: v1.13.9, kubernetesVersion: v1.36.3, nodes: {cp: {role: controlplane, address: 192.0.2.1}}}`), &plain))
	require.NoError(t, yaml.Unmarshal([]byte(text), &plain))
	return inferx.NewInput(resource.FromResourcePropertyMap(resource.NewPropertyMapFromMap(plain)))
}

func withNode(fields string) string {
	return `nodes: {cp: {role: controlplane, address: 192.0.2.1}, w: {role: worker, ` + fields + `}}`
}

func TestBadInputNamesPathCauseAndRemedy(t *testing.T) {
	for inputs, want := range map[string]string{
		`nodes: {}`: `nodes: there is no control plane; give at least one node the role controlplane`,
		`nodes: {a: {role: master, address: 192.0.2.1}}`:          `nodes.a.role: "master" is not a choice here; use one of controlplane, worker`,
		`nodes: {CP_1: {role: controlplane, address: 192.0.2.1}}`: `nodes.CP_1: the name becomes the hostname, and Kubernetes would reject it; ` + hostnameRemedy + `, or set hostname`,
		`waitFor: healthy`:                    `waitFor: "healthy" is not a health level; use one of talos, etcd, api, registered, ready`,
		`onDestroy: wipe`:                     `onDestroy: "wipe" is not a choice here; use one of reset, leave`,
		`timeouts: {boot: 10}`:                `timeouts.boot: "10" is not a duration above zero; give one such as 90s, 10m or 1h30m`,
		`timeouts: {drain: -1s}`:              `timeouts.drain: "-1s" is not a duration above zero; give one such as 90s, 10m or 1h30m`,
		`rollout: {maxUnavailableWorkers: 0}`: `rollout.maxUnavailableWorkers: with 0 no worker could ever be updated; give 1 or more`,
		`talosVersion: v1.13`:                 `talosVersion: "v1.13" is not a version; give all three numbers, as in v1.2.3`,
		`talosVersion: v1.9.0`:                `talosVersion: this provider does not support Talos v1.9.0; use a release from 1.10 to 1.14`,
		`talosVersion: v1.12.6`:               `kubernetesVersion: v1.36.3 is outside the range that Talos 1.12 runs, which is Kubernetes 1.30 to 1.35; choose a version in that range, or another talosVersion`,
		`{talosVersion: v1.12.6, kubernetesVersion: v1.35.0, configContract: v1.13}`: `configContract: 1.13 is newer than talosVersion v1.12.6, which would reject such a config; set v1.12 or older`,
		`{talosVersion: v1.14.0, configContract: v1.14}`:                             `configContract: this provider generates config defaults up to Talos 1.13, which newer releases accept too; set v1.13 or leave it out`,
		`installerImage: "ghcr.io/siderolabs/installer:v1.13.9"`:                     `installerImage: "ghcr.io/siderolabs/installer:v1.13.9" is not an image repository; give one such as ghcr.io/siderolabs/installer, with no tag or digest, since talosVersion is the tag`,
		`installerImage: siderolabs/installer`:                                       `installerImage: "siderolabs/installer" names no registry; put its host in front, such as docker.io/`,
		`{installerImage: "registry.example:5000/installer", secureBoot: true}`:      `secureBoot: it chooses an Image Factory installer, but installerImage names another; remove one of the two`,
		`patches: [7]`:                          `patches[0]: this is not a patch; give an object, or YAML as a string (for a file, its contents)`,
		withNode(`address: " 192.0.2.1:50000"`): `nodes.w.address: 192.0.2.1 is also nodes.cp.address; give each node its own machine's address`,
		withNode(`address: 192.0.2.2, maintenanceAddress: 192.0.2.1`):                                                        `nodes.w.maintenanceAddress: 192.0.2.1 is also nodes.cp.address; give each node its own, and remove it from a node that is already configured`,
		withNode(`address: "192.0.2.1:50001"`):                                                                               `nodes.w.address: 192.0.2.1 is also nodes.cp.address; behind port forwarding, also give each node the privateAddress at which the others reach it`,
		withNode(`address: 192.0.2.2, talosVersion: v1.12.6`):                                                                `nodes.w.talosVersion: kubernetesVersion v1.36.3 is outside the range that Talos 1.12 runs, which is Kubernetes 1.30 to 1.35; choose a version in that range, or another talosVersion`,
		`{talosVersion: v1.12.6, kubernetesVersion: v1.35.0, ` + withNode(`address: 192.0.2.2, talosVersion: v1.14.0`) + `}`: `nodes.w.talosVersion: v1.14.0 is more than one minor version from the cluster's v1.12.6; give a nearer release, or leave it out`,
		`{configContract: v1.13, kubernetesVersion: v1.35.0, ` + withNode(`address: 192.0.2.2, talosVersion: v1.12.6`) + `}`: `nodes.w.talosVersion: v1.12.6 would reject a config of configContract 1.13; set that to v1.12, or give a newer release`,
		withNode(`address: 192.0.2.2, hostname: cp`):                                                                         `nodes.w.hostname: cp is also nodes.cp; give each node its own hostname`,
		withNode(`address: 192.0.2.2, installDisk: sda`):                                                                     `nodes.w.installDisk: "sda" is not a disk; give its path under /dev, such as /dev/sda`,
		withNode(`address: 192.0.2.2, labels: {tier: "a b"}`):                                                                `nodes.w.labels.tier: "a b" is not a Kubernetes value; use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end`,
		withNode(`address: 192.0.2.2, taints: [{key: a, effect: Never}]`):                                                    `nodes.w.taints[0].effect: "Never" is not a choice here; use one of NoSchedule, PreferNoSchedule, NoExecute`,
	} {
		in := inputsOf(t, inputs)
		readSpec(in, "")
		require.EqualError(t, in.Faults().Err(), want, inputs)
	}
}

func TestSpellingsOfOneMeaningHaveOneFingerprint(t *testing.T) {
	for one, other := range map[string]string{
		`nodes: {a: {role: ControlPlane, address: " 192.0.2.1 "}}`:                                         `nodes: {a: {role: control-plane, address: "192.0.2.1:50000"}}`,
		`nodes: {a: {role: controlplane, address: "[2001:DB8:0::1]"}}`:                                     `nodes: {a: {role: controlplane, address: "2001:db8::1"}}`,
		`{talosVersion: 1.13.9, configContract: "1.13"}`:                                                   `{talosVersion: v1.13.9, configContract: v1.13.2}`,
		`kubernetesEndpoint: API.example.com`:                                                              `kubernetesEndpoint: "https://api.example.com:6443/"`,
		`{timeouts: {boot: 600s}, adopt: never, deletionProtection: false}`:                                `{rollout: {allowReboot: true, onDrainTimeout: fail}, patches: []}`,
		withNode(`address: 192.0.2.2, labels: {gpu: true}, macAddress: 52-54-00-AB-CD-EF`):                 `nodes: {cp: {role: controlplane, address: 192.0.2.1, labels: {}}, w: {role: worker, address: 192.0.2.2, labels: {gpu: "true"}, macAddress: "52:54:00:ab:cd:ef"}}`,
		withNode(`address: 192.0.2.2, taints: [{key: a, effect: NoExecute}, {key: b, effect: NoExecute}]`): withNode(`address: 192.0.2.2, taints: [{key: b, effect: noexecute}, {key: a, effect: NoExecute}]`),
		withNode(`address: 192.0.2.2, talosVersion: 1.13.9`):                                               withNode(`address: 192.0.2.2, reinstall: " "`),
		`{rollout: {drain: true, powerCycle: false, checks: []}, pruneManifests: false}`:                   `{}`,
		withNode(`address: 192.0.2.2, maintenanceAddress: 192.0.2.99`):                                     withNode(`address: 192.0.2.2`),
	} {
		a, b := inputsOf(t, one), inputsOf(t, other)
		require.Equal(t, fingerprint(readSpec(a, "")), fingerprint(readSpec(b, "")), one)
		require.Empty(t, append(a.Faults(), b.Faults()...))
	}
	require.NotEqual(t, fingerprint(readSpec(inputsOf(t, `cni: none`), "")), fingerprint(readSpec(inputsOf(t, `{}`), "")))
}

// Every Intent holds this hash of the Spec's JSON, so a change of it would update every
// stack. A new field needs the tag `json:",omitzero"` and a default of zero.
func TestTheFingerprintsOfTheFirstReleaseStay(t *testing.T) {
	const everything = `{clusterName: home, configContract: v1.12, kubernetesEndpoint: api.example, kubeconfigEndpoint: lb.example, cni: none, waitFor: api,
	  patches: [a], controlPlanePatches: [b], workerPatches: [c], installerImage: registry.example/installer, onDestroy: leave, deletionProtection: true, adopt: overwrite,
	  rollout: {maxUnavailableWorkers: 2}, timeouts: {boot: 1m}, backup: {to: "file:///backups"}, restore: {from: "file:///backups/a.db", id: one},
	  nodes: {cp: {role: controlplane, address: 192.0.2.1, privateAddress: 192.0.2.9, hostname: one, macAddress: "52:54:00:ab:cd:ef", instanceId: i,
	    installDisk: /dev/sda, labels: {a: b}, taints: [{key: a, effect: NoExecute}], patches: [d]}}}`
	for inputs, want := range map[string]string{`{}`: "79d89025ba8701cf", everything: "ae57c0f770668c3c"} {
		in := inputsOf(t, inputs)
		require.Equal(t, want, fingerprint(readSpec(in, "factory.example")), inputs)
		require.Empty(t, in.Faults())
	}
}

func TestUnusualClustersGetAWarning(t *testing.T) {
	const two = `nodes: {a: {role: controlplane, address: 192.0.2.1}, b: {role: controlplane, address: 192.0.2.2}}`
	for inputs, want := range map[string][]string{
		`{}`:                    nil,
		two:                     {"2 control planes survive no more failures than 1", "kubernetesEndpoint: it is not set"},
		`talosVersion: v1.14.0`: nil,
		withNode(`address: 192.0.2.2, hostname: cp.lab`): {"the same up to the first dot"},
	} {
		in := inputsOf(t, inputs)
		spec := readSpec(in, "")
		warnings := append(specWarnings(in, spec), endpointWarnings(in, spec, cluster.Pins{})...)
		require.Len(t, warnings, len(want), inputs)
		for i := range want {
			require.Contains(t, warnings[i], want[i])
		}
	}
}

func TestAnEndpointThatIsReadFromTheMachinesGetsNoWarning(t *testing.T) {
	in := inputsOf(t, `nodes: {a: {role: controlplane, address: 192.0.2.1}, b: {role: controlplane, address: 192.0.2.2}}`)
	spec := readSpec(in, "")
	require.Empty(t, endpointWarnings(in, spec, cluster.Pins{Endpoint: "https://kube.example:6443"}))
	spec.Adopt = cluster.AdoptIfUnchanged
	require.Empty(t, endpointWarnings(in, spec, cluster.Pins{}))
	require.Len(t, endpointWarnings(in, spec, cluster.Pins{Endpoint: "https://192.0.2.1:6443", EndpointNode: "a"}), 1)
}

func TestTheLimitOnNodesIsExact(t *testing.T) {
	nodes := map[string]property.Value{}
	read := func(count int) inferx.Faults {
		for i := len(nodes); i < count; i++ {
			nodes[fmt.Sprint("n", i)] = property.New(map[string]property.Value{
				"role": property.New("controlplane"), "address": property.New(fmt.Sprintf("2001:db8::%x", i+1)),
			})
		}
		in := inferx.NewInput(inputsOf(t, `{}`).Value().AsMap().Set("nodes", property.New(nodes)))
		readSpec(in, "")
		return in.Faults()
	}
	require.Empty(t, read(maxNodes))
	require.EqualError(t, read(maxNodes+1).Err(), "nodes: 5001 nodes are more than the limit of 5000; split them over several clusters")
}

func TestAPatchGivenAsAnObjectKeepsLargeNumbersWhole(t *testing.T) {
	patches := readPatches(inputsOf(t, `patches: [{machine: {kubelet: {extraConfig: {maxOpenFiles: 1000000}}}}]`).Get("patches"))
	require.Equal(t, []cluster.Patch{{Path: "patches[0]", Text: `{"machine":{"kubelet":{"extraConfig":{"maxOpenFiles":1000000}}}}`}}, patches)
}

func TestADroppedNodeIsRememberedForAFewGenerations(t *testing.T) {
	at := func(host string) map[string]cluster.Node {
		return map[string]cluster.Node{"w": {Role: cluster.Worker, Address: cluster.Address{Host: host}}}
	}
	old := formerNodes{{Name: "w", Role: cluster.Worker, Address: cluster.Address{Host: "192.0.2.1"}, DroppedIn: 2}}

	require.Empty(t, formerNodes{}.advance(2, at("192.0.2.1"), at("192.0.2.1")))
	require.Equal(t, old, formerNodes{}.advance(2, at("192.0.2.1"), at("192.0.2.2")), "moved")
	dropped := formerNodes{}.advance(2, at("192.0.2.1"), nil)
	require.Equal(t, old, dropped.advance(1+rememberedGenerations, nil, nil))
	require.Empty(t, dropped.advance(2+rememberedGenerations, nil, nil), "long ago")
	require.Empty(t, dropped.advance(3, nil, at("192.0.2.1")), "declared again")
}
