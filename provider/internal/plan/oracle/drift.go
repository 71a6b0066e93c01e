package oracle

import (
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// mostDriftPaths bounds what state keeps of one node's drift.
const mostDriftPaths = 8

// noteDrift records how each config that has changed since the last look differs
// from the program's. A preview cannot read the node, and state holds no config.
func (s *survey) noteDrift(record cluster.Record) {
	for _, n := range s.nodes {
		rec, have := record.Nodes[n.name], n.machine.Config
		if !n.recorded || !s.confirmed(n) || have.Hash == n.rec.Seen.ConfigHash && n.rec.Seen.Drift == nil {
			continue
		}
		n.disk, n.installer = rec.InstallDisk, s.installer(n)
		want, err := s.goal.Configs.Render(s.rendering(n, record.Pins, have.Components))
		if err != nil || want.Hash == have.Hash {
			continue
		}
		change := s.goal.Configs.Diff(have, want)
		drift := &cluster.Drift{From: want.Hash, Reboot: change.Reboot[:min(len(change.Reboot), mostDriftPaths)], Network: change.Network}
		for i, line := range change.Lines {
			if i == mostDriftPaths {
				drift.Paths = append(drift.Paths, fmt.Sprintf("and %d more", len(change.Lines)-i))
				break
			}
			path, _, _ := strings.Cut(line, ": ")
			drift.Paths = append(drift.Paths, path)
		}
		rec.Seen.Drift = drift
		record.Nodes[n.name] = rec
	}
}
