package sim

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// The simulator decodes with the machinery of one release. These tables say what
// an older one would not have decoded.

var firstMinorOfKind = map[string]int{
	"ExistingVolumeConfig": 11, "RawVolumeConfig": 11, "SwapVolumeConfig": 11, "ZswapConfig": 11,

	"BondConfig": 12, "BridgeConfig": 12, "DHCPv4Config": 12, "DHCPv6Config": 12, "DummyLinkConfig": 12, "HCloudVIPConfig": 12,
	"HostnameConfig": 12, "Layer2VIPConfig": 12, "LinkAliasConfig": 12, "LinkConfig": 12, "OOMConfig": 12, "RegistryAuthConfig": 12,
	"RegistryMirrorConfig": 12, "RegistryTLSConfig": 12, "ResolverConfig": 12, "StaticHostConfig": 12, "TimeSyncConfig": 12,
	"VLANConfig": 12, "WireguardConfig": 12,

	"BlackholeRouteConfig": 13, "EnvironmentConfig": 13, "ExternalVolumeConfig": 13, "ImageVerificationConfig": 13,
	"KubeSpanConfig": 13, "RoutingRuleConfig": 13, "TCPProbeConfig": 13, "VRFConfig": 13,
}

// firstMinorOfKey is keyed by a key and its parent, which is the kind at the top of a document.
var firstMinorOfKey = map[[2]string]int{
	{"VolumeConfig", "encryption"}: 11, {"keys", "lockToState"}: 11, {"filesystem", "projectQuotaSupport"}: 11,

	{"install", "grubUseUKICmdline"}: 12, {"filters", "excludeAdvertisedNetworks"}: 12, {"tpm", "options"}: 12,
	{"EthernetConfig", "wakeOnLan"}: 12, {"UserVolumeConfig", "volumeType"}: 12,

	{"flannel", "kubeNetworkPoliciesEnabled"}: 13, {"VolumeConfig", "mount"}: 13, {"UserVolumeConfig", "mount"}: 13,
	{"mount", "secure"}: 13, {"mount", "disableAccessTime"}: 13,
}

// decodes fails as this release's config loader would, for a text that machinery has parsed.
func (v talosVersion) decodes(text []byte) error {
	if v.minor >= 13 {
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document map[string]any
		if decoder.Decode(&document) != nil {
			return nil
		}
		kind, _ := document["kind"].(string)
		if v.minor < firstMinorOfKind[kind] {
			return fmt.Errorf("%q %q: not registered", kind, document["apiVersion"])
		}
		if keys := v.unknownKey(kind, document); keys != nil {
			var nested strings.Builder
			for depth, key := range keys {
				fmt.Fprintf(&nested, "\n%s%s:", strings.Repeat("    ", depth), key)
			}
			return fmt.Errorf("unknown keys found during decoding:%s", &nested)
		}
	}
}

// unknownKey is the path of a key that the release does not have, or nil.
func (v talosVersion) unknownKey(parent string, value any) []string {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if keys := v.unknownKey(parent, item); keys != nil {
				return keys
			}
		}
	case map[string]any:
		for key, inner := range value {
			if v.minor < firstMinorOfKey[[2]string{parent, key}] {
				return []string{key}
			}
			if keys := v.unknownKey(key, inner); keys != nil {
				return slices.Insert(keys, 0, key)
			}
		}
	}
	return nil
}

func (v talosVersion) parseConfig(text []byte) (*machineConfig, error) {
	cfg, err := v.load(text)
	if err == nil {
		err = v.decodes(text)
	}
	return cfg, err
}
