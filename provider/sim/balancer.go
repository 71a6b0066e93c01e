package sim

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

const balancerPort = constants.DefaultControlPlanePort

// LoadBalancer passes port 6443, and no other, to its targets in turn. A
// cluster endpoint may name it. Connections to it are counted.
type LoadBalancer struct {
	sim       *Simulator
	addresses []netip.Addr
	host      *wire.Host
	cancel    context.CancelFunc

	targets []netip.Addr
}

// AddLoadBalancer opens one with no targets. It listens on those of the
// addresses that are loopback ones; the proxy and the machines reach them all.
func (s *Simulator) AddLoadBalancer(addresses ...string) (*LoadBalancer, error) {
	parsed, err := parseAddresses(addresses)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(s.ctx)
	l, queue := &LoadBalancer{sim: s, addresses: parsed, host: s.network.NewHost(), cancel: cancel}, wire.NewQueue()
	if err := l.host.Set(parsed, []wire.Port{{Number: balancerPort, Queue: queue}}); err != nil {
		l.Close()
		return nil, err
	}

	s.update(func() { s.balancers = append(s.balancers, l) })
	s.tasks.Go(func() { wire.Relay(ctx, queue, l.connect) })
	return l, nil
}

// SetTargets replaces the machines behind it, by any of their addresses.
func (l *LoadBalancer) SetTargets(addresses ...string) error {
	parsed, err := parseAddresses(addresses)
	if err == nil {
		l.sim.update(func() { l.targets = parsed })
	}
	return err
}

// Close removes the load balancer.
func (l *LoadBalancer) Close() {
	l.cancel()
	l.host.Reset()
	l.sim.update(func() {
		l.sim.balancers = slices.DeleteFunc(l.sim.balancers, func(other *LoadBalancer) bool { return other == l })
	})
}

// connect has a perfect health check: it picks only a target that serves.
func (l *LoadBalancer) connect(context.Context, net.Conn) (net.Conn, error) {
	s := l.sim
	s.mu.Lock()
	defer s.mu.Unlock()

	for i, target := range l.targets {
		if slices.ContainsFunc(s.controlPlanes, func(cp *boot) bool { return cp.answersOn(target) && cp.online() && cp.kubeAPI != nil }) {
			l.targets = slices.Concat(l.targets[i+1:], l.targets[:i+1])
			return s.network.Dial(netip.AddrPortFrom(target, balancerPort), wire.FromSimulator)
		}
	}
	return nil, errors.New("no healthy target")
}

func (s *Simulator) balances(endpoint netip.AddrPort, cp *boot) bool {
	return endpoint.Port() == balancerPort && slices.ContainsFunc(s.balancers, func(l *LoadBalancer) bool {
		return slices.Contains(l.addresses, endpoint.Addr()) && slices.ContainsFunc(l.targets, cp.answersOn)
	})
}

func parseAddresses(texts []string) ([]netip.Addr, error) {
	addresses := make([]netip.Addr, len(texts))
	for i, text := range texts {
		var err error
		if addresses[i], err = netip.ParseAddr(text); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}
