package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Work lists the steps that act.
func (p Plan) Work() []Step {
	return slices.DeleteFunc(slices.Clone(p.Steps), func(s Step) bool { return kinds[s.Kind].waits })
}

// Describe says in words what the plan will do, in order, followed by the
// config changes grouped by the nodes that share them. It is empty if the plan
// has nothing to do.
func (p Plan) Describe() string {
	work := p.Work()
	if len(work) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("`pulumi up` will:\n")
	for i, line := range append(stepLines(work), p.Steps[len(p.Steps)-1].Text) {
		fmt.Fprintf(&text, "  %d. %s\n", i+1, line)
	}
	if p.Checks.Wanted {
		text.WriteString("Each working node waits for rollout.checks to hold before it goes.\n")
	}
	text.WriteString(describeNewer(work))
	diffs, nodes := changeGroups(work)
	for _, diff := range diffs {
		fmt.Fprintf(&text, "Config changes on %s:\n%s\n", health.List(nodes[diff]), indent(diff, "  "))
	}
	return strings.TrimRight(text.String(), "\n")
}

// stepLines gives each step a line, folding a drain and an install into the change
// that they prepare, and runs of like steps into one.
func stepLines(work []Step) []string {
	const longRun = 8
	var lines []string
	work = slices.DeleteFunc(slices.Clone(work), func(s Step) bool {
		return s.Kind == DryRun || s.Kind == Forget && len(work) > 1 || s.Kind == Install && s.Installed != "" || s.Drain.Skip && s.Warning == ""
	})
	for i := len(work) - 2; i >= 0; i-- {
		if next := &work[i+1]; work[i].Kind == Drain && next.Who == work[i].Who && next.Rolls() {
			if work[i].Drain.Skip {
				// A preview skips one only for a sole node, and knows of no autoscaled ones.
				next.Text += "; no pod is evicted first if it is the only node"
			} else {
				next.Text = "drain " + next.Who.Name + ", then " + next.Text
			}
			work = slices.Delete(work, i, i+1)
		}
	}
	work = foldPulls(work)
	for len(work) > 0 {
		var others []string
		for _, step := range work[1:] {
			if !alike(work[0], step) {
				break
			}
			others = append(others, step.Who.Name)
		}
		if run := 1 + len(others); run < longRun {
			lines, work = append(lines, work[0].Text), work[1:]
		} else {
			lines, work = append(lines, work[0].Text+"; likewise "+health.List(others)), work[run:]
		}
	}
	return lines
}

// foldPulls makes one step of the pulls, which are listed together.
func foldPulls(work []Step) []Step {
	var names []string
	for _, step := range work {
		if step.Kind == Pull {
			names = append(names, step.Who.Name)
		}
	}
	first := slices.IndexFunc(work, func(step Step) bool { return step.Kind == Pull })
	if first < 0 {
		return work
	}
	return slices.Replace(work, first, first+len(names), Step{Kind: Pull, Text: pullText + health.List(names)})
}

func alike(a, b Step) bool {
	sameVersions := a.Config == nil || b.Config == nil || a.Config.Components == b.Config.Components && a.Config.Credentials == b.Config.Credentials
	// Each node that loses its data or gets a size of its own is named, however many they are.
	return a.Kind == b.Kind && a.Kind != Wipe && a.Kind != Resize && a.Role == b.Role && sameVersions
}

// changeGroups gives each distinct config change once, in order, and the nodes that share it.
func changeGroups(work []Step) (diffs []string, nodes map[string][]string) {
	var order []string
	lines := map[string][]string{}
	for _, step := range work {
		if name := step.Who.Name; len(step.Change.Lines) > 0 {
			if lines[name] == nil {
				order = append(order, name)
			}
			lines[name] = append(lines[name], step.Change.Lines...)
		}
	}
	nodes = map[string][]string{}
	for _, name := range order {
		diff := strings.Join(lines[name], "\n")
		if nodes[diff] == nil {
			diffs = append(diffs, diff)
		}
		nodes[diff] = append(nodes[diff], name)
	}
	return diffs, nodes
}

func indent(text, margin string) string {
	return margin + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+margin)
}
