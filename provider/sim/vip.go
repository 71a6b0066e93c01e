package sim

import (
	"net/netip"
	"slices"
)

func configuredVIP(cfg *machineConfig) netip.Addr {
	for _, shared := range cfg.NetworkVirtualIPConfigs() {
		return shared.VIP()
	}
	for _, device := range cfg.Machine().Network().Devices() {
		if shared := device.VIPConfig(); shared != nil {
			address, _ := netip.ParseAddr(shared.IP())
			return address
		}
	}
	return netip.Addr{}
}

// moveVIPs gives each shared address to one control plane whose etcd and
// kubelet are healthy. It stays there for as long as they are.
func (s *Simulator) moveVIPs() {
	fit := func(b *boot) bool {
		return b.online() && b.healthy(serviceEtcd) && b.healthy(serviceKubelet) && b.hasLinkForVIP()
	}

	for _, b := range s.controlPlanes {
		if b.vip.IsValid() && (b.vip != b.config.vip || !fit(b)) {
			b.vip = netip.Addr{}
			b.settle()
		}
	}
	for _, b := range s.controlPlanes {
		held := slices.ContainsFunc(s.controlPlanes, func(other *boot) bool { return other.vip == b.config.vip })
		if b.config.vip.IsValid() && !held && fit(b) {
			b.vip = b.config.vip
			b.settle()
		}
	}
}
