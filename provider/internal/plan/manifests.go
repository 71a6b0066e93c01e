package plan

import (
	"cmp"
	"maps"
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
	// Recreate deletes an object, and makes it anew, for a field that cannot be changed.
	Recreate bool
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
	checkManifestURLs(s, out)
	if !s.bootstrapped {
		// To a preview, machines that will be adopted look like new ones.
		if n := first(s.controlPlanes, func(n *node) bool {
			return s.checksAtCreate(n.final) || s.Spec.Adopt.Allowed() && (s.Spec.PruneManifests || n.final.OwnManifests)
		}); n != nil {
			return []task{{phase: phaseManifests, steps: []Step{s.syncStep(n, n.final, s.Spec.PruneManifests)}, needs: queued("etcd must be bootstrapped first")}}
		}
		return nil
	}
	n := first(s.controlPlanes, s.usable)
	if n == nil {
		return nil
	}
	have, want := cmp.Or(s.Snapshot.Kubernetes.Manifests, s.Record.Manifests), configs[n]
	prune := s.Spec.PruneManifests
	if reason := s.whyNotPrune(want, configs); prune && reason != "" {
		if prune = false; have != syncID(want, true) && !want.Pending {
			out.warn("pruneManifests: nothing is pruned while %s.", reason)
		}
	}
	if !prune {
		have = strings.TrimSuffix(have, pruned)
	}
	// A sync that had to leave something pending is repeated by the next run, not by this one.
	done := s.progress.Done[Who{}][SyncManifests].Sync.ID
	if id := syncID(want, prune); want.Pending || have == "" || want.Manifests == "" || have == id || done == id {
		return nil
	}
	// A control plane that reboots is about to show which manifests it has.
	needs := queuedIf(s.Spec.PruneManifests && slices.ContainsFunc(s.controlPlanes, s.dueBack), "a control plane is rebooting")
	return []task{{phase: phaseManifests, steps: []Step{s.syncStep(n, want, prune)}, needs: needs}}
}

// whyNotPrune names a control plane that could undo a pruning: Talos makes each
// object of its config that the cluster lacks, and no later sync would notice.
func (s *state) whyNotPrune(want *cluster.Config, configs map[*node]*cluster.Config) string {
	if s.manifestsDiffer(want) {
		return "the control planes do not all have the same manifests. Set those in controlPlanePatches"
	}
	behind := first(s.controlPlanes, func(n *node) bool {
		if config := configs[n]; config != nil {
			return config.Pending || config.Manifests != want.Manifests
		}
		return n.Recorded && n.Predecessor == nil && !s.dueBack(n) && n.Record.Seen.ConfigHash != n.final.Hash
	})
	if behind == nil {
		return ""
	}
	return behind.Name + " may have older manifests, whose objects it would make again"
}

// dueBack reports whether this run has rebooted a node, and has not seen it since.
func (s *state) dueBack(n *node) bool {
	told, sameBoot := s.rebooted(n)
	return sameBoot || told && n.Machine.Config == nil
}

// manifestsDiffer counts a change that is only staged on the control plane that has want.
func (s *state) manifestsDiffer(want *cluster.Config) bool {
	return slices.ContainsFunc(s.controlPlanes, func(n *node) bool { return n.final.Manifests != want.Manifests })
}

func (s *state) syncStep(n *node, want *cluster.Config, prune bool) Step {
	// Talos's own objects keep their immutable fields from one release to the next.
	sync := Sync{ID: syncID(want, prune), Prune: prune, Recreate: want.OwnManifests, Partial: s.manifestsDiffer(want), Declared: n.final}
	text := "sync Talos's manifests (kube-proxy, CoreDNS, the CNI and inline manifests)"
	if sync.Recreate {
		text += ", which may recreate a Job or the like"
	}
	if sync.Prune {
		text += ", and delete their objects that the config no longer holds"
	}
	return Step{Kind: SyncManifests, Text: text, Machine: n.Machine, Config: want, Sync: sync, Finish: func(r *cluster.Record) { r.Manifests = sync.ID }}
}

func syncID(config *cluster.Config, prune bool) string {
	if prune {
		return config.Manifests + pruned
	}
	return config.Manifests
}

// checkManifestURLs refuses a new URL under an old name. Talos lists the old objects
// under that name until a download succeeds, and nothing shows which it lists.
func checkManifestURLs(s *state, out *findings) {
	var refusals shared
	for _, n := range s.controlPlanes {
		if n.Machine.Config == nil || n.Spec.Paused {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(n.final.ManifestURLs)) {
			if old, ok := n.Machine.Config.ManifestURLs[name]; ok && old != n.final.ManifestURLs[name] {
				refusals.add(n, []string{name + " has a new url, and Talos would not show whether it has downloaded that. " +
					"Give the document a new name as well; its objects stay."})
			}
		}
	}
	out.refusals = append(out.refusals, refusals.lines()...)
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
	return syncID(config, s.Spec.PruneManifests)
}

// checksAtCreate reports whether a new cluster's manifests are synced. Talos only
// logs that the API server has rejected one, which its built-in ones never are.
func (s *state) checksAtCreate(config *cluster.Config) bool {
	return config.OwnManifests && (s.Spec.WaitFor == cluster.LevelNone || s.Spec.WaitFor >= cluster.LevelAPI)
}
