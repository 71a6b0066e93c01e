package sim

import (
	"context"
	"maps"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// pollPods is Talos's poll of the kubelet, from which it makes StaticPodStatus.
// The kubelet has the API server authorize each poll, so while that is down the
// last status stands, whatever has become of the pods.
func (b *boot) pollPods(ctx context.Context) {
	due := func() bool {
		if !b.healthy(serviceKubelet) {
			return len(b.polledPods) > 0
		}
		return b.session() != nil && !b.awaitsServingCertificate() &&
			!maps.EqualFunc(b.polledPods, b.pods, func(a, b kube.StaticPod) bool { return a.Hash == b.Hash && a.Waiting == b.Waiting })
	}
	for b.m.await(ctx, due) {
		// Talos drops the status with the kubelet, and needs no poll for that.
		if read(b.m.sim, func() bool { return b.healthy(serviceKubelet) }) && !sleep(ctx, b.delays.PodStatus) {
			return
		}
		b.update(func() {
			if !b.healthy(serviceKubelet) {
				b.polledPods = nil
			} else if due() {
				b.polledPods = maps.Clone(b.pods)
			}
		})
	}
}

// awaitsServingCertificate reports whether the kubelet refuses TLS until its
// request for a certificate is approved. Nothing here approves one.
func (b *boot) awaitsServingCertificate() bool {
	if b.kubeletConfig == nil {
		return false
	}
	kubelet := b.kubeletConfig.Machine().Kubelet()
	return slices.Contains(kubelet.ExtraArgs()["rotate-server-certificates"], "true") || kubelet.ExtraConfig()["serverTLSBootstrap"] == true
}

func (b *boot) listPodStatus(list *resourceList) {
	if !b.healthy(serviceKubelet) {
		return
	}
	for name, pod := range b.polledPods {
		status := pod.Status(kube.Node{Addresses: b.nodeIPs()})
		add(list, k8s.NewStaticPodStatus(k8s.NamespaceName, b.staticPodID(name)), k8s.StaticPodStatusSpec{PodStatus: kube.AsMap(&status)})
	}
	if b.awaitsServingCertificate() && b.report.Registered {
		add(list, runtime.NewDiagnostic(runtime.NamespaceName, "kubelet-csr"), runtime.DiagnosticSpec{
			Message: "kubelet server certificate rotation is enabled, but CSR is not approved",
			Details: []string{"kubelet API error: remote error: tls: internal error"},
		})
	}
}
