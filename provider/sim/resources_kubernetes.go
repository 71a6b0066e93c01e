package sim

import (
	"maps"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

func (b *boot) listKubernetes(list *resourceList) {
	if !b.mounted {
		return
	}
	kubelet := b.config.Machine().Kubelet()

	add(list, k8s.NewNodename(k8s.NamespaceName, k8s.NodenameID), k8s.NodenameSpec{
		Nodename: b.nodeName(), SkipNodeRegistration: kubelet.SkipNodeRegistration(),
	})
	add(list, k8s.NewKubeletSpec(k8s.NamespaceName, k8s.KubeletID), k8s.KubeletSpecSpec{Image: kubelet.Image(), ExpectedNodename: b.nodeName()})
	if b.report.Registered {
		add(list, k8s.NewNodeStatus(k8s.NamespaceName, b.nodeName()), k8s.NodeStatusSpec{
			Nodename: b.nodeName(), NodeReady: b.report.Ready, Unschedulable: b.report.Unschedulable,
		})
	}

	if b.controlPlane {
		b.listComponents(list)
		b.listManifests(list)
	}
	for name, spec := range b.podSpecs {
		add(list, k8s.NewStaticPod(k8s.NamespaceName, name), k8s.StaticPodSpec{Pod: kube.AsMap(spec.pod.Definition())})
	}
	b.listPodStatus(list)
}

func (b *boot) listComponents(list *resourceList) {
	cluster, all := b.config.Cluster(), components(b.config)
	api, manager, scheduler := all[0], all[1], all[2]

	add(list, k8s.NewAPIServerConfig(), k8s.APIServerConfigSpec{
		Image: api.image, ExtraArgs: argValues(api.args), ControlPlaneEndpoint: cluster.Endpoint().String(),
		LocalPort: cluster.LocalAPIServerPort(), ServiceCIDRs: cluster.Network().ServiceCIDRs(),
	})
	add(list, k8s.NewControllerManagerConfig(), k8s.ControllerManagerConfigSpec{
		Enabled: manager.enabled, Image: manager.image, ExtraArgs: argValues(manager.args),
		PodCIDRs: cluster.Network().PodCIDRs(), ServiceCIDRs: cluster.Network().ServiceCIDRs(),
	})
	add(list, k8s.NewSchedulerConfig(), k8s.SchedulerConfigSpec{
		Enabled: scheduler.enabled, Image: scheduler.image, ExtraArgs: argValues(scheduler.args),
	})
	if b.image.version.minor < 14 {
		return
	}

	final := func(c component) resource.Metadata {
		return resource.NewMetadata(k8s.ControlPlaneNamespaceName, c.resourceType, b.podConfigID(c), resource.VersionUndefined)
	}
	*list = append(*list,
		typed.NewResource[k8s.APIServerConfigSpec, k8s.APIServerConfigExtension](final(api), k8s.APIServerConfigSpec{
			Image: api.image, ExtraArgs: argValues(withDefaults(api.args)), ControlPlaneEndpoint: cluster.Endpoint().String(),
			LocalPort: cluster.LocalAPIServerPort(), ServiceCIDRs: cluster.Network().ServiceCIDRs(),
		}),
		typed.NewResource[k8s.ControllerManagerConfigSpec, k8s.ControllerManagerConfigExtension](final(manager), k8s.ControllerManagerConfigSpec{
			Enabled: manager.enabled, Image: manager.image, ExtraArgs: argValues(withDefaults(manager.args)),
		}),
		typed.NewResource[k8s.SchedulerConfigSpec, k8s.SchedulerConfigExtension](final(scheduler), k8s.SchedulerConfigSpec{
			Enabled: scheduler.enabled, Image: scheduler.image, ExtraArgs: argValues(withDefaults(scheduler.args)),
		}),
	)
}

// podConfigID names the resource from which a component's pod is rendered. Talos
// 1.14 adds one with its defaults merged in, which an argument that repeats a
// default leaves as it is.
func (b *boot) podConfigID(c component) resource.ID {
	if b.image.version.minor < 14 {
		return c.name
	}
	return "final-" + c.name
}

// withDefaults adds the one default that all three components share.
func withDefaults(args map[string][]string) map[string][]string {
	merged := map[string][]string{"profiling": {"false"}}
	maps.Copy(merged, args)
	return merged
}

func argValues(args map[string][]string) map[string]k8s.ArgValues {
	converted := map[string]k8s.ArgValues{}
	for name, values := range args {
		converted[name] = k8s.ArgValues{Values: values}
	}
	return converted
}
