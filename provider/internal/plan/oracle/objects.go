package oracle

import (
	"cmp"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// label writes through the Kubernetes API the labels and taints that a worker
// may not give itself.
func (p *planner) label() {
	for _, n := range p.nodes {
		have := n.rec.Seen.Extras
		if p.snapshot.Kubernetes.Listed {
			have = n.kube.Extras
		}
		if n.spec.Paused || have == n.final.Extras.Fingerprint() {
			continue
		}
		step := n.step(Label, "set the labels and taints of "+n.name+" through the Kubernetes API")
		step.Config = n.final
		var blocker *Blocker
		switch {
		case !p.usable(n) || !p.bootstrapped:
			blocker = queued(n.name + " must be up first")
		case n.kube.Name == "":
			blocker = first(p.needAPI(), &Blocker{HealthTimeout, n.report.Lacks.Message, n.report.Lacks.Remedy()})
		}
		p.add(blocker, step)
	}
}

// manifestSource is the control plane whose manifests the cluster follows.
func (s *survey) manifestSource() *node {
	for _, n := range s.nodes {
		if n.controlPlane() && s.usable(n) {
			return n
		}
	}
	return nil
}

// syncManifests updates kube-proxy, CoreDNS and the inline manifests once the
// configs are in place. Talos itself only ever creates them.
func (p *planner) syncManifests() {
	source := p.manifestSource()
	if source == nil || !p.bootstrapped || source.ends.Pending {
		return
	}
	have, want := cmp.Or(p.snapshot.Kubernetes.Manifests, p.record.Manifests), source.ends.Manifests
	if have == "" || want == "" || have == want {
		return
	}
	step := Step{Kind: SyncManifests, Text: "sync Talos's manifests (kube-proxy, CoreDNS, the CNI and inline manifests)", Machine: source.machine, Config: source.ends}
	step.Finish = func(r *cluster.Record) { r.Manifests = want }
	p.add(first(p.behind(func(s Step) bool { return s.Rolls() || s.Role == cluster.ControlPlane && s.Kind != Await }), p.needAPI()), step)
}
