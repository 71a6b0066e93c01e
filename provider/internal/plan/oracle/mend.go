package oracle

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// mendingPass gives its new config to each control plane whose API server the
// old one may have broken. It comes before all else: joins, drains and upgrades
// need the API, and would wait in vain.
func (p *planner) mendingPass(configs map[*node]*cluster.Config) pass {
	result := pass{mends: true}
	for _, n := range p.controlPlanes() {
		if configs[n] == nil || !p.needsMending(n) {
			continue
		}
		components := configs[n].Components
		if p.apiMayMove(n) {
			components[cluster.APIServer] = p.spec.KubernetesVersion
		}
		want := p.renderAt(n, components)
		step := p.reconfigure(n, configs[n], want)
		// Only for a node that we hurt is a disruption worth holding all else up.
		if !step.Change.Harmless && (step.Kind == Apply || step.Kind != Stage && p.owing(n)) {
			configs[n] = want
			result.changes = append(result.changes, change{n, step})
		}
	}
	return result
}

// needsMending reports whether an API server is down though its etcd and kubelet
// work. One that is only starting looks the same, so either an earlier goal must
// have hurt the node, or the cluster has no other.
func (p *planner) needsMending(n *node) bool {
	pod, exists := n.machine.StaticPods[cluster.APIServer]
	if !exists || pod.Ready || !p.usable(n) || !p.voter(n.machine) || !n.machine.Services["kubelet"].Healthy {
		return false
	}
	// A Talos upgrade that is being taken back is the likelier cause, and goes first.
	if n.machine.Talos.Compare(p.spec.TalosVersion) > 0 {
		return false
	}
	// The new config may be no better than the old, so one node at a time tries it.
	onTrial := func(other *node) bool { return p.owing(other) && p.tookChange(other) }
	return !slices.ContainsFunc(p.controlPlanes(), onTrial) && (p.repairing(n) || !p.snapshot.Kubernetes.Listed && !p.tookChange(n))
}

// apiMayMove reports whether a node's API server can go to the declared version
// ahead of its turn: its Talos must run that, and no other component be newer.
func (p *planner) apiMayMove(n *node) bool {
	target := p.spec.KubernetesVersion
	return cluster.CheckPair(n.machine.Talos, target) == nil && !slices.ContainsFunc(p.nodes, func(other *node) bool {
		_, components := p.versions(other)
		components[cluster.APIServer] = cluster.Version{}
		return slices.ContainsFunc(components[:], func(v cluster.Version) bool { return v.Minor > target.Minor })
	})
}
