package documents

// kind is what the simulator knows of a document that came with Talos 1.14.
type kind struct {
	// keys are its top-level fields. "a=x.y" is one that acts as x.y of the
	// v1alpha1 document does, and "a=!x.y" as the opposite of that.
	keys string
	// conflicts are the v1alpha1 fields beside which Talos refuses it.
	conflicts string
	// enables is a v1alpha1 switch that the document's presence stands for.
	enables string
	// list is the v1alpha1 list of which it is one item. Then the keys are the item's.
	list             string
	controlPlaneOnly bool
}

func controlPlane(k kind) kind {
	k.controlPlaneOnly = true
	return k
}

func podKeys(section string) string {
	return "image=" + section + ".image extraArgs=" + section + ".extraArgs env=" + section + ".env resources=" + section + ".resources "
}

var kinds = map[string]kind{
	"BGPInstanceConfig":      {keys: "name vrf localASN routerID routeSource advertise multipath maxPaths installRoutes importRoutes neighbors"},
	"ContainerConfig":        {keys: "name image entrypoint args workingDir runAs environment mounts security network resources dependsOn"},
	"CRICustomizationConfig": {keys: "name content"},
	"EtcFileConfig":          {keys: "name mode contents"},
	"FilesystemScrubConfig":  {keys: "interval"},
	"FilesystemTrimConfig":   {keys: "interval"},
	"HTTPProbeConfig":        {keys: "name interval failureThreshold url timeout"},
	"LVMLogicalVolumeConfig": {keys: "name type mirrors stripes provisioning"},
	"LVMVolumeGroupConfig":   {keys: "name provisioning"},
	"RAIDArrayConfig":        {keys: "name level metadata provisioning"},
	"SecurityProfileConfig":  {keys: "workloadIsolation"},
	"VethConfig":             {keys: "name peer up mtu addresses routes multicast"},

	"SysctlConfig":               {keys: "params=machine.sysctls"},
	"SysfsConfig":                {keys: "params=machine.sysfs"},
	"UdevRulesConfig":            {keys: "rules"},
	"KernelModuleConfig":         {keys: "name=name parameters=parameters", list: "machine.kernel.modules"},
	"KubeInlineManifestConfig":   {keys: "name=name manifest=contents", list: "cluster.inlineManifests"},
	"KubeExternalManifestConfig": {keys: "name headers url"},
	"KubeStaticPodConfig":        {keys: "name pod"},
	"CRIBaseRuntimeSpecConfig":   {keys: "overrides", conflicts: "machine.baseRuntimeSpecOverrides"},
	"ImageCacheConfig":           {keys: "local", conflicts: "machine.features.imageCache"},
	"UnattendedInstallConfig":    {keys: "reboot installer provisioning", conflicts: "machine.install"},

	"DiscoveryIdentityConfig": {keys: "clusterID=cluster.id clusterSecret=cluster.secret", conflicts: "cluster.id cluster.secret"},
	"DiscoveryServiceConfig":  {keys: "name endpoint", conflicts: "cluster.discovery", enables: "cluster.discovery.enabled"},
	"KubeClusterConfig": {
		keys: "clusterName=cluster.clusterName endpoint=cluster.controlPlane.endpoint", conflicts: "cluster.clusterName cluster.controlPlane.endpoint",
	},
	"KubeAPIServerCAConfig": {keys: "issuingCA acceptedCAs", conflicts: "cluster.ca"},
	"KubeletConfig": {
		keys: "image=machine.kubelet.image config=machine.kubelet.extraConfig extraArgs=machine.kubelet.extraArgs " +
			"clusterDNS=machine.kubelet.clusterDNS defaultRuntimeSeccompProfileEnabled",
		conflicts: "machine.kubelet",
	},
	"KubeCredentialProviderConfig": {keys: "configuration=machine.kubelet.credentialProviderConfig", conflicts: "machine.kubelet"},
	"KubeNodeConfig": {
		keys: "labels=machine.nodeLabels annotations=machine.nodeAnnotations taints=machine.nodeTaints nodeIP=machine.kubelet.nodeIP " +
			"registerWithFQDN=machine.kubelet.registerWithFQDN skipNodeRegistration=machine.kubelet.skipNodeRegistration",
		conflicts: "machine.nodeLabels machine.nodeAnnotations machine.nodeTaints machine.kubelet.nodeIP machine.kubelet.registerWithFQDN " +
			"machine.kubelet.skipNodeRegistration cluster.allowSchedulingOnControlPlanes cluster.allowSchedulingOnMasters",
		// It adds no taint but its own.
		enables: "cluster.allowSchedulingOnControlPlanes",
	},
	"KubeNetworkConfig": {
		keys: "dnsDomain=cluster.network.dnsDomain podSubnets=cluster.network.podSubnets serviceSubnets=cluster.network.serviceSubnets " +
			"nodeCIDRMaskSizeIPv4 nodeCIDRMaskSizeIPv6",
		conflicts: "cluster.network",
	},
	"KubePrismConfig": {
		keys: "port=machine.features.kubePrism.port tlsServerName", conflicts: "machine.features.kubePrism", enables: "machine.features.kubePrism.enabled",
	},

	"KubeAPIServerConfig": controlPlane(kind{
		keys:      podKeys("cluster.apiServer") + "apiPort=cluster.controlPlane.localAPIServerPort certExtraSANs=cluster.apiServer.certSANs startupProbes",
		conflicts: "cluster.apiServer cluster.controlPlane.localAPIServerPort",
	}),
	"KubeControllerManagerConfig": controlPlane(kind{
		keys:      podKeys("cluster.controllerManager") + "enabled=!machine.controlPlane.controllerManager.disabled",
		conflicts: "cluster.controllerManager machine.controlPlane.controllerManager",
	}),
	"KubeSchedulerConfig": controlPlane(kind{
		keys:      podKeys("cluster.scheduler") + "config=cluster.scheduler.config enabled=!machine.controlPlane.scheduler.disabled",
		conflicts: "cluster.scheduler machine.controlPlane.scheduler",
	}),
	"KubeProxyConfig": controlPlane(kind{
		keys:      "enabled=!cluster.proxy.disabled image=cluster.proxy.image mode=cluster.proxy.mode extraArgs=cluster.proxy.extraArgs config resources",
		conflicts: "cluster.proxy",
	}),
	"KubeCoreDNSConfig": controlPlane(kind{keys: "enabled=!cluster.coreDNS.disabled image=cluster.coreDNS.image", conflicts: "cluster.coreDNS"}),
	"KubeFlannelCNIConfig": controlPlane(kind{
		keys:      "backendType backendPort backendMTU backendExtraConfig resources extraArgs=cluster.network.cni.flannel.extraArgs kubeNetworkPoliciesEnabled",
		conflicts: "cluster.network",
	}),
	"KubeAdmissionControlConfig": controlPlane(kind{
		keys: "name=name configuration=configuration", list: "cluster.apiServer.admissionControl", conflicts: "cluster.apiServer.admissionControl",
	}),
	"KubeAuthorizerConfig":     controlPlane(kind{keys: "name type webhook", conflicts: "cluster.apiServer.admissionControl"}),
	"KubeAuditPolicyConfig":    controlPlane(kind{keys: "configuration", conflicts: "cluster.apiServer.auditPolicy"}),
	"KubeAuthenticationConfig": controlPlane(kind{keys: "configuration"}),
	"KubeAggregatorCAConfig":   controlPlane(kind{keys: "issuingCA acceptedCAs", conflicts: "cluster.aggregatorCA"}),
	"KubeServiceAccountConfig": controlPlane(kind{keys: "issuer accepted", conflicts: "cluster.serviceAccount"}),
	"KubeEtcdEncryptionConfig": controlPlane(kind{keys: "config", conflicts: "cluster.secretboxEncryptionSecret cluster.aescbcEncryptionSecret"}),
	"KubeTalosAPIAccessConfig": controlPlane(kind{
		keys: "allowedRoles=machine.features.kubernetesTalosAPIAccess.allowedRoles " +
			"allowedKubernetesNamespaces=machine.features.kubernetesTalosAPIAccess.allowedKubernetesNamespaces",
		conflicts: "machine.features.kubernetesTalosAPIAccess", enables: "machine.features.kubernetesTalosAPIAccess.enabled",
	}),
}

// gained lists the fields that older kinds have since Talos 1.14.
var gained = map[string]string{
	"VolumeConfig":         "trim scrub filesystem encryption.allowDiscards mount.disableAccessTime",
	"UserVolumeConfig":     "trim scrub filesystem.xfs encryption.allowDiscards",
	"ExistingVolumeConfig": "trim scrub",
	"RawVolumeConfig":      "encryption.allowDiscards",
	"SwapVolumeConfig":     "encryption.allowDiscards",
	"DHCPv4Config":         "ignoreRoutes",
	"TimeSyncConfig":       "ntp.useNTS",
	"ResolverConfig":       "hostDNS nameservers.protocol nameservers.tlsServerName",
}
