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

	oldest := s.Spec.OldestTalos()
	newest := slices.MinFunc([]cluster.Version{oldest.Series(), cluster.NewestContract}, cluster.Version.Compare)
	if pins.Contract = cmp.Or(s.Spec.Contract, pins.Contract, newest); pins.Contract.Compare(newest) > 0 {
		out.refuse("the cluster's configs follow the contract of Talos %s, which Talos %s may not understand. Set configContract to %s as well, or keep talosVersion.",
			pins.Contract.Short(), oldest, newest.Short())
	}

	later := s.chooseEndpoint(&pins)
	pins.Issuer = cmp.Or(pins.Issuer, pins.Endpoint)
	if s.previewsAdoption() {
		pins.Contract = s.likelyContract(pins)
	} else if s.Record.Pins.Issuer == "" {
		pins = s.fitPins(pins)
	}
	s.pins, s.finalPins = pins, pins
	if later != nil {
		pointAt(&s.finalPins, later)
	}
}

// inheritedPins reads the pins of a cluster that exists though state has none:
// one that a killed create left, or one that is being adopted.
func (s *state) inheritedPins() cluster.Pins {
	n := first(s.controlPlanes, func(n *node) bool { return n.Machine.Config != nil })
	if n == nil {
		return cluster.Pins{}
	}
	have := n.Machine.Config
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

func endpointOf(n *node) string { return cluster.Endpoint(n.Spec.PeerHost(), cluster.KubernetesPort) }

func pointAt(pins *cluster.Pins, n *node) { pins.Endpoint, pins.EndpointNode = endpointOf(n), n.Name }

// chooseEndpoint keeps a defaulted endpoint on its control plane until that
// leaves. It moves only to one that already serves, since the nodes that join
// find the cluster through it. It returns the one to move to later, if any.
func (s *state) chooseEndpoint(now *cluster.Pins) (later *node) {
	if given := s.Spec.KubernetesEndpoint; given != "" {
		if given != now.Endpoint && !now.Fallback.Set {
			now.Fallback = cluster.Fallback{Set: true, Endpoint: now.Endpoint, EndpointNode: now.EndpointNode}
		}
		now.Endpoint, now.EndpointNode = given, ""
		return nil
	}
	if back := now.Fallback; back.Set {
		now.Endpoint, now.EndpointNode, now.Fallback = back.Endpoint, back.EndpointNode, cluster.Fallback{}
	}
	var holder, serving, firstDeclared *node
	for _, n := range slices.Backward(s.controlPlanes) {
		if n.Name == now.EndpointNode && (n.Predecessor == nil || !s.bootstrapped || s.Wiped(n.Node) && endpointOf(n) == now.Endpoint) {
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
		pointAt(now, holder)
	case holder != nil:
		later = holder
	case now.Endpoint != "" && now.EndpointNode == "" && s.LeavingHost(now.Endpoint) == nil:
		// An endpoint with which an update has succeeded, and that names no node that leaves, stays.
	case serving != nil:
		pointAt(now, serving)
	case !s.bootstrapped || now.Endpoint == "":
		pointAt(now, firstDeclared)
	default:
		later = firstDeclared
	}
	return later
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
