package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func on114(spec *cluster.Spec) { spec.TalosVersion = version("1.14.1") }

// documents writes each "Kind, fields" as a patch, and leaves a whole mapping as it is.
func documents(texts ...string) option {
	var whole []string
	for _, text := range texts {
		whole = append(whole, document(text))
	}
	return patches(whole...)
}

func document(text string) string {
	if strings.HasPrefix(text, "{") {
		return text
	}
	return "{apiVersion: v1alpha1, kind: " + text + "}"
}

func TestAKindThatReplacesAFieldGivesWhatTheFieldGives(t *testing.T) {
	const taint = "node-role.kubernetes.io/control-plane"
	for old, newer := range map[string][]string{
		`{machine: {kubelet: {image: "mirror/kubelet", extraArgs: {v: "2"}, extraConfig: {maxPods: 200, featureGates: {A: true}}}}}`: {
			`KubeletConfig, image: mirror/kubelet, extraArgs: {v: "1"}, config: {maxPods: 200}`, `KubeletConfig, extraArgs: {v: "2"}, config: {featureGates: {A: true}}`,
		},
		`{machine: {nodeLabels: {a: b}, nodeAnnotations: {c: d}, nodeTaints: {e: "f:NoSchedule"}, kubelet: {nodeIP: {validSubnets: [192.0.2.0/24]}}}}`: {
			`KubeNodeConfig, labels: {a: b}, annotations: {c: d}, taints: {e: "f:NoSchedule"}, nodeIP: {validSubnets: [192.0.2.0/24]}`,
		},
		`{cluster: {allowSchedulingOnControlPlanes: true}}`: {`KubeNodeConfig, taints: {` + taint + `: {$patch: delete}}`},
		`{machine: {nodeLabels: {$patch: delete}}, cluster: {allowSchedulingOnControlPlanes: true}}`: {
			`KubeNodeConfig, taints: {$patch: delete}, labels: {node.kubernetes.io/exclude-from-external-load-balancers: {$patch: delete}}`,
		},
		`{cluster: {controlPlane: {localAPIServerPort: 7443}, apiServer: {certSANs: [a.example], extraArgs: {v: "3"}, resources: {requests: {cpu: 1}}}}}`: {
			`KubeAPIServerConfig, apiPort: 7443, certExtraSANs: [a.example], extraArgs: {v: "3"}, resources: {requests: {cpu: 1}}, startupProbes: false`,
		},
		`{machine: {controlPlane: {scheduler: {disabled: true}}}, cluster: {controllerManager: {env: {A: b}}}}`: {
			`KubeSchedulerConfig, enabled: false`, `KubeControllerManagerConfig, enabled: true, env: {A: b}`,
		},
		`{cluster: {proxy: {disabled: true}, coreDNS: {disabled: true}}}`: {`KubeProxyConfig, enabled: false`, `KubeCoreDNSConfig, enabled: false`},
		`{cluster: {network: {cni: {name: none}}}}`: {
			`KubeFlannelCNIConfig, backendType: host-gw, extraArgs: [--x]`, `KubeFlannelCNIConfig, $patch: delete`,
		},
		`{cluster: {proxy: {mode: ipvs}}}`: {`{cluster: {proxy: {mode: ipvs}}}`, `KubeProxyConfig, $patch: delete`},
		`{cluster: {apiServer: {auditPolicy: {apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}}}}`: {
			`KubeAuditPolicyConfig, configuration: {apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}`,
		},
		`{cluster: {apiServer: {authorizationConfig: [{name: gate, type: Webhook, webhook: {timeout: 3s, failurePolicy: Deny}}]}}}`: {
			`KubeAuthorizerConfig, name: gate, type: Webhook, webhook: {timeout: 3s}`, `KubeAuthorizerConfig, name: gate, webhook: {failurePolicy: Deny}`,
		},
		`{machine: {sysfs: {a.b: "1"}, features: {imageCache: {localEnabled: true}}, kubelet: {credentialProviderConfig: {kind: Second}}}}`: {
			`SysfsConfig, params: {a.b: 1}`, `ImageCacheConfig, local: {enabled: true}`,
			`KubeCredentialProviderConfig, configuration: {kind: First, providers: [a]}`, `KubeCredentialProviderConfig, configuration: {kind: Second}`,
		},
		`{cluster: {discovery: {registries: {service: {endpoint: "https://find.example/"}}}}}`: {
			`DiscoveryServiceConfig, name: default, endpoint: "https://find.example/"`, `DiscoveryServiceConfig, name: other, $patch: delete`,
		},
		`{cluster: {discovery: {enabled: false}}}`: {`DiscoveryServiceConfig, name: default, $patch: delete`},
		`{cluster: {network: {podSubnets: [10.42.0.0/16], cni: {name: flannel, flannel: {kubeNetworkPoliciesEnabled: true}}}}}`: {
			`KubeNetworkConfig, podSubnets: [10.42.0.0/16], nodeCIDRMaskSizeIPv4: 24`, `KubeFlannelCNIConfig, backendType: vxlan, kubeNetworkPoliciesEnabled: true`,
		},
		`{machine: {features: {kubePrism: {enabled: false}}}}`: {`KubePrismConfig, $$patch: delete`},
		`{machine: {features: {kubePrism: {port: 7000}, kubernetesTalosAPIAccess: {enabled: true, allowedRoles: ["os:reader"]}}}}`: {
			`KubePrismConfig, port: 7000`, `KubeTalosAPIAccessConfig, allowedRoles: ["os:reader"]`,
		},
		`{cluster: {apiServer: {admissionControl: {$patch: delete}}}}`: {`KubeAdmissionControlConfig, name: PodSecurity, $patch: delete`},
		`{cluster: {apiServer: {admissionControl: [{name: PodSecurity, configuration: {exemptions: {namespaces: [storage]}}}]}}}`: {
			`KubeAdmissionControlConfig, name: PodSecurity, configuration: {exemptions: {namespaces: [storage]}}`,
		},
		`{machine: {install: {disk: /dev/vdb, wipe: true}}}`: {
			`UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.size > 1u}}`,
			`UnattendedInstallConfig, reboot: true, provisioning: {wipe: true, diskSelector: {match: 'disk.dev_path == "/dev/vdb"'}}`,
		},
		`{machine: {features: {hostDNS: {resolveMemberNames: true}}}}`: {`ResolverConfig, hostDNS: {resolveMemberNames: true}`},
		`{machine: {sysctls: {a.b: "1"}, kernel: {modules: [{name: nbd}]}}, cluster: {inlineManifests: [{name: m, contents: "a: b"}]}}`: {
			`SysctlConfig, params: {a.b: 1}`, `KernelModuleConfig, name: nbd`, `KubeInlineManifestConfig, name: m, manifest: "a: b"`,
		},
		`{machine: {kubelet: {extraArgs: {old: form}}}}`: {
			`{machine: {kubelet: {extraArgs: {old: form}}}}`, `KubeletConfig, extraArgs: {v: "1"}, clusterDNS: [10.96.0.10]`, `KubeletConfig, $patch: delete`,
			`KubeTalosAPIAccessConfig, allowedRoles: ["os:reader"]`, `KubeTalosAPIAccessConfig, $patch: delete`,
			`KubeNodeConfig, taints: {` + taint + `: NoSchedule}`, `KubeAuthenticationConfig, $patch: delete`,
		},
	} {
		want, got := rendered(t, "cp", on114, patches(old)), rendered(t, "cp", on114, documents(newer...))
		require.Empty(t, render.Diff(want, got).Lines, old)
		require.Equal(t, want.Hash, got.Hash, old)
		require.Empty(t, got.Newer, old)
	}
}

func TestArgumentsAreSeenInEitherForm(t *testing.T) {
	config := rendered(t, "cp", on114, documents(`KubeAPIServerConfig, extraArgs: {a: b}`, `KubeProxyConfig, config: {mode: ipvs}, extraArgs: {c: d}`, `KubeletConfig, config: {featureGates: {E: true}}`))
	var names []string
	for _, argument := range config.Arguments {
		names = append(names, argument.Name)
	}
	require.Equal(t, []string{"a", "c", "E"}, names)
}

func TestAWorkerTakesOnlyWhatIsForIt(t *testing.T) {
	config := rendered(t, "w", on114, documents(`KubeProxyConfig, config: {a: b}`, `KubeNodeConfig, labels: {node-role.kubernetes.io/db: ""}, taints: {db: NoSchedule}`))
	require.Empty(t, config.Newer)
	require.Equal(t, cluster.Extras{Labels: map[string]string{"node-role.kubernetes.io/db": ""}, Taints: []cluster.Taint{{Key: "db", Effect: "NoSchedule"}}}, config.Extras)
}

func TestADocumentWithAFieldOfItsOwnTakesThePlaceOfTheOldSection(t *testing.T) {
	own := []string{
		`KubeProxyConfig, config: {metricsBindAddress: "0.0.0.0:10249"}`, `{cluster: {proxy: {mode: nftables}}}`, `KubeFlannelCNIConfig, backendType: host-gw`,
		`KubePrismConfig, tlsServerName: api.example`, `UnattendedInstallConfig, provisioning: {diskSelector: {match: 'disk.transport == "nvme"'}}`,
	}
	upgrading := cluster.Rendering{Node: "cp", Components: cluster.Components{cluster.Proxy: version("1.34.1")}}
	config, plain := renderedAs(t, upgrading, on114, documents(own...)), renderedAs(t, upgrading, on114)
	require.Equal(t, []string{"KubeFlannelCNIConfig", "KubeNetworkConfig", "KubePrismConfig", "KubeProxyConfig", "UnattendedInstallConfig"}, config.Newer)
	main, err := render.MainDocument(config.Data)
	require.NoError(t, err)
	require.NotRegexp(t, `proxy:|network:|kubePrism:|install:`, string(main))
	for _, line := range []string{"image: registry.k8s.io/kube-proxy:v1.34.1", "mode: nftables", "port: 7445", "backendPort: 4789", "- 10.244.0.0/16", "wipe: false"} {
		require.Contains(t, string(config.Data), line)
	}
	require.Equal(t, plain.Images, config.Images)
	require.Equal(t, plain.InstallerImage, config.InstallerImage)
	require.True(t, config.HasCNI && config.HasProxy && !config.NeedsDisk && config.InstallDisk == "")
	require.Equal(t, config.Hash, marked(t, config, cluster.Mark{Owner: "us"}).Hash)

	for i, change := range []string{`KubeProxyConfig, config: {mode: ipvs}`, `KubeFlannelCNIConfig, backendMTU: 1400`, `KubeExternalManifestConfig, name: a, url: "https://a.example"`} {
		require.NotEqual(t, config.Manifests, renderedAs(t, upgrading, on114, documents(append(own, change)...)).Manifests, i)
	}
	require.False(t, rendered(t, "cp", on114, documents(`KubeNetworkConfig, nodeCIDRMaskSizeIPv4: 25`, `KubeFlannelCNIConfig, $patch: delete`)).HasCNI)
}

func TestNewKindsAndFieldsPassThroughMergedByKindAndName(t *testing.T) {
	config := rendered(t, "w", on114, documents(
		`FilesystemTrimConfig, interval: 24h`, `FilesystemTrimConfig, interval: 72h`,
		`ContainerConfig, name: a, image: one, args: [x], workingDir: /w`, `ContainerConfig, name: b, image: two`,
		`ContainerConfig, name: a, args: [y], workingDir: {$patch: delete}`, `ContainerConfig, name: b, $patch: delete`,
		`ResolverConfig, nameservers: [{address: 192.0.2.53}]`, `ResolverConfig, nameservers: [{address: 192.0.2.54, protocol: DoT, tlsServerName: dns.example}]`,
		`ResolverConfig, nameservers: [{address: 192.0.2.53, $patch: delete}]`,
		`VolumeConfig, name: EPHEMERAL, trim: {enabled: false}`, `VolumeConfig, name: EPHEMERAL, provisioning: {maxSize: 37GiB}`,
	))
	plain := rendered(t, "w", on114)
	require.Equal(t, []string{
		`+ ContainerConfig["a"].args`, `+ ContainerConfig["a"].image: one`, `+ FilesystemTrimConfig.interval: 72h`,
		`+ ResolverConfig.nameservers[0].address: 192.0.2.54`, `+ ResolverConfig.nameservers[0].protocol: DoT`, `+ ResolverConfig.nameservers[0].tlsServerName: dns.example`,
		`+ VolumeConfig["EPHEMERAL"].provisioning.maxSize: 37GiB`, `+ VolumeConfig["EPHEMERAL"].trim.enabled: false`,
	}, render.Diff(plain, config).Lines)
	require.Regexp(t, `args:\s+- x\s+- "?y`, string(config.Data))
	require.Equal(t, config.Newer, inspected(t, config.Data).Newer)

	interim := config.On(version("1.13.9"))
	require.Empty(t, interim.Newer)
	require.Equal(t, []string{`+ ResolverConfig.nameservers[0].address: 192.0.2.54`, `+ VolumeConfig["EPHEMERAL"].provisioning.maxSize: 37GiB`}, render.Diff(plain, interim).Lines)
	require.Contains(t, text(t, "w", on114, documents(`RAIDArrayConfig, name: md, metadata: "1.0"`)), `metadata: "1.0"`)
	require.NotEmpty(t, render.Diff(plain, rendered(t, "w", on114, documents(`SecurityProfileConfig, workloadIsolation: true`))).Reboot)
}

func TestWhatCannotWorkOnTalos114IsRefused(t *testing.T) {
	for want, texts := range map[string][]string{
		`the kind "KubletConfig" (line 1) is unknown; did you mean KubeletConfig?`: {`KubletConfig, image: a`},
		`did you mean LinkConfig?`: {`Link, name: a`},
		`FilesystemTrimConfig.intervall (line 1) is not a field of Talos's config; did you mean interval?`: {`FilesystemTrimConfig, intervall: 1h`},
		`did you mean hostDNS?`:              {`ResolverConfig, hostDns: {enabled: true}`},
		`did you mean forwardKubeDNSToHost?`: {`ResolverConfig, hostDNS: {forwardKubeDNSToHots: true}`},
		`FilesystemTrimConfig.interval (line 1) must be a valid Duration, not "weekly"`: {`FilesystemTrimConfig, interval: weekly`},
		`trim.enabled (line 1) must be true or false`:                                   {`VolumeConfig, name: EPHEMERAL, trim: {enabled: [1]}`},
		`the EtcFileConfig document (line 1) needs a name`:                              {`EtcFileConfig, contents: a`},
		`cluster.apiServer.extraArgs.authentication-config`:                             {`KubeAuthenticationConfig, configuration: {jwt: [{issuer: {url: a}}]}`},
		`cluster.secretboxEncryptionSecret`:                                             {`KubeEtcdEncryptionConfig, config: {a: b}`},
		`leave out startupProbes`:                                                       {`KubeAPIServerConfig, startupProbes: true`},
		`UnattendedInstallConfig.reboot is false`:                                       {`UnattendedInstallConfig, reboot: false`},
		`is not a condition on a disk`:                                                  {`UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.nonsense}}`},
		`machine.install.disk cannot stand beside UnattendedInstallConfig`: {
			`UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.size > 1u}}`, `{machine: {install: {disk: /dev/sda}}}`,
		},
		`cluster.network.cni cannot stand beside`:   {`KubeNetworkConfig, nodeCIDRMaskSizeIPv4: 25`, `{cluster: {network: {cni: {name: custom, urls: ["https://a.example"]}}}}`},
		`but kubernetesVersion is v1.35.2`:          {`KubeletConfig, image: "ghcr.io/siderolabs/kubelet:v1.34.0"`},
		`by which the provider knows its nodes`:     {`KubeNodeConfig, annotations: {talos-native/owner: me}`},
		`is an argument that Talos sets itself`:     {`KubeAPIServerConfig, extraArgs: {etcd-servers: a}`},
		`name it default`:                           {`DiscoveryServiceConfig, name: second, endpoint: "https://find.example/"`},
		`give cluster.ca through secretsYaml`:       {`KubeAPIServerCAConfig, acceptedCAs: [a]`},
		`give cluster.aggregatorCA`:                 {`KubeAggregatorCAConfig, acceptedCAs: [a]`},
		`give cluster.serviceAccount`:               {`KubeServiceAccountConfig, accepted: {issuers: [a]}`},
		`keep that label`:                           {`KubeNodeConfig, labels: {node-role.kubernetes.io/control-plane: {$patch: delete}}`},
		`does not fit the field that it stands for`: {`KubeClusterConfig, endpoint: "::"`},
	} {
		require.Contains(t, refusal(t, "cp", on114, documents(texts...)), want)
	}
	for name, text := range map[string]string{
		"KubeletConfig": `KubeletConfig, config: {maxPods: 9}`, "ResolverConfig.hostDNS": `ResolverConfig, hostDNS: {enabled: true}`,
		"VolumeConfig ETCD": `VolumeConfig, name: ETCD, provisioning: {maxSize: 9GiB}`, "KubeFlannelCNIConfig": `KubeFlannelCNIConfig, $patch: delete`,
	} {
		require.Regexp(t, `^patches\[0\]: .*`+name+` came with Talos 1.14, and talosVersion is v1.13.9`, refusal(t, "cp", documents(text)))
	}
}

func TestASecretPatchStaysSecretInEitherForm(t *testing.T) {
	for _, text := range []string{
		`KubeNodeConfig, labels: {hunter2: hunter2}`, `SysctlConfig, params: {hunter2: hunter2}`, `KubeAPIServerConfig, certExtraSANs: [hunter2]`,
		`KernelModuleConfig, name: hunter2`, `KubePrismConfig, tlsServerName: hunter2`, `VethConfig, name: hunter2, peer: {name: hunter2b}`,
		`UnattendedInstallConfig, provisioning: {diskSelector: {match: 'disk.dev_path == "/dev/hunter2"'}}`,
		`ContainerConfig, name: hunter2, image: hunter2`, `ResolverConfig, nameservers: [{address: 192.0.2.53, protocol: DoT, tlsServerName: hunter2}]`,
	} {
		plain, config := rendered(t, "cp", on114), rendered(t, "cp", on114, secretPatch(document(text)))
		shown := strings.Join(append(render.Diff(plain, config).Lines, render.Diff(config, plain).Lines...), "\n")
		require.NotEmpty(t, shown, text)
		require.NotContains(t, shown, "hunter2", text)
	}
	require.NotContains(t, refusal(t, "cp", on114, secretPatch(document(`FilesystemTrimConfig, interval: hunter2`))), "hunter2")
}

func TestACompleteConfigKeepsTheFormThatItHas(t *testing.T) {
	base := strings.Join([]string{
		`{version: v1alpha1, machine: {type: controlplane, token: a.b}, cluster: {token: c.d}}`,
		document(`KubeClusterConfig, clusterName: home, endpoint: "https://192.0.2.1:6443"`),
		document(`KubeletConfig, image: "ghcr.io/siderolabs/kubelet:v1.35.2"`), document(`KubeNodeConfig, labels: {a: b}`),
	}, "\n---\n")
	config, err := render.Apply([]byte(base), []cluster.Patch{{Path: "patches[0]", Text: document(`KubeletConfig, config: {maxPods: 200}`)}})
	require.NoError(t, err)
	require.Regexp(t, `kind: KubeletConfig\nimage: \S+\nconfig:\n +maxPods: 200`, string(config.Data))
	require.Equal(t, []any{"home", version("1.35.2")}, []any{config.ClusterName, config.Components[cluster.Kubelet]})

	sent := marked(t, config, cluster.Mark{Owner: "us"})
	require.NotContains(t, string(sent.Data), "nodeAnnotations")
	require.Equal(t, []string{"us", config.Hash}, []string{sent.Mark.Owner, sent.Hash})

	generated, err := render.Apply(rendered(t, "cp", on114, documents(`KubeProxyConfig, config: {a: b}`)).Data,
		[]cluster.Patch{{Text: document(`KubeletConfig, config: {maxPods: 200}`)}, {Text: document(`KubeProxyConfig, mode: ipvs`)}})
	require.NoError(t, err)
	require.Equal(t, []string{"KubeProxyConfig"}, generated.Newer)
	require.Contains(t, string(generated.Data), "extraConfig")
}

func TestWhatMayBeASecretInADocumentIsShownInNoDiff(t *testing.T) {
	plain := rendered(t, "cp", on114)
	for _, text := range []string{
		`EtcFileConfig, name: a, contents: hunter2`, `CRICustomizationConfig, name: a, content: hunter2`,
		`ContainerConfig, name: a, image: b, args: [hunter2], environment: [A=hunter2]`, `KubeStaticPodConfig, name: a, pod: {spec: {a: hunter2}}`,
		`KubeExternalManifestConfig, name: a, url: "https://a.example/hunter2", headers: {A: hunter2}`, `HTTPProbeConfig, name: a, url: "https://a.example/hunter2"`,
		`KubeFlannelCNIConfig, backendType: wireguard, backendExtraConfig: {PSK: hunter2}`,
		`VolumeConfig, name: ETCD, provisioning: {maxSize: 9GiB}, encryption: {provider: luks2, keys: [{slot: 0, static: {passphrase: hunter2}}]}`,
	} {
		config := rendered(t, "cp", on114, documents(text))
		require.Contains(t, string(config.Data), "hunter2")
		shown := strings.Join(render.Diff(plain, config).Lines, "\n") + asPatch(config, plain)
		require.NotEmpty(t, shown, text)
		require.NotContains(t, shown, "hunter2", text)
	}
}

func TestDeletingTheDocumentOfKubeProxyOrCoreDNSLeavesItRunning(t *testing.T) {
	for _, kind := range []string{"KubeProxyConfig", "KubeCoreDNSConfig"} {
		deletion := kind + ", $patch: delete"
		config := rendered(t, "cp", on114, documents(kind+", enabled: false", deletion))
		require.Empty(t, render.Diff(rendered(t, "cp", on114), config).Lines, kind)
		warnings := render.Warnings([]cluster.Patch{{Text: document(deletion)}})
		require.Len(t, warnings, 1)
		require.Contains(t, warnings[0], "write enabled: false")
	}
}

func TestANodeOnTalos113KeepsItsDiskWhileADocumentIsToChooseIt(t *testing.T) {
	config := renderedAs(t, cluster.Rendering{Node: "w", InstallDisk: "/dev/vdb"}, on114,
		documents(`UnattendedInstallConfig, provisioning: {diskSelector: {match: disk.size > 1u}}`))
	require.NotContains(t, string(config.Data), "/dev/vdb")
	require.Equal(t, "/dev/vdb", config.On(version("1.13.9")).InstallDisk)
}

func TestWhatDecidesAboutDisksOrSubnetsCountsOnlyInAFirstConfig(t *testing.T) {
	for text, early := range map[string]bool{
		`UserVolumeConfig, name: a, provisioning: {diskSelector: {match: system_disk}, minSize: 1GiB}, filesystem: {type: btrfs}`: false,
		`VolumeConfig, name: EPHEMERAL, trim: {enabled: false}`:                                                                   false,
		`VolumeConfig, name: EPHEMERAL, filesystem: {xfs: {minAllocationGroupSize: 1GiB}}`:                                        true,
		`VolumeConfig, name: LOG, provisioning: {maxSize: 1GiB}`:                                                                  true,
		`RAIDArrayConfig, name: md, level: raid1`:                                                                                 true,
		`KubeNetworkConfig, nodeCIDRMaskSizeIPv4: 25`:                                                                             true,
	} {
		config := rendered(t, "w", on114, documents(text))
		require.Equal(t, early, len(config.NewerAtFirstBoot()) > 0, text)
		require.True(t, config.TooNewFor(version("1.13.9")), text)
		require.Empty(t, inspected(t, config.On(version("1.13.9")).Data).Newer, text)
	}
}

func TestOnlyASoleEncryptionKeyUnderItsOldNameMeansWhatTheOldFieldDoes(t *testing.T) {
	const main = `{version: v1alpha1, machine: {type: controlplane}, cluster: {clusterName: home`
	old := inspected(t, []byte(main+", secretboxEncryptionSecret: a}}"))
	for keys, same := range map[string]bool{
		"{name: key2, secret: a}": true, "{name: key1, secret: a}": false, "{name: key2, secret: b}": false, "{name: key2, secret: a}, {name: key3, secret: b}": false,
	} {
		text := document(`KubeEtcdEncryptionConfig, config: {resources: [{resources: [secrets], providers: [{secretbox: {keys: [` + keys + `]}}]}]}`)
		changes := strings.Join(render.Diff(inspected(t, []byte(main+"}}\n---\n"+text)), old).Lines, "\n")
		require.Equal(t, same, !strings.Contains(changes, "KubeEtcdEncryptionConfig.config") && !strings.Contains(changes, "EncryptionSecret"), changes)
	}
}

func TestDocumentsAreReadAsAnEditorSavesThem(t *testing.T) {
	const saved = "apiVersion: v1alpha1\nkind: EtcFileConfig\nname: motd\ncontents: |\n  one\n  two\n---\napiVersion: v1alpha1\nkind: KubePrismConfig\n$$patch: delete\n"
	require.Equal(t, text(t, "cp", on114, patches(saved)), text(t, "cp", on114, patches("\ufeff"+strings.ReplaceAll(saved, "\n", "\r\n"))))
}
