package oracle

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// choosePins settles the name, contract and endpoint that configs are rendered with.
func (p *planner) choosePins() {
	if len(p.controlPlanes()) == 0 {
		p.refuse("a cluster needs a control plane. Keep at least one in nodes, or run `pulumi destroy`.")
		return
	}
	pins := p.record.Pins
	if pins.Issuer == "" {
		pins = p.inheritedPins()
	}
	if p.spec.Name != "" && p.record.Pins.ClusterName != "" && p.spec.Name != p.record.Pins.ClusterName {
		p.refuse("clusterName cannot change from %q to %q: it is part of the cluster's identity. Set it back.", p.record.Pins.ClusterName, p.spec.Name)
	}
	pins.ClusterName = cmp.Or(p.spec.Name, pins.ClusterName, p.goal.DefaultName)

	newest := slices.MinFunc([]cluster.Version{p.spec.TalosVersion.Series(), cluster.NewestContract}, cluster.Version.Compare)
	if pins.Contract = cmp.Or(p.spec.Contract, pins.Contract, newest); pins.Contract.Compare(newest) > 0 {
		p.refuse("the cluster's configs follow the contract of Talos %s, which Talos %s may not understand. Set configContract to %s as well, or keep talosVersion.",
			pins.Contract.Short(), p.spec.TalosVersion, newest.Short())
	}

	p.plan.Pins, p.plan.FinalPins = pins, pins
	p.chooseEndpoint()
	p.plan.Pins.Issuer = cmp.Or(pins.Issuer, p.plan.Pins.Endpoint)
	p.plan.FinalPins.Issuer = p.plan.Pins.Issuer
}

// inheritedPins reads the pins of a cluster that exists though state has none:
// one that a killed create left, or one that is being adopted.
func (p *planner) inheritedPins() cluster.Pins {
	for _, n := range p.nodes {
		if have := n.machine.Config; n.controlPlane() && have != nil {
			pins := cluster.Pins{ClusterName: have.ClusterName, Endpoint: have.Endpoint, Issuer: cmp.Or(have.Issuer, have.Endpoint)}
			// An unreadable contract is as good as none.
			pins.Contract, _ = cluster.ParseVersion(have.Mark.Contract)
			for _, former := range p.goal.Former {
				if former.Role == cluster.ControlPlane && cluster.Endpoint(former.Address.Host, cluster.KubernetesPort) == have.Endpoint {
					pins.EndpointNode = former.Name
				}
			}
			for _, holder := range p.nodes {
				if holder.controlPlane() && endpointOf(holder) == have.Endpoint {
					pins.EndpointNode = holder.name
				}
			}
			return pins
		}
	}
	return cluster.Pins{}
}

func endpointOf(n *node) string { return cluster.Endpoint(n.spec.PeerHost(), cluster.KubernetesPort) }

// chooseEndpoint keeps a defaulted endpoint on its control plane until that
// leaves. It moves only to one that already serves, since the nodes that join
// find the cluster through it.
func (p *planner) chooseEndpoint() {
	now, final := &p.plan.Pins, &p.plan.FinalPins
	point := func(pins *cluster.Pins, n *node) {
		pins.Endpoint, pins.EndpointNode = endpointOf(n), n.name
	}
	if given := p.spec.KubernetesEndpoint; given != "" {
		if given != now.Endpoint && !now.Fallback.Set {
			now.Fallback = cluster.Fallback{Set: true, Endpoint: now.Endpoint, EndpointNode: now.EndpointNode}
		}
		now.Endpoint, now.EndpointNode = given, ""
		*final = *now
		return
	}
	if back := now.Fallback; back.Set {
		now.Endpoint, now.EndpointNode, now.Fallback = back.Endpoint, back.EndpointNode, cluster.Fallback{}
		*final = *now
	}
	var holder, serving, firstDeclared *node
	for _, n := range slices.Backward(p.nodes) {
		if !n.controlPlane() {
			continue
		}
		if n.name == now.EndpointNode && (n.predecessor == nil || !p.bootstrapped) {
			holder = n
		}
		if !n.spec.Paused || firstDeclared == nil {
			firstDeclared = n
		}
		if p.voter(n.machine) && n.predecessor == nil && !n.spec.Paused {
			serving = n
		}
	}
	switch {
	case holder != nil && holder.spec.Paused && p.bootstrapped:
	case holder != nil && (holder.machine.Address == holder.spec.Address && holdsData(holder.machine) || !p.bootstrapped):
		point(now, holder)
		*final = *now
	case holder != nil:
		point(final, holder)
	case now.Endpoint != "" && now.EndpointNode == "" && p.leavingHost(now.Endpoint) == nil:
		// An endpoint that was once given, and names no node that leaves, stays.
	case serving != nil:
		point(now, serving)
		*final = *now
	case !p.bootstrapped || now.Endpoint == "":
		point(now, firstDeclared)
		*final = *now
	default:
		point(final, firstDeclared)
	}
}

// pinsFor gives the pins that a node's config needs now. A control plane finds
// etcd through the endpoint, so until it is a member that must be neither itself
// nor a default whose machine has gone.
func (p *planner) pinsFor(n *node) cluster.Pins {
	pins, host := p.plan.Pins, cluster.EndpointHost(p.plan.Pins.Endpoint)
	if !n.controlPlane() || n.member != nil || n.machine.Etcd.HasData == cluster.Yes {
		return pins
	}
	gone := pins.EndpointNode != ""
	for _, machine := range p.ours {
		gone = gone && (!p.voter(machine) || p.peerHost(machine) != host && !slices.Contains(machine.IPs, host))
	}
	if peer := p.servingPeer(nil); peer != nil && (gone || host == n.spec.PeerHost()) {
		pins.Endpoint = cluster.Endpoint(p.peerHost(peer), cluster.KubernetesPort)
	}
	return pins
}

// leavingHost is the control plane that an endpoint names, if that is leaving
// and no declared one has the same address.
func (s *survey) leavingHost(endpoint string) *leaver {
	host := cluster.EndpointHost(endpoint)
	for _, n := range s.nodes {
		if n.controlPlane() && (n.spec.Address.Host == host || n.spec.PeerHost() == host) {
			return nil
		}
	}
	for _, l := range s.leavers {
		// Only the declared addresses count: a virtual IP moves on by itself.
		if l.controlPlane() && host != "" && (l.Address.Host == host || l.rec.PrivateAddress.Host == host) {
			return l
		}
	}
	return nil
}
