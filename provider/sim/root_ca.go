package sim

import (
	"context"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// rootCAKey is what makes the controller manager publish its CA again.
type rootCAKey struct {
	session *kube.Session
	ca      string
}

// signer is the control plane whose controller manager leads, or nil. New secrets
// restart a control plane's pods together, and a leader that restarts hands over,
// so it is the one whose pods are oldest.
func (c *cluster) signer() *boot {
	up := slices.DeleteFunc(slices.Clone(c.sim.controlPlanes), func(b *boot) bool { return b.cluster() != c || b.kubeAPI == nil })
	if len(up) == 0 {
		return nil
	}
	return slices.MinFunc(up, func(a, b *boot) int { return a.serving.since.Compare(b.serving.since) })
}

// superviseRootCA publishes the CA that pods are to trust. Talos gives the
// controller manager the issuing CA alone, and none of the accepted ones.
func (c *cluster) superviseRootCA() {
	supervise(c.ctx, c.sim.await, func() (rootCAKey, bool) {
		leader := c.signer()
		if leader == nil || c.session == nil {
			return rootCAKey{}, false
		}
		return rootCAKey{session: c.session, ca: leader.serving.config.kubernetesCA}, true
	}, func(ctx context.Context, key rootCAKey) { key.session.PublishRootCA(ctx, key.ca) })
}
