# The kinds of document that came with Talos 1.14, and the type of each field.
# "*" stands for keys that the user chooses, and "object" for a mapping that
# Talos passes on. A kind with a name can occur once for each name.

BGPInstanceConfig:
  name: string
  vrf: string
  localASN: int
  routerID: string
  routeSource: string
  advertise: [string]
  multipath: bool
  maxPaths: int
  installRoutes: bool
  importRoutes: [{bgpInstance: string, prefixes: [string]}]
  neighbors:
    - address: string
      link: string
      peerASN: int
      localASN: int
      passive: bool
      holdTime: duration
      bfd: {transmitInterval: duration, receiveInterval: duration, detectMultiplier: int}
ContainerConfig:
  name: string
  image: string
  entrypoint: [string]
  args: [string]
  workingDir: string
  runAs: {uid: int, gid: int}
  environment: [string]
  mounts:
    - userVolume: {name: string, destination: string, options: [string]}
      tmpfs: {destination: string, size: string, options: [string]}
      hostPath: {source: string, destination: string, options: [string]}
  security: {profile: string, capabilities: {add: [string], drop: [string]}, machinedAccess: bool}
  network: {mode: string}
  resources: {limits: {cpu: string, memory: string}}
  dependsOn: {paths: [string], networks: [string], time: bool, containers: [string]}
CRIBaseRuntimeSpecConfig: {overrides: object}
CRICustomizationConfig: {name: string, content: string}
DiscoveryIdentityConfig: {clusterID: string, clusterSecret: string}
DiscoveryServiceConfig: {name: string, endpoint: string}
EtcFileConfig: {name: string, mode: int, contents: string}
FilesystemScrubConfig: {interval: duration}
FilesystemTrimConfig: {interval: duration}
HTTPProbeConfig: {name: string, interval: duration, failureThreshold: int, url: string, timeout: duration}
ImageCacheConfig: {local: {enabled: bool}}
KernelModuleConfig: {name: string, parameters: [string]}

KubeAdmissionControlConfig: {name: string, configuration: object}
KubeAggregatorCAConfig: &ca {issuingCA: {cert: string, key: string}, acceptedCAs: [string]}
KubeAPIServerCAConfig: *ca
KubeAPIServerConfig:
  <<: &pod {image: string, extraArgs: object, env: {"*": string}, resources: &resources {requests: object, limits: object}}
  apiPort: int
  certExtraSANs: [string]
  startupProbes: bool
KubeAuditPolicyConfig: {configuration: object}
KubeAuthenticationConfig: {configuration: object}
KubeAuthorizerConfig: {name: string, type: string, webhook: object}
KubeClusterConfig: {clusterName: string, endpoint: string}
KubeControllerManagerConfig: {<<: *pod, enabled: bool}
KubeCoreDNSConfig: {enabled: bool, image: string}
KubeCredentialProviderConfig: {configuration: object}
KubeEtcdEncryptionConfig: {config: object}
KubeExternalManifestConfig: {name: string, headers: {"*": string}, url: string}
KubeFlannelCNIConfig:
  backendType: string
  backendPort: int
  backendMTU: int
  backendExtraConfig: object
  resources: *resources
  extraArgs: [string]
  kubeNetworkPoliciesEnabled: bool
KubeInlineManifestConfig: {name: string, manifest: string}
KubeletConfig: {image: string, config: object, extraArgs: object, clusterDNS: [string], defaultRuntimeSeccompProfileEnabled: bool}
KubeNetworkConfig: {dnsDomain: string, podSubnets: [string], serviceSubnets: [string], nodeCIDRMaskSizeIPv4: int, nodeCIDRMaskSizeIPv6: int}
KubeNodeConfig:
  skipNodeRegistration: bool
  registerWithFQDN: bool
  nodeIP: {validSubnets: [string]}
  labels: {"*": string}
  annotations: {"*": string}
  taints: {"*": string}
KubePrismConfig: {port: int, tlsServerName: string}
KubeProxyConfig: {enabled: bool, image: string, mode: string, config: object, extraArgs: object, resources: *resources}
KubeSchedulerConfig: {<<: *pod, enabled: bool, config: object}
KubeServiceAccountConfig:
  issuer: {privateKey: string, issuerURL: string}
  accepted: {publicKeys: [string], issuers: [string], audiences: [string]}
KubeStaticPodConfig: {name: string, pod: object}
KubeTalosAPIAccessConfig: {allowedRoles: [string], allowedKubernetesNamespaces: [string]}

LVMLogicalVolumeConfig: {name: string, type: string, mirrors: int, stripes: int, provisioning: {volumeGroup: string, minSize: string, maxSize: string}}
LVMVolumeGroupConfig: {name: string, provisioning: {volumeSelector: {match: string}}}
RAIDArrayConfig: {name: string, level: string, metadata: string, provisioning: {volumeSelector: {match: string}}}
SecurityProfileConfig: {workloadIsolation: bool}
SysctlConfig: {params: {"*": string}}
SysfsConfig: {params: {"*": string}}
UdevRulesConfig: {rules: [string]}
UnattendedInstallConfig: {reboot: bool, installer: {image: string}, provisioning: {diskSelector: {match: string}, wipe: bool}}
VethConfig:
  <<: &link
    name: string
    up: bool
    mtu: int
    multicast: bool
    addresses: [{address: string, routePriority: int}]
    routes: [{destination: string, gateway: string, source: string, metric: int, mtu: int, table: string}]
  peer: *link
