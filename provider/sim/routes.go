package sim

import (
	"net/netip"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
)

// dhcpMetric is that of the routes which DHCP gives, and of a route that names none.
const dhcpMetric = 1024

// These are only ever compared with a config's routes.
var (
	metadataService = netip.MustParsePrefix("169.254.169.254/32")
	publicRouter    = netip.MustParseAddr("172.31.1.1")
)

// RouteThrough says that the machine reaches registries only if its config has a default
// route by this router. The zero address stands for a network that has no way out.
func (m *Machine) RouteThrough(router netip.Addr) {
	m.update(func() { m.router = &router })
}

func (b *boot) reachesInternet() bool {
	return b.m.router == nil || b.m.router.IsValid() && b.hasRoute(func(route config.NetworkRouteConfig) bool {
		return !route.Destination().IsPresent() && route.Gateway().ValueOrZero() == *b.m.router
	})
}

// ReachesMetadata reports whether the machine's pods can ask the cloud's metadata service.
func (m *Machine) ReachesMetadata() bool {
	return read(m.sim, func() bool {
		return !m.faults[DeadMetadataRoute] || m.boot != nil && !m.hardware.BehindNAT && m.boot.hasRoute(func(route config.NetworkRouteConfig) bool {
			return route.Destination().ValueOrZero() == metadataService && route.Gateway().ValueOrZero() == publicRouter && route.Metric().ValueOr(dhcpMetric) < dhcpMetric
		})
	})
}

// hasRoute looks at the link documents of the first link.
func (b *boot) hasRoute(matches func(config.NetworkRouteConfig) bool) bool {
	return b.config != nil && slices.ContainsFunc(b.config.NetworkCommonLinkConfigs(), func(link config.NetworkCommonLinkConfig) bool {
		return slices.Contains(namesOf(b.links()[0]), link.Name()) && slices.ContainsFunc(link.Routes(), matches)
	})
}
