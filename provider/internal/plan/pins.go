package plan

import (
	"cmp"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// choosePins settles the name, contract and endpoint that configs are rendered with.
func choosePins(s *state, out *findings) {
	if len(s.controlPlanes) == 0 {
		out.refuse("a cluster needs a control plane. Keep at least one in nodes, or run `pulumi destroy`.")
		return
	}
	pins := s.Record.Pins
	if pins.Issuer == "" {
		pins = s.inheritedPins()
	}
	if s.Spec.Name != "" && s.Record.Pins.ClusterName != "" && s.Spec.Name != s.Record.Pins.ClusterName {
		out.refuse("clusterName cannot change from %q to %q: it is part of the cluster's identity. Set it back.", s.Record.Pins.ClusterName, s.Spec.Name)
	}
	pins.ClusterName = cmp.Or(s.Spec.Name, pins.ClusterName, s.goal.DefaultName)

	newest := slices.MinFunc([]cluster.Version{s.Spec.TalosVersion.Series(), cluster.NewestContract}, cluster.Version.Compare)
	if pins.Contract = cmp.Or(s.Spec.Contract, pins.Contract, newest); pins.Contract.Compare(newest) > 0 {
		out.refuse("the cluster's configs follow the contract of Talos %s, which Talos %s may not understand. Set configContract to %s as well, or keep talosVersion.",
			pins.Contract.Short(), s.Spec.TalosVersion, newest.Short())
	}

	s.pins, s.finalPins = pins, pins
	s.chooseEndpoint()
	s.pins.Issuer = cmp.Or(pins.Issuer, s.pins.Endpoint)
	s.finalPins.Issuer = s.pins.Issuer
}

// inheritedPins reads the pins of a cluster that exists though state has none:
// one that a killed create left, or one that is being adopted.
func (s *state) inheritedPins() cluster.Pins {
	for _, n := range s.controlPlanes {
		if have := n.Machine.Config; have != nil {
			pins := cluster.Pins{ClusterName: have.ClusterName, Endpoint: have.Endpoint, Issuer: cmp.Or(have.Issuer, have.Endpoint)}
			// An unreadable contract is as good as none.
			pins.Contract, _ = cluster.ParseVersion(have.Mark.Contract)
			for _, former := range s.goal.Former {
				if former.Role == cluster.ControlPlane && cluster.Endpoint(former.Address.Host, cluster.KubernetesPort) == have.Endpoint {
					pins.EndpointNode = former.Name
				}
			}
			for _, holder := range s.controlPlanes {
				if endpointOf(holder) == have.Endpoint {
					pins.EndpointNode = holder.Name
				}
			}
			return pins
		}
	}
	return cluster.Pins{}
}

func endpointOf(n *node) string { return cluster.Endpoint(n.Spec.PeerHost(), cluster.KubernetesPort) }

// chooseEndpoint keeps a defaulted endpoint on its control plane until that
// leaves. It moves only to one that already serves, since the nodes that join
// find the cluster through it.
func (s *state) chooseEndpoint() {
	now, final := &s.pins, &s.finalPins
	point := func(pins *cluster.Pins, n *node) {
		pins.Endpoint, pins.EndpointNode = endpointOf(n), n.Name
	}
	if given := s.Spec.KubernetesEndpoint; given != "" {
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
	for _, n := range slices.Backward(s.controlPlanes) {
		if n.Name == now.EndpointNode && (n.Predecessor == nil || !s.bootstrapped) {
			holder = n
		}
		if !n.Spec.Paused || firstDeclared == nil {
			firstDeclared = n
		}
		if s.Voter(n.Machine) && n.Predecessor == nil && !n.Spec.Paused {
			serving = n
		}
	}
	switch {
	case holder != nil && holder.Spec.Paused && s.bootstrapped:
	case holder != nil && (holder.Machine.Address == holder.Spec.Address && inventory.HoldsData(holder.Machine) || !s.bootstrapped):
		point(now, holder)
		*final = *now
	case holder != nil:
		point(final, holder)
	case now.Endpoint != "" && now.EndpointNode == "" && s.LeavingHost(now.Endpoint) == nil:
		// An endpoint with which an update has succeeded, and that names no node that leaves, stays.
	case serving != nil:
		point(now, serving)
		*final = *now
	case !s.bootstrapped || now.Endpoint == "":
		point(now, firstDeclared)
		*final = *now
	default:
		point(final, firstDeclared)
	}
}

// pinsFor gives the pins that a node's config needs now. A control plane finds
// etcd through the endpoint, so until it is a member that must be neither itself
// nor a default whose machine has gone.
func (s *state) pinsFor(n *node) cluster.Pins {
	pins, host := s.pins, cluster.EndpointHost(s.pins.Endpoint)
	if !n.ControlPlane() || n.Member != nil || n.Machine.Etcd.HasData == cluster.Yes {
		return pins
	}
	gone := pins.EndpointNode != ""
	for _, machine := range s.Ours {
		gone = gone && (!s.Voter(machine) || s.PeerHost(machine) != host && !slices.Contains(machine.IPs, host))
	}
	if peer := s.ServingPeer(nil); peer != nil && (gone || host == n.Spec.PeerHost()) {
		pins.Endpoint = cluster.Endpoint(s.PeerHost(peer), cluster.KubernetesPort)
	}
	return pins
}
