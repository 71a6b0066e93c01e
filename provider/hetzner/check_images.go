package hetzner

import (
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// checkAutoscaledImage refuses a release of its own that an autoscaled pool would
// not get. Such servers are never upgraded, so they stay whatever they boot.
func (d declaration) checkAutoscaledImage(p pool) {
	if !p.Autoscaled || !d.hasOwnImage(p) {
		return
	}
	version, at := p.in.Get("talosVersion"), p.in.Get("schematic")
	if !at.IsSet() {
		at = version
		if d.in.Get("snapshotId").IsSet() && !d.in.Get("schematic").IsSet() {
			at.Failf("it needs a new snapshot, and which extensions snapshotId holds is not known; give the pool or the cluster a schematic")
		}
	}
	if scaler := d.in.Get("autoscaler"); !scaler.Get("image").IsUnknown() && controllers.IgnoresPoolImages(readAutoscalerImage(scaler, d.spec.KubernetesVersion)) {
		at.Failf("before 1.34 the autoscaler boots one snapshot for all pools; upgrade Kubernetes and any autoscaler.image first, or give the pool a count")
	}
	// The contract is pinned from the nodes that exist, which these are not.
	if own := p.template.TalosVersion; !own.IsZero() && !d.in.Get("configContract").IsSet() && isOlder(own, resources.DefaultContract(d.spec.TalosVersion)) {
		version.Failf("that release may reject the config of a newer cluster; set configContract to v%s or older", own.Short())
	}
}

func isOlder(talos, contract cluster.Version) bool { return talos.Series().Compare(contract) < 0 }
