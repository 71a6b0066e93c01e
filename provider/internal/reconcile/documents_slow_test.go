//go:build slow

package reconcile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// These are written as for `talosctl gen config` of Talos 1.14.
const (
	everyNodeOn114 = `
apiVersion: v1alpha1
kind: UnattendedInstallConfig
provisioning:
  diskSelector:
    match: disk.size > 10u * GB && !disk.cdrom
---
apiVersion: v1alpha1
kind: KubeletConfig
config:
  maxPods: 150
---
apiVersion: v1alpha1
kind: KubeNodeConfig
labels:
  topology.kubernetes.io/zone: attic
---
apiVersion: v1alpha1
kind: KubeNetworkConfig
podSubnets: [10.42.0.0/16]
---
apiVersion: v1alpha1
kind: ResolverConfig
hostDNS:
  resolveMemberNames: true
---
apiVersion: v1alpha1
kind: SysctlConfig
params:
  fs.inotify.max_user_watches: "1048576"
---
apiVersion: v1alpha1
kind: SecurityProfileConfig
workloadIsolation: true
---
apiVersion: v1alpha1
kind: FilesystemTrimConfig
interval: 72h
`
	controlPlanesOn114 = `
apiVersion: v1alpha1
kind: KubeNodeConfig
taints:
  node-role.kubernetes.io/control-plane:
    $patch: delete
---
apiVersion: v1alpha1
kind: KubeAdmissionControlConfig
name: PodSecurity
$patch: delete
---
apiVersion: v1alpha1
kind: KubeControllerManagerConfig
extraArgs:
  bind-address: 0.0.0.0
---
apiVersion: v1alpha1
kind: KubeProxyConfig
config:
  metricsBindAddress: 0.0.0.0:10249
---
apiVersion: v1alpha1
kind: KubeFlannelCNIConfig
backendType: host-gw
---
apiVersion: v1alpha1
kind: VolumeConfig
name: ETCD
provisioning:
  maxSize: 8GiB
`
	trimWeekly = "{apiVersion: v1alpha1, kind: FilesystemTrimConfig, interval: 168h}"
)

func TestASetupInTheDocumentsOfTalos114(t *testing.T) {
	t.Parallel()
	w := onTalos(t, "v1.14.1", 1, 1, 0)
	w.spec.Patches, w.spec.ControlPlanePatches = patches(everyNodeOn114), patches(controlPlanesOn114)
	require.Contains(t, w.preview().Text, "Only Talos 1.14 can validate FilesystemTrimConfig, ")
	w.mustUp()
	require.Empty(t, w.preview().Warnings)
	node, err := w.Kubernetes().CoreV1().Nodes().Get(w.Context(), "cp-1", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "attic", node.Labels["topology.kubernetes.io/zone"])
	require.Empty(t, simtest.Taints(node))
	require.Contains(t, string(w.At(0).ActiveConfig()), "metricsBindAddress")

	t.Log("What only the worker refuses changes no node.")
	w.spec.Patches, w.spec.WorkerPatches = patches(everyNodeOn114, trimWeekly), patches("{apiVersion: v1alpha1, kind: FilesystemScrubConfig, interval: -1h}")
	w.upIsRefused("check the config of w-1 with a dry run", "interval cannot be negative")
	w.spec.Patches, w.spec.WorkerPatches = patches(everyNodeOn114), nil

	t.Log("An edit of such a document is drift.")
	edited := string(w.At(1).ActiveConfig()) + "---\n{apiVersion: v1alpha1, kind: EtcFileConfig, name: motd, contents: hunter2}"
	require.NoError(t, w.talos(1).Apply(w.Context(), []byte(edited), talos.NoReboot))
	w.refresh()
	require.Contains(t, w.preview().Text, "- EtcFileConfig")
	require.NotContains(t, w.preview().Text+w.said.String(), "hunter2")
	w.mustUp()
	require.NotContains(t, string(w.At(1).ActiveConfig()), "name: motd")

	t.Log("A reset leaves no etcd data on the partition of its own.")
	require.NoError(t, w.destroy())
	w.WaitForStage(sim.StageMaintenance)
	require.Equal(t, []string{"STATE", "EPHEMERAL", "ETCD"}, w.At(0).Wipes()[0].Partitions)
}

func TestDocumentsOfTalos114FollowTheUpgradeAndPrecedeTheWayBack(t *testing.T) {
	t.Parallel()
	w := onTalos(t, "v1.13.9", 1, 0, 0)
	w.mustUp()

	w.spec.TalosVersion = version(t, "v1.14.1")
	w.spec.Patches = patches(trimWeekly, "{apiVersion: v1alpha1, kind: KubeNodeConfig, labels: {tier: gold}}")
	w.mustUp()
	w.requireTalos("v1.14.1", "cp-1")
	require.Contains(t, string(w.At(0).ActiveConfig()), "interval: 168h")

	w.spec.TalosVersion, w.spec.Patches = version(t, "v1.13.9"), nil
	w.mustUp()
	w.requireTalos("v1.13.9", "cp-1")
}

func TestANodeWhoseConfigHasDocumentsOfTalos114IsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{NoKubernetes: true, Machines: []sim.MachineOptions{{TalosVersion: "v1.14.1"}}})
	w.spec.TalosVersion, w.spec.Adopt = version(t, "v1.14.1"), cluster.AdoptOverwrite
	byHand := w.NewCluster(w.Address(0))
	plain := byHand.ControlPlane("cp-1", "{machine: {nodeLabels: {$patch: delete}}}")
	var err error
	w.secrets, err = pki.Parse(string(plain))
	require.NoError(t, err)
	key := w.secrets.Bundle().Secrets.SecretboxEncryptionSecret
	withKeys := func(keys string) []byte {
		return []byte(strings.Replace(string(plain), "secretboxEncryptionSecret: "+key, "", 1) + `
---
{apiVersion: v1alpha1, kind: KubeNodeConfig, labels: {tier: gold}}
---
{apiVersion: v1alpha1, kind: KubeEtcdEncryptionConfig, config: {resources: [{resources: [secrets], providers: [{secretbox: {keys: [` + keys + `]}}]}]}}`)
	}
	ours := "{name: key2, secret: " + key + "}"
	byHand.Configure(w.At(0), withKeys("{name: key3, secret: other}, "+ours))
	byHand.Bootstrap(w.At(0))
	w.upIsRefused("its KubeEtcdEncryptionConfig is not the one key of secretsYaml")

	require.NoError(t, w.talos(0).Apply(w.Context(), withKeys(ours), talos.NoReboot))
	w.mustUp()
	require.NotContains(t, string(w.At(0).ActiveConfig()), "KubeNodeConfig")
	require.Contains(t, string(w.At(0).ActiveConfig()), "secretboxEncryptionSecret: "+key)
}
