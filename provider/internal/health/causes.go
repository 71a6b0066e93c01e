package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func (c Condition) lastingIf(lasting bool) Condition {
	c.Lasting = lasting
	return c
}

// blameControlPlanes gives the reasons why no API server works. A control plane
// answers for its kubelet and its API server only from level registered on, so at
// level api they would go unnamed, and above it they would come after their effect.
func blameControlPlanes(findings []Finding, subjects []Subject, report Report) []Finding {
	var causes []Finding
	hopeless := true
	for _, subject := range subjects {
		node := report.Nodes[subject.Name]
		if node.Role != cluster.ControlPlane {
			continue
		}
		hopeless = hopeless && node.Lacks.Lasting
		if lacks := node.Lacks.Condition; lacks.Status == False && node.Lacks.Level == cluster.LevelRegistered &&
			(lacks == node.Conditions[KubeletHealthy] || lacks == node.Conditions[APIServerPodHealthy]) {
			causes = append(causes, node.Lacks)
		}
	}
	for _, cause := range causes {
		own := slices.Index(findings, cause)
		if own >= 0 {
			findings = slices.Delete(findings, own, own+1)
		}
		// One API server is enough for level api, and another may yet start.
		cause.Lasting = cause.Lasting && (hopeless || own >= 0 && report.Level >= cause.Level)
		cause.Level = cluster.LevelAPI
		findings = append(findings, cause)
	}
	return findings
}

// Incurable is a finding against the level that no wait can cure, or nil.
func (r Report) Incurable() *Finding {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Lasting }); i >= 0 {
		return &r.Findings[i]
	}
	return nil
}

// Diagnostics words what Talos itself warns of, once for all the nodes that do.
// They fail no level.
func (r Report) Diagnostics() (warnings []string) {
	nodes := map[cluster.Diagnostic][]string{}
	for _, name := range slices.Sorted(maps.Keys(r.Nodes)) {
		for _, diagnostic := range r.Nodes[name].Diagnostics {
			nodes[diagnostic] = append(nodes[diagnostic], name)
		}
	}
	for diagnostic, names := range nodes {
		warnings = append(warnings, fmt.Sprintf("Talos warns on %s: %s. See https://talos.dev/diagnostic/%s", List(names), diagnostic.Message, diagnostic.ID))
	}
	slices.Sort(warnings)
	return warnings
}
