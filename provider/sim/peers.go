package sim

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// This file decides which control planes a machine can find. No packet is sent
// and no discovery service is asked: machines with discovery on and the same
// cluster secret simply know each other.

func (b *boot) discovers(other *boot) bool {
	return b.config.discovery != "" && b.config.discovery == other.config.discovery && other.mounted
}

// knows reports whether b has cp among its control plane endpoints, and can
// reach it: by discovery, as the cluster endpoint's host, or from Kubernetes.
func (b *boot) knows(cp *boot) bool {
	if !b.online() || !cp.online() {
		return false
	}
	if cp == b || b.discovers(cp) || cp.answersOn(b.endpoint().Addr()) {
		return true
	}
	api := b.apiAtEndpoint(anyAPI)
	return api != nil && cp.kubeAPI != nil && cp.cluster() == api.cluster()
}

func (b *boot) endpoint() netip.AddrPort {
	endpoint := b.config.Cluster().Endpoint()
	address, _ := b.m.sim.resolve(endpoint.Hostname())
	port, _ := strconv.ParseUint(cmp.Or(endpoint.Port(), "443"), 10, 16)
	return netip.AddrPortFrom(address, uint16(port))
}

func (b *boot) trustsAPIOf(cp *boot) bool {
	return cp.online() && cp.kubeAPI != nil && strings.Contains(b.config.kubernetesRoots, cp.serving.config.kubernetesCA)
}

func anyAPI(*boot) bool { return true }

func (b *boot) apiAtEndpoint(admits func(cp *boot) bool) *boot {
	endpoint := b.endpoint()

	return find(b.m.sim.controlPlanes, func(cp *boot) bool {
		return b.trustsAPIOf(cp) && admits(cp) &&
			((cp.answersOn(endpoint.Addr()) && cp.kubeAPI.Number == endpoint.Port()) || b.m.sim.balances(endpoint, cp))
	})
}

// reachAPI returns a control plane whose API server this machine's kubelet reaches
// and trusts, and which admits it. KubePrism adds the local and the discovered
// API servers to the endpoint.
func (b *boot) reachAPI(admits func(cp *boot) bool) *boot {
	if b.config == nil || !b.online() {
		return nil
	}
	if b.config.Machine().Features().KubePrism().Enabled() {
		if b.trustsAPIOf(b) && admits(b) {
			return b
		}
		if api := find(b.m.sim.controlPlanes, func(cp *boot) bool { return b.trustsAPIOf(cp) && admits(cp) && b.discovers(cp) }); api != nil {
			return api
		}
	}
	return b.apiAtEndpoint(admits)
}

// session returns the Kubernetes that takes the certificate of this machine's kubelet, or nil.
func (b *boot) session() *kube.Session {
	api := b.reachAPI(b.m.disk.kubeletCertificate.acceptedBy)
	if api == nil || api.cluster() == nil {
		return nil
	}
	return api.cluster().session
}

// trustd returns a control plane that would sign this worker's certificate. It knows
// the one token of its active config. On Talos any of them may be the one to answer,
// so one that trusts other CAs than the worker does comes first.
func (b *boot) trustd() *boot {
	signs := func(cp *boot) bool {
		return cp.healthy(serviceTrustd) && strings.Contains(b.config.talosRoots, cp.config.talosCA) &&
			cp.config.Machine().Security().Token() == b.config.Machine().Security().Token() && b.knows(cp)
	}
	differs := func(cp *boot) bool { return cp.config.talosRoots != b.config.talosRoots && signs(cp) }

	return cmp.Or(find(b.m.sim.controlPlanes, differs), find(b.m.sim.controlPlanes, signs))
}

// etcdPeer returns a control plane whose member would take this one's requests.
// It prefers its own, and one that is not the given member.
func (b *boot) etcdPeer(avoid uint64) *boot {
	usable := func(cp *boot) bool { return cp.votes() && cp.config.etcdCA == b.config.etcdCA && b.knows(cp) }
	candidates := append([]*boot{b}, b.m.sim.controlPlanes...)

	return cmp.Or(find(candidates, func(cp *boot) bool { return usable(cp) && cp.member.ID() != avoid }), find(candidates, usable))
}
