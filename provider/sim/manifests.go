package sim

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/manifests"
)

// The controllers of Talos that own manifests, and the one that applies them.
const (
	builtInController = "k8s.ManifestController"
	extraController   = "k8s.ExtraManifestController"
	applyController   = "k8s.ManifestApplyController"
)

// manifestState is what a control plane knows of its manifests.
type manifestState struct {
	builtIn, extra manifests.Set
	renderedFor    *machineConfig
	// revision counts the changes to either set.
	revision int
	// applied holds the IDs of the last pass in which nothing failed.
	applied []string
}

func (m *manifestState) replace(set *manifests.Set, with manifests.Set) {
	if !reflect.DeepEqual(*set, with) {
		*set = with
		m.revision++
	}
}

func (b *boot) renderManifests() {
	if m := &b.manifests; b.controlPlane && b.mounted && m.renderedFor != b.config {
		m.renderedFor = b.config
		m.replace(&m.builtIn, manifests.Render(b.config.Cluster(), b.addonImages(), b.config.Machine().Features().KubernetesTalosAPIAccess().Enabled()))
	}
}

func (b *boot) addonImages() manifests.Images {
	shipped := releases[b.image.version.minor]
	images := manifests.Images{
		CoreDNS: constants.CoreDNSImage + ":" + shipped.coreDNS,
		Flannel: "ghcr.io/siderolabs/flannel:" + shipped.flannel,
	}
	if custom := b.config.RawV1Alpha1().ClusterConfig.CoreDNSConfig; custom != nil && custom.CoreDNSImage != "" {
		images.CoreDNS = custom.CoreDNSImage
	}
	return images
}

// retryController runs a pass until it succeeds, as Talos restarts a controller
// that has failed. The log is the only sign of that.
func (b *boot) retryController(ctx context.Context, name string, pass func() error) {
	for pause := b.delays.Retry; ; pause = min(2*pause, 30*time.Second) {
		err := pass()
		if err == nil || ctx.Err() != nil {
			return
		}
		b.log("controller-runtime", `ERROR controller failed {"component": "controller-runtime", "controller": %q, "error": %q}`, name, err.Error())
		if !sleep(ctx, pause) {
			return
		}
	}
}

// superviseExtraManifests loads the inline manifests and those given by URL. One
// that fails keeps its earlier objects, and while any fails, none is dropped.
func (b *boot) superviseExtraManifests(ctx context.Context) {
	m := &b.manifests

	supervise(ctx, b.m.await, func() (*machineConfig, bool) { return b.config, true }, func(ctx context.Context, config *machineConfig) {
		b.retryController(ctx, extraController, func() (failures error) {
			loaded := manifests.Set{}
			for _, source := range manifests.Extra(config.Cluster()) {
				objects, err := manifests.Load(ctx, source)
				if failures = errors.Join(failures, err); err == nil {
					loaded[source.Priority+"-"+source.Name] = objects
				}
			}
			b.update(func() {
				next := manifests.Set{}
				if failures != nil {
					maps.Copy(next, m.extra)
				}
				maps.Copy(next, loaded)
				m.replace(&m.extra, next)
			})
			return failures
		})
	})
}

// manifestsKey is what makes a control plane apply its manifests again.
type manifestsKey struct {
	revision int
	session  *kube.Session
}

// superviseManifests applies them once per change and boot, through the local
// API server.
func (b *boot) superviseManifests(ctx context.Context) {
	m, applied := &b.manifests, 0

	supervise(ctx, b.m.await, func() (manifestsKey, bool) {
		if b.kubeAPI == nil || b.cluster() == nil {
			return manifestsKey{}, false
		}
		return manifestsKey{revision: m.revision, session: b.cluster().session}, b.cluster().session != nil
	}, func(ctx context.Context, key manifestsKey) {
		if applied == key.revision {
			return
		}
		all := read(b.m.sim, func() manifests.Set {
			all := manifests.Set{}
			maps.Copy(all, m.builtIn)
			maps.Copy(all, m.extra)
			return all
		})
		ids := slices.Sorted(maps.Keys(all))
		var objects []map[string]any
		for _, id := range ids {
			objects = append(objects, all[id]...)
		}

		b.retryController(ctx, applyController, func() error {
			err := key.session.CreateMissing(ctx, objects, b.image.version.minor >= 13)
			if err == nil {
				applied = key.revision
				b.update(func() { m.applied = ids })
			}
			return err
		})
	})
}

func (b *boot) listManifests(list *resourceList) {
	cluster, images := b.config.Cluster(), b.addonImages()
	cni := cluster.Network().CNI().Name()

	add(list, k8s.NewBootstrapManifestsConfig(), k8s.BootstrapManifestsConfigSpec{
		Server: cluster.Endpoint().String(), ClusterDomain: cluster.Network().DNSDomain(), PodCIDRs: cluster.Network().PodCIDRs(),
		ProxyEnabled: cluster.Proxy().Enabled(), ProxyImage: cluster.Proxy().Image(),
		CoreDNSEnabled: cluster.CoreDNS().Enabled(), CoreDNSImage: images.CoreDNS,
		FlannelEnabled: cni == constants.FlannelCNI, FlannelImage: images.Flannel, CNIName: cni,
	})
	add(list, k8s.NewExtraManifestsConfig(), k8s.ExtraManifestsConfigSpec{ExtraManifests: manifests.Extra(cluster)})
	if b.manifests.applied != nil {
		add(list, k8s.NewManifestStatus(k8s.ControlPlaneNamespaceName), k8s.ManifestStatusSpec{ManifestsApplied: b.manifests.applied})
	}

	for owner, set := range map[string]manifests.Set{builtInController: b.manifests.builtIn, extraController: b.manifests.extra} {
		for id, objects := range set {
			var spec k8s.ManifestSpec
			for _, object := range objects {
				spec.Items = append(spec.Items, k8s.SingleManifest{Object: object})
			}
			manifest := k8s.NewManifest(k8s.ControlPlaneNamespaceName, id)
			_ = manifest.Metadata().SetOwner(owner) // It fails only if there is one already.
			add(list, manifest, spec)
		}
	}
}
