package render

import (
	"regexp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Everything is the entry of Config.Hidden that hides a whole config.
const Everything = ""

// showable lists where values may be shown. All else could be a secret:
// arguments, environment, URLs, annotations and file contents often are.
var showable = []string{
	"machine.type", "machine.certSANs", "machine.nodeLabels", "machine.nodeTaints", "machine.sysctls", "machine.sysfs",
	"machine.features", "machine.time", "machine.kernel.modules.name",
	"machine.files.path", "machine.files.op", "machine.files.permissions",
	"machine.install.image", "machine.install.disk", "machine.install.diskSelector",
	"machine.kubelet.image", "machine.kubelet.nodeIP", "machine.kubelet.clusterDNS", "machine.kubelet.extraMounts",
	"machine.kubelet.extraConfig.maxPods", "machine.kubelet.extraConfig.registerWithTaints",
	"machine.network.hostname", "machine.network.nameservers", "machine.network.searchDomains", "machine.network.extraHostEntries",
	"machine.network.interfaces.interface", "machine.network.interfaces.deviceSelector", "machine.network.interfaces.addresses",
	"machine.network.interfaces.routes", "machine.network.interfaces.mtu", "machine.network.interfaces.bond",
	"machine.network.interfaces.vip.ip",
	"cluster.clusterName", "cluster.controlPlane", "cluster.*.image", "cluster.inlineManifests.name",
	"cluster.network.dnsDomain", "cluster.network.podSubnets", "cluster.network.serviceSubnets", "cluster.network.cni.name",
	"cluster.apiServer.certSANs", "cluster.*.resources", "cluster.proxy.mode",
	"cluster.apiServer.extraArgs." + issuerArg, "cluster.apiServer.extraArgs." + audienceArg,
	"cluster.apiServer.admissionControl.name", "cluster.apiServer.admissionControl.configuration.apiVersion",
	"cluster.apiServer.admissionControl.configuration.kind", "cluster.apiServer.admissionControl.configuration.defaults",
	"cluster.apiServer.admissionControl.configuration.exemptions",
	"cluster.etcd.advertisedSubnets", "cluster.etcd.listenSubnets",
	"*.apiVersion", "*.provisioning", "*.filesystem",
	hostnameKind, "LinkConfig", "LinkAliasConfig", "BondConfig", "BridgeConfig", "VLANConfig", "DummyLinkConfig", "Layer2VIPConfig",
	"ResolverConfig", "StaticHostConfig", "TimeSyncConfig", "NetworkRuleConfig", "NetworkDefaultActionConfig",
	"FilesystemTrimConfig", "FilesystemScrubConfig", "SecurityProfileConfig", "*.trim", "*.scrub", "VethConfig", "ContainerConfig.image",
	networkKind, flannelKind + ".backendType", flannelKind + ".backendPort", flannelKind + ".backendMTU", "KubePrismConfig",
}

// sensitiveKey marks values that stay out even of a complaint about them.
var sensitiveKey = regexp.MustCompile(`(?i)pass|secret|token|key|auth|content|credential|^env|variables|header|args$|^ca$|url|endpoint|parameters`)

func (p path) isSensitive() bool {
	return !p.under(showable...) && slices.ContainsFunc(p.keys(), sensitiveKey.MatchString)
}

// secretPaths knows which paths secret patches set, in either of two configs.
type secretPaths map[string]bool

func secretPathsOf(configs ...*cluster.Config) secretPaths {
	s := secretPaths{}
	for _, config := range configs {
		for _, hidden := range config.Hidden {
			s[hidden] = true
		}
	}
	return s
}

func (s secretPaths) hides(p path) bool {
	for length := 0; len(s) > 0 && length <= len(p); length++ {
		if s[p[:length].String()] {
			return true
		}
	}
	return false
}

// shows reports whether a value may be shown, given that no secret patch set it.
func (p path) shows(value any) bool {
	if s, ok := value.(scalar); ok && s.tag == "!!bool" {
		return true
	}
	return p.under(showable...)
}

// ofUnknownOrigin reports whether we wrote a config, and so perhaps from secret
// patches, but no longer know which values those set. A rendered config's
// Hidden is never nil.
func ofUnknownOrigin(config *cluster.Config) bool {
	return config.Hidden == nil && config.Mark != cluster.Mark{}
}
