package sim

import (
	"context"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// kubeletCertificate stands for the client certificate in /var/lib/kubelet/pki.
// It outlasts reboots, and a kubelet that has one never shows its token.
type kubeletCertificate struct {
	issuer   string // PEM
	nodeName string
}

// servingAPI is an API server pod that answers. It has the certificates that it
// started with, whatever the machine's config says by now.
type servingAPI struct {
	config *machineConfig
	since  time.Time
}

// acceptedBy reports whether that control plane's API server takes the certificate.
func (c *kubeletCertificate) acceptedBy(cp *boot) bool {
	return c != nil && strings.Contains(cp.serving.config.kubernetesRoots, c.issuer)
}

// checkKubeletCertificate is what Talos does before each start of the kubelet. It
// goes by the machine's own config, so it keeps a certificate that only the API
// servers no longer accept.
func (b *boot) checkKubeletCertificate() {
	var mismatch string
	switch held := b.m.disk.kubeletCertificate; {
	case held == nil:
		return
	case held.nodeName != b.nodeName():
		mismatch = "expected nodename"
	case !strings.Contains(b.config.kubernetesRoots, held.issuer):
		mismatch = "any accepted CAs"
	default:
		return
	}
	b.m.disk.kubeletCertificate = nil
	b.log("controller-runtime", `INFO kubelet client certificate does not match %s, removing {"component": "controller-runtime", "controller": "k8s.KubeletServiceController"}`, mismatch)
}

// bootstrapKubelet trades the cluster's token for a certificate, if there is none.
// The kubelet is healthy meanwhile, and runs its static pods.
func (b *boot) bootstrapKubelet(ctx context.Context) {
	for pause := b.delays.Retry / 2; ; pause = min(2*pause, 10*b.delays.Retry) {
		var (
			session *kube.Session
			cfg     *machineConfig
			issued  kubeletCertificate
		)
		if !b.m.await(ctx, func() bool {
			if b.m.disk.kubeletCertificate != nil {
				return true
			}
			api := b.reachAPI(anyAPI)
			if api == nil || api.cluster() == nil || api.cluster().session == nil {
				return false
			}
			session, cfg = api.cluster().session, b.kubeletConfig
			issued = kubeletCertificate{issuer: api.cluster().signer().serving.config.kubernetesCA, nodeName: b.nodeName()}
			return true
		}) || session == nil {
			return
		}

		token := cfg.Cluster().Token()
		err := session.CheckBootstrapToken(ctx, token.ID(), token.Secret())
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			b.update(func() { b.m.disk.kubeletCertificate = &issued })
			return
		}
		b.log(serviceKubelet, `{"caller":"certificate/certificate_manager.go:1","msg":"Failed while requesting a signed certificate from the control plane","err":%q}`,
			"cannot create certificate signing request: "+err.Error())
		if !sleep(ctx, pause) {
			return
		}
	}
}
