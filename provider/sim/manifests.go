package sim

import (
	"context"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/manifests"
)

func (b *boot) renderManifests() {
	if b.controlPlane && b.mounted && b.manifestsFor != b.config {
		b.manifests, b.manifestsFor = manifests.Render(b.config.Cluster(), b.addonImages()), b.config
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

// manifestsKey is what makes a control plane apply its manifests again.
type manifestsKey struct {
	config  *machineConfig
	session *kube.Session
}

// superviseManifests applies them once per config and boot, through the local
// API server.
func (b *boot) superviseManifests(ctx context.Context) {
	var applied *machineConfig

	supervise(ctx, b.m.await, func() (manifestsKey, bool) {
		if b.kubeAPI == nil || b.cluster() == nil {
			return manifestsKey{}, false
		}
		return manifestsKey{config: b.config, session: b.cluster().session}, b.cluster().session != nil
	}, func(ctx context.Context, key manifestsKey) {
		var objects []map[string]any
		for _, manifest := range read(b.m.sim, func() []manifests.Manifest { return b.manifests }) {
			objects = append(objects, manifest.Objects...)
		}

		for pause := b.delays.Retry; applied != key.config; pause = min(2*pause, 30*time.Second) {
			if key.session.CreateMissing(ctx, objects, b.image.version.minor >= 13) == nil {
				applied = key.config
			} else if !sleep(ctx, pause) {
				return
			}
		}
	})
}
