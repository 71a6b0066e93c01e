package render

import (
	"cmp"
	"slices"
	"strings"
)

// replacement says how a kind of Talos 1.14 stands for fields of the main
// document, which we generate and beside which Talos refuses it.
//
// Hashes follow from fields, list, implies and alike, so those must stay as they are.
type replacement struct {
	// group is shared by the kinds that replace parts of one section. It defaults to the kind.
	group string
	// controlPlane is set if the kind means nothing on a worker.
	controlPlane bool
	// alike is set if Talos does the very same for both forms.
	alike bool

	// list is the old list that has an item for each name, if the kind has names.
	list string
	// fields are pairs "new old", or one word if the two are the same. The old one is
	// below the item, or else below root. With "!" it means the opposite.
	root   string
	fields []string
	// implies are old fields and their values while the document is there, and deleted once it is not.
	implies, deleted []string
	// defaults are fields that the old form lacks, with the values for which it acts the same.
	defaults []string

	// section is what gives way to the document, if that has a field which the old form
	// lacks. Without a section such a document is refused, and instead says what to use.
	section, instead string
}

const (
	nodeKind       = "KubeNodeConfig"
	networkKind    = "KubeNetworkConfig"
	flannelKind    = "KubeFlannelCNIConfig"
	proxyKind      = "KubeProxyConfig"
	installKind    = "UnattendedInstallConfig"
	resolverKind   = "ResolverConfig"
	discoveryKind  = "DiscoveryServiceConfig"
	encryptionKind = "KubeEtcdEncryptionConfig"
)

var replacements = map[string]replacement{
	"KubeletConfig": {
		group: "kubelet", root: "machine.kubelet",
		fields: []string{"image", "config extraConfig", "extraArgs", "clusterDNS", "defaultRuntimeSeccompProfileEnabled"},
	},
	"KubeCredentialProviderConfig": {group: "kubelet", root: "machine.kubelet", fields: []string{"configuration credentialProviderConfig"}},
	nodeKind: {
		group: "kubelet", root: "machine",
		fields: []string{
			"labels nodeLabels", "annotations nodeAnnotations", "taints nodeTaints", "nodeIP kubelet.nodeIP",
			"registerWithFQDN kubelet.registerWithFQDN", "skipNodeRegistration kubelet.skipNodeRegistration",
		},
	},

	"KubeAPIServerConfig": {
		group: "apiServer", controlPlane: true, root: "cluster",
		fields: []string{
			"image apiServer.image", "extraArgs apiServer.extraArgs", "env apiServer.env", "resources apiServer.resources",
			"certExtraSANs apiServer.certSANs", "apiPort controlPlane.localAPIServerPort",
		},
		defaults: []string{"startupProbes false"}, instead: "leave out startupProbes, which cluster.apiServer lacks",
	},
	"KubeAdmissionControlConfig": {group: "apiServer", controlPlane: true, list: "cluster.apiServer.admissionControl", fields: []string{"configuration"}},
	"KubeAuthorizerConfig":       {group: "apiServer", controlPlane: true, list: "cluster.apiServer.authorizationConfig", fields: []string{"type", "webhook"}},
	"KubeAuditPolicyConfig":      {group: "apiServer", controlPlane: true, root: "cluster.apiServer", fields: []string{"configuration auditPolicy"}},
	"KubeAuthenticationConfig": {
		group: "apiServer", controlPlane: true,
		instead: "put its configuration in machine.files, mount that with cluster.apiServer.extraVolumes, and name it in cluster.apiServer.extraArgs.authentication-config",
	},
	"KubeControllerManagerConfig": component("controllerManager"),
	"KubeSchedulerConfig":         component("scheduler", "config cluster.scheduler.config"),
	proxyKind: {
		controlPlane: true, root: "cluster.proxy", section: "cluster.proxy",
		fields: []string{"enabled !disabled", "image", "mode", "extraArgs"},
	},
	"KubeCoreDNSConfig": {controlPlane: true, alike: true, root: "cluster.coreDNS", fields: []string{"enabled !disabled", "image"}},

	networkKind: {
		group: "network", root: "cluster.network", section: "cluster.network",
		fields:   []string{"dnsDomain", "podSubnets", "serviceSubnets"},
		defaults: []string{"nodeCIDRMaskSizeIPv4 24", "nodeCIDRMaskSizeIPv6 64"},
	},
	flannelKind: {
		group: "network", controlPlane: true, root: "cluster.network.cni.flannel", section: "cluster.network",
		fields:  []string{"extraArgs", "kubeNetworkPoliciesEnabled"},
		implies: []string{"cluster.network.cni.name flannel"}, deleted: []string{"cluster.network.cni.name none"},
		defaults: []string{"backendType vxlan", "backendPort 4789"},
	},
	"KubePrismConfig": {
		root: "machine.features.kubePrism", section: "machine.features.kubePrism", fields: []string{"port"},
		implies: []string{"machine.features.kubePrism.enabled true"}, deleted: []string{"machine.features.kubePrism.enabled false"},
	},
	"KubeTalosAPIAccessConfig": {
		controlPlane: true, alike: true, root: "machine.features.kubernetesTalosAPIAccess", fields: []string{"allowedRoles", "allowedKubernetesNamespaces"},
		implies: []string{"machine.features.kubernetesTalosAPIAccess.enabled true"},
	},
	installKind: {
		root: "machine.install", section: "machine.install",
		fields:   []string{"installer.image image", "provisioning.wipe wipe", diskMatch + " disk"},
		defaults: []string{"reboot true"},
	},

	"KubeClusterConfig":       {root: "cluster", fields: []string{"clusterName", "endpoint controlPlane.endpoint"}},
	"DiscoveryIdentityConfig": {root: "cluster", fields: []string{"clusterID id", "clusterSecret secret"}},
	discoveryKind: {
		root: "cluster.discovery.registries.service", fields: []string{"endpoint"},
		implies: []string{"cluster.discovery.enabled true"}, deleted: []string{"cluster.discovery.enabled false"},
		instead: "name it default, or set cluster.discovery.registries.service.endpoint",
	},
	"KubeAPIServerCAConfig":    {instead: "give cluster.ca through secretsYaml, and further CAs in cluster.acceptedCAs"},
	"KubeAggregatorCAConfig":   {controlPlane: true, instead: "give cluster.aggregatorCA through secretsYaml"},
	"KubeServiceAccountConfig": {controlPlane: true, instead: "give cluster.serviceAccount through secretsYaml, and issuers and audiences in cluster.apiServer.extraArgs"},
	encryptionKind:             {controlPlane: true, instead: "give cluster.secretboxEncryptionSecret through secretsYaml"},

	resolverKind:               {alike: true, root: "machine.features", fields: []string{"hostDNS"}},
	"ImageCacheConfig":         {alike: true, root: "machine.features.imageCache", fields: []string{"local.enabled localEnabled"}},
	"SysctlConfig":             {alike: true, root: "machine", fields: []string{"params sysctls"}},
	"SysfsConfig":              {alike: true, root: "machine", fields: []string{"params sysfs"}},
	"KernelModuleConfig":       {alike: true, list: "machine.kernel.modules", fields: []string{"parameters"}},
	"KubeInlineManifestConfig": {alike: true, list: "cluster.inlineManifests", fields: []string{"manifest contents"}},
}

func component(name string, more ...string) replacement {
	fields := append(more, "enabled !machine.controlPlane."+name+".disabled")
	for _, field := range []string{"image", "extraArgs", "env", "resources"} {
		fields = append(fields, field+" cluster."+name+"."+field)
	}
	return replacement{controlPlane: true, fields: fields}
}

// replacementFor reports whether a document replaces anything. An older kind does so only by its new field.
func replacementFor(kind string, newer []string) (replacement, bool) {
	r, ok := replacements[kind]
	r.group = cmp.Or(r.group, kind)
	return r, ok && (kind != resolverKind || slices.Contains(newer, resolverKind+".hostDNS"))
}

// counterpart is a field of a document, and the old field that it stands for.
type counterpart struct {
	field, old []string
	opposite   bool
}

func (r replacement) counterparts() (all []counterpart) {
	for _, pair := range r.fields {
		field, old, _ := strings.Cut(pair, " ")
		old, opposite := strings.CutPrefix(cmp.Or(old, field), "!")
		all = append(all, counterpart{dotted(field), dotted(strings.TrimPrefix(r.root+"."+old, ".")), opposite})
	}
	return all
}

// below gives the keys in the old form for some in the document, or nil if they
// are about another field. Those of a parent give the whole field.
func (c counterpart) below(keys []string) []string {
	shared := min(len(keys), len(c.field))
	if !slices.Equal(keys[:shared], c.field[:shared]) {
		return nil
	}
	return slices.Concat(c.old, keys[shared:])
}

// withOldPaths adds to some paths those in the main document where their values end up.
func withOldPaths(paths []path) []path {
	all := slices.Clip(paths)
	for _, at := range paths {
		r := replacements[at.kind()]
		if r.list != "" {
			all = append(all, pathOf(dotted(r.list)...))
			continue
		}
		for _, c := range r.counterparts() {
			if old := c.below(at.beforeList().keys()[1:]); old != nil {
				all = append(all, pathOf(old...))
			}
		}
	}
	return all
}
