package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Sync is what a SyncManifests step needs beside its config.
type Sync struct {
	// ID is what the cluster and the record say of the manifests afterwards.
	ID string
	// Prune deletes the objects that the config no longer holds.
	Prune bool
	// Partial is set if another control plane has manifests of its own. What this
	// one's config lacks has then not been dropped.
	Partial bool
	// Declared is the config that the program gives the control plane. Unlike one
	// that was read from the machine, it knows what secret patches have set.
	Declared *cluster.Config
}

const (
	// unchecked stands for the manifests of a new cluster, which match no config
	// until the API server is known to have accepted them.
	unchecked = "unchecked"
	// pruned ends the ID of a sync that has left nothing to delete, so that turning
	// pruneManifests on asks for one more.
	pruned = "/pruned"
)

// syncManifests updates kube-proxy, CoreDNS and the inline manifests once the
// configs are in place. Talos itself only ever creates them. The cluster follows
// the first control plane that is up.
func syncManifests(s *state, out *findings, configs map[*node]*cluster.Config) []task {
	if s.Spec.PruneManifests && s.progress.Offline && s.restoreID() != "" {
		out.warn("pruneManifests: after a restore, `pulumi up` deletes the snapshot's objects that came from manifests which the config no longer holds.")
	}
	if !s.bootstrapped {
		// To a preview, machines that will be adopted look like new ones.
		if n := first(s.controlPlanes, func(n *node) bool {
			return s.checksAtCreate(n.final) || s.Spec.PruneManifests && s.Spec.Adopt.Allowed()
		}); n != nil {
			return []task{{phase: phaseManifests, steps: []Step{s.syncStep(n, n.final)}, needs: queued("etcd must be bootstrapped first")}}
		}
		return nil
	}
	n := first(s.controlPlanes, s.usable)
	if n == nil {
		return nil
	}
	have, want := cmp.Or(s.Snapshot.Kubernetes.Manifests, s.Record.Manifests), configs[n]
	if !s.Spec.PruneManifests {
		have = strings.TrimSuffix(have, pruned)
	}
	// A sync that had to leave something pending is repeated by the next run, not by this one.
	done := s.progress.Done[Who{}][SyncManifests].Sync.ID
	if id := s.syncID(want); want.Pending || have == "" || want.Manifests == "" || have == id || done == id {
		return nil
	}
	return []task{{phase: phaseManifests, steps: []Step{s.syncStep(n, want)}}}
}

func (s *state) syncStep(n *node, want *cluster.Config) Step {
	sync := Sync{ID: s.syncID(want), Prune: s.Spec.PruneManifests, Declared: n.final}
	// A config that is only staged elsewhere, or here, counts as another.
	sync.Partial = slices.ContainsFunc(s.controlPlanes, func(other *node) bool { return other.final.Manifests != want.Manifests })
	text := "sync Talos's manifests (kube-proxy, CoreDNS, the CNI and inline manifests)"
	if sync.Prune {
		text += ", and delete their objects that the config no longer holds"
	}
	return Step{Kind: SyncManifests, Text: text, Machine: n.Machine, Config: want, Sync: sync, Finish: func(r *cluster.Record) { r.Manifests = sync.ID }}
}

func (s *state) syncID(config *cluster.Config) string {
	if s.Spec.PruneManifests {
		return config.Manifests + pruned
	}
	return config.Manifests
}

// firstManifests is what the record says of the manifests when it first sees a
// control plane. A cluster that was there before us is taken to match its config.
func (s *state) firstManifests(config *cluster.Config) string {
	switch isNew := !s.bootstrapped || config.Mark.Creating != ""; {
	case !isNew:
		return config.Manifests
	case s.checksAtCreate(config):
		return unchecked
	}
	return s.syncID(config)
}

// checksAtCreate reports whether a new cluster's manifests are synced. Talos only
// logs that the API server has rejected one, which its built-in ones never are.
func (s *state) checksAtCreate(config *cluster.Config) bool {
	return config.OwnManifests && (s.Spec.WaitFor == cluster.LevelNone || s.Spec.WaitFor >= cluster.LevelAPI)
}
