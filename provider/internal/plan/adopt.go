package plan

import (
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// checkAdoption decides about machines that have our secrets but not our mark.
func checkAdoption(s *state, out *findings) {
	var differing []*node
	for _, n := range s.nodes {
		if !s.Unadopted(n.Node) {
			continue
		}
		have := n.Machine.Config
		whose := "bears no mark of this resource"
		if have.Mark.Owner != "" {
			whose = "belongs to another Cluster resource"
		}
		switch {
		case !s.Spec.Adopt.Allowed():
			out.refuse("%s: the machine %s at %s has this cluster's secrets but %s. To take it over, set adopt to if-unchanged or overwrite.",
				n.Name, n.Machine.Hostname, n.Machine.Address, whose)
		case s.Spec.Adopt == cluster.AdoptIfUnchanged && have.Hash != n.final.Hash:
			differing = append(differing, n)
		case n.final.Hostname != "" && n.final.Hostname != n.Machine.Hostname && have.Hostname != n.final.Hostname:
			out.warn("The machine %s is renamed to %s, and gets a new Node. To keep a machine's name, set its hostname.", n.Machine.Hostname, n.final.Hostname)
		}
	}
	// No patch can make up for a version.
	if refuseOtherVersions(s, out, differing); len(out.refusals) == 0 {
		refuseDifferences(s, out, differing)
	}
}

func refuseOtherVersions(s *state, out *findings, nodes []*node) {
	var found []string
	names := map[string][]string{}
	note := func(n *node, input string, running, declared cluster.Version) {
		if running.IsZero() || running == declared {
			return
		}
		finding := fmt.Sprintf("%s is %s, but %s runs on", input, declared, running)
		if names[finding] == nil {
			found = append(found, finding)
		}
		if !slices.Contains(names[finding], n.Name) {
			names[finding] = append(names[finding], n.Name)
		}
	}
	for _, n := range nodes {
		note(n, "talosVersion", n.talos, s.Spec.TalosOf(n.Name))
		for _, running := range n.kubernetes {
			note(n, "kubernetesVersion", running, s.Spec.KubernetesVersion)
		}
	}
	for _, finding := range found {
		out.refuse("%s %s. Declare what runs, and change it in a later update; or set adopt to overwrite.", finding, health.List(names[finding]))
	}
}

// refuseDifferences gives each difference once, as a patch for the nodes that share it.
func refuseDifferences(s *state, out *findings, nodes []*node) {
	var have, want []*cluster.Config
	for _, n := range nodes {
		have, want = append(have, n.Machine.Config), append(want, n.final)
	}
	for _, patch := range s.goal.Configs.AsPatches(have, want) {
		var sharing []*node
		var names []string
		for _, i := range patch.Configs {
			sharing, names = append(sharing, nodes[i]), append(names, nodes[i].Name)
		}
		if len(sharing) == 1 {
			out.refuse("%s: its config differs from the one that this program gives it. Add this to its patches, or set adopt to overwrite:\n%s",
				names[0], indent(patch.Text, "    "))
			continue
		}
		out.refuse("%s: for each, its config differs from the one that this program gives it. Add this to %s, or set adopt to overwrite:\n%s",
			health.List(names), s.patchesOf(sharing), indent(patch.Text, "    "))
	}
	// The refusal must stand even if a config cannot be put into words.
	if len(nodes) > 0 && len(out.refusals) == 0 {
		out.refuse("%s: its config differs from the one that this program gives it. Compare the two, or set adopt to overwrite.", nodes[0].Name)
	}
}

// patchesOf names the input whose last patch is the last to apply to just these nodes.
func (s *state) patchesOf(nodes []*node) string {
	role := nodes[0].Spec.Role
	switch {
	case slices.ContainsFunc(nodes, func(n *node) bool { return len(n.Spec.Patches) > 0 }):
	case len(nodes) == len(s.nodes) && len(s.Spec.ControlPlanePatches)+len(s.Spec.WorkerPatches) == 0:
		return "patches"
	case len(nodes) != len(s.Spec.Names(role)) || nodes[len(nodes)-1].Spec.Role != role:
	case role == cluster.ControlPlane:
		return "controlPlanePatches"
	default:
		return "workerPatches"
	}
	return "the patches that apply last to each"
}
