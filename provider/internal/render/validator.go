package render

import (
	"errors"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// validator validates a config, and finds the patch behind each problem. Talos's
// validation sees only the result, so the validator tries again with fewer patches.
type validator struct {
	node string
	// path is blamed for a problem that no patch caused.
	path  string
	talos cluster.Version
	// installed excuses a config from naming its disk.
	installed bool
	patches   []*patch
	assemble  func([]*patch) (*draft, error)
	// base is the config that a user gave, if it was not generated.
	base *patch
}

// pass returns the config if it is valid.
func (v validator) pass(d *draft) (*cluster.Config, error) {
	mode := metal{installs: !v.installed}
	problems := d.problems(v.talos, mode)
	if len(problems) == 0 {
		config, err := d.encode()
		if err != nil {
			return nil, nodeFault(v.path, v.node, err.Error())
		}
		config.Hidden = hiddenPaths(v.patches)
		return config, errors.Join(d.addSettings(config), d.addInterim(config))
	}
	tried := map[int][]string{len(v.patches): problems}
	problemsAfter := func(count int) []string {
		if _, done := tried[count]; !done {
			tried[count] = nil
			if d, _ := v.assemble(v.patches[:count]); d != nil {
				tried[count] = d.problems(v.talos, mode)
			}
		}
		return tried[count]
	}
	sources := v.patches
	if v.base != nil {
		sources = append(slices.Clip(sources), v.base)
	}
	var errs []error
	last := ""
	for _, problem := range problems[:min(len(problems), maxFaultsPerText)] {
		count := sort.Search(len(v.patches), func(count int) bool { return slices.Contains(problemsAfter(count), problem) })
		blamed, cause := v.path, redact(problem, sources)
		if count > 0 {
			culprit := v.patches[count-1]
			blamed, cause = culprit.Path, culprit.fieldsBehind(problem)+cause
		}
		errs = append(errs, nodeFault(blamed, v.node, cause+v.remedy(problem)))
		last = max(last, blamed)
	}
	if rest := len(problems) - maxFaultsPerText; rest > 0 {
		errs = append(errs, nodeFault(last, v.node, andMore(rest)+", here or in other patches"))
	}
	return nil, errors.Join(errs...)
}

func (v validator) remedy(problem string) string {
	switch {
	case v.base == nil && (strings.Contains(problem, "on control plane") || strings.Contains(problem, "on non-controlplane")):
		return "; move it to controlPlanePatches"
	case strings.Contains(problem, "grubUseUKICmdline"):
		return "; put kernel arguments in a Schematic, or set machine.install.grubUseUKICmdline to false"
	}
	return ""
}

var word = regexp.MustCompile(`[A-Z]?[a-z0-9]+|[A-Z]+`)

// fieldsBehind names the fields of the patch that a problem is most likely
// about: those that share the most words with it.
func (p *patch) fieldsBehind(problem string) string {
	if strings.HasPrefix(problem, "machine.") || strings.HasPrefix(problem, "cluster.") {
		return ""
	}
	text := strings.ToLower(problem)
	var best []string
	bestScore := -1
	for _, at := range slices.Concat(p.sets, p.removes) {
		score := 0
		for _, part := range word.FindAllString(strings.Join(at.keys(), " "), -1) {
			if part = strings.ToLower(part); len(part) > 2 && part != "machine" && part != "cluster" && part != "config" && strings.Contains(text, part) {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = nil, score
		}
		if score == bestScore && len(at) > 0 {
			best = append(best, p.name(at.beforeList()))
		}
	}
	if len(best) == 0 {
		return ""
	}
	return "Talos would refuse " + health.List(distinct(best...)) + ": "
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// redact takes out of one of machinery's messages whatever the patches must not
// show. Machinery also quotes parts of values, so those go too.
func redact(message string, patches []*patch) string {
	var private []string
	for _, p := range patches {
		private = append(private, p.private...)
	}
	message = quoted.ReplaceAllStringFunc(message, func(match string) string {
		inner := match[1 : len(match)-1]
		if inner != "" && slices.ContainsFunc(private, func(text string) bool {
			return strings.Contains(text, inner) || strings.Contains(strconv.Quote(text), inner)
		}) {
			return "[secret]"
		}
		return match
	})
	slices.SortFunc(private, func(a, b string) int { return len(b) - len(a) })
	for _, text := range private {
		// Shorter ones would match within ordinary words.
		if oneLine := strings.Join(strings.Fields(text), " "); len(oneLine) > 3 && len(oneLine) <= len(message) {
			message = strings.NewReplacer(text, "[secret]", oneLine, "[secret]").Replace(message)
		}
	}
	return message
}
