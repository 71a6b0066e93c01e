package plan

import (
	"cmp"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// label writes through the Kubernetes API the labels and taints that a worker
// may not give itself.
func label(s *state) (tasks []task) {
	for _, n := range s.nodes {
		have := n.Record.Seen.Extras
		if s.Snapshot.Kubernetes.Listed {
			have = n.Kube.Extras
		}
		if n.Spec.Paused || have == n.final.Extras.Fingerprint() {
			continue
		}
		step := n.step(Label, "set the labels and taints of "+n.Name+" through the Kubernetes API")
		if step.Config = n.final; n.Kube.Name == "" {
			step.needs = unhealthy(n)
		}
		tasks = append(tasks, task{phase: phaseLabel, steps: []Step{step}, needs: queuedIf(!s.usable(n) || !s.bootstrapped, n.Name+" must be up first")})
	}
	return tasks
}

// syncManifests updates kube-proxy, CoreDNS and the inline manifests once the
// configs are in place. Talos itself only ever creates them. The cluster follows
// the first control plane that is up.
func syncManifests(s *state, configs map[*node]*cluster.Config) []task {
	n := first(s.controlPlanes, s.usable)
	if n == nil || !s.bootstrapped {
		return nil
	}
	have, want := cmp.Or(s.Snapshot.Kubernetes.Manifests, s.Record.Manifests), configs[n]
	if want.Pending || have == "" || want.Manifests == "" || have == want.Manifests {
		return nil
	}
	return []task{{phase: phaseManifests, steps: []Step{{
		Kind: SyncManifests, Text: "sync Talos's manifests (kube-proxy, CoreDNS, the CNI and inline manifests)",
		Machine: n.Machine, Config: want, Finish: func(r *cluster.Record) { r.Manifests = want.Manifests },
	}}}}
}
