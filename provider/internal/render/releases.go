package render

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// introduced lists, by minor version, the documents and fields that no earlier
// Talos can read. Talos refuses a whole config for one key that it does not know,
// and a node that finds such a config at boot opens no API.
var introduced = map[int][]string{
	11: {
		"ExistingVolumeConfig", "RawVolumeConfig", "SwapVolumeConfig", "ZswapConfig",
		"VolumeConfig.encryption", "UserVolumeConfig.encryption.keys.lockToState", "UserVolumeConfig.filesystem.projectQuotaSupport",
	},
	12: {
		"BondConfig", "BridgeConfig", "DHCPv4Config", "DHCPv6Config", "DummyLinkConfig", "HCloudVIPConfig", "HostnameConfig",
		"Layer2VIPConfig", "LinkAliasConfig", "LinkConfig", "OOMConfig", "RegistryAuthConfig", "RegistryMirrorConfig",
		"RegistryTLSConfig", "ResolverConfig", "StaticHostConfig", "TimeSyncConfig", "VLANConfig", "WireguardConfig",
		"machine.install.grubUseUKICmdline", "machine.network.kubespan.filters.excludeAdvertisedNetworks",
		"EthernetConfig.wakeOnLan", "UserVolumeConfig.volumeType",
		"VolumeConfig.encryption.keys.tpm.options", "UserVolumeConfig.encryption.keys.tpm.options",
		"RawVolumeConfig.encryption.keys.tpm.options", "SwapVolumeConfig.encryption.keys.tpm.options",
	},
	13: {
		"BlackholeRouteConfig", "EnvironmentConfig", "ExternalVolumeConfig", "ImageVerificationConfig",
		"KubeSpanConfig", "RoutingRuleConfig", "TCPProbeConfig", "VRFConfig",
		"cluster.network.cni.flannel.kubeNetworkPoliciesEnabled", "VolumeConfig.mount", "UserVolumeConfig.mount",
		"ExistingVolumeConfig.mount.secure", "ExistingVolumeConfig.mount.disableAccessTime",
	},
}

// requirementsOf lists what a config holds that Talos 1.10 cannot read, the newest first.
func requirementsOf(t tree, data []byte) []cluster.Requirement {
	sections := map[string][]any{}
	for id, content := range t {
		kind, _, _ := strings.Cut(id, "/")
		sections[kind] = append(sections[kind], content)
	}
	// A tree shows the old field for the hostname as this document too.
	if !bytes.Contains(data, []byte("kind: "+hostnameKind)) {
		delete(sections, hostnameKind)
	}
	found := listedArguments(t)
	for _, minor := range slices.Backward(slices.Sorted(maps.Keys(introduced))) {
		for _, setting := range introduced[minor] {
			if keys := strings.Split(setting, "."); holds(sections[keys[0]], keys[1:]) {
				found = append(found, cluster.Requirement{Talos: cluster.Version{Major: 1, Minor: minor}, Setting: setting})
			}
		}
	}
	return found
}

// listedArguments finds the extraArgs in which a value is a list. Before Talos 1.13 each is one string.
func listedArguments(t tree) (found []cluster.Requirement) {
	for _, section := range []string{"machine.kubelet", "cluster.apiServer", "cluster.controllerManager", "cluster.scheduler", "cluster.proxy", "cluster.etcd"} {
		arguments, _ := t.at(dotted(section + ".extraArgs")...).(tree)
		if slices.ContainsFunc(slices.Collect(maps.Values(arguments)), func(value any) bool { _, isList := value.([]any); return isList }) {
			found = append(found, cluster.Requirement{Talos: cluster.Version{Major: 1, Minor: 13}, Setting: section + ".extraArgs with a list as a value"})
		}
	}
	return found
}

// holds reports whether there is a value under some keys, in any item of the lists on the way.
func holds(value any, keys []string) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, func(item any) bool { return holds(item, keys) })
	}
	if len(keys) == 0 {
		return value != nil
	}
	inner, _ := value.(tree)
	return holds(inner[keys[0]], keys[1:])
}

// tooNew finds what the Talos version cannot read, though machinery can.
func (d *draft) tooNew(talos cluster.Version) []string {
	if talos.IsZero() || talos.Series().Compare(cluster.NewestContract) >= 0 {
		return nil
	}
	config, err := d.encode()
	if err != nil {
		return nil // The validator reports that.
	}
	if config.Requires.MetBy(talos) {
		return nil
	}
	t, _, _ := readTree(config.Data) // It has just been read.
	var problems []string
	for _, needed := range requirementsOf(t, config.Data) {
		remedy := "use the machine section"
		if strings.Contains(needed.Setting, ".") {
			remedy = "leave it out"
		}
		if !needed.MetBy(talos) {
			problems = append(problems, fmt.Sprintf("%s came with Talos %s, and talosVersion is %s; upgrade first, or %s", needed.Setting, needed.Talos.Short(), talos, remedy))
		}
	}
	return problems
}
