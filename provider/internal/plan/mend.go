package plan

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// mendingPass gives its new config to each control plane whose API server
// crashes. It comes before all else: joins, drains and upgrades need the API,
// and would wait in vain if the old config is the cause.
func (p *planner) mendingPass(configs map[*node]*cluster.Config) pass {
	result := pass{mends: true}
	for _, n := range p.controlPlanes() {
		// A Talos upgrade that is being taken back is the likelier cause, and goes first.
		if configs[n] == nil || !p.apiCrashes(n) || n.machine.Talos.Compare(p.spec.TalosVersion) > 0 || p.onTrialBeside(n) {
			continue
		}
		// A version may go back here, but never forward.
		components := configs[n].Components
		for i := range components {
			components[i] = lower(components[i], p.spec.KubernetesVersion)
		}
		want := p.renderAt(n, components)
		if step := p.reconfigure(n, configs[n], want); step.Kind != Stage && !step.Change.Harmless {
			configs[n] = want
			result.changes = append(result.changes, change{n, step})
		}
	}
	return result
}

// apiCrashes reports whether an API server is down though its etcd and kubelet work.
func (p *planner) apiCrashes(n *node) bool {
	pod, exists := n.machine.StaticPods[cluster.APIServer]
	return exists && !pod.Ready && p.usable(n) && p.voter(n.machine) && n.machine.Services["kubelet"].Healthy
}

// onTrialBeside reports whether another control plane has the new config and
// has yet to recover. The new config may be no better than the old.
func (p *planner) onTrialBeside(n *node) bool {
	return slices.ContainsFunc(p.controlPlanes(), func(other *node) bool { return other != n && p.owing(other) && p.tookChange(other) })
}
