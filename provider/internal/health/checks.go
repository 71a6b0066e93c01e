package health

import (
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// ChecksHold is the condition of the user's checks. It is absent if there are none.
const ChecksHold = "ChecksHold"

// WithChecks is the report with the user's checks counted in, whatever its level.
// read is false if the API did not answer, so that nothing is known of them.
func (r Report) WithChecks(results []cluster.CheckResult, read bool) Report {
	var findings []Finding
	for _, result := range results {
		switch {
		case result.Holds():
		case read:
			findings = append(findings, Finding{Level: r.Level, Condition: fails("CheckNotMet", result.Problem)})
		default:
			findings = append(findings, Finding{Level: r.Level, Condition: unseen("APIUnavailable", result.Problem)})
		}
	}
	r.Conditions = maps.Clone(r.Conditions)
	if len(findings) == 0 {
		r.Conditions[ChecksHold] = holds("Met")
		return r
	}
	r.Conditions[ChecksHold], r.Findings = findings[0].Condition, slices.Concat(r.Findings, findings)
	r.Status, r.Summary = verdict(r, len(r.Nodes))
	return r
}
