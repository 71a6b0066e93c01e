package resources

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// FirewallWarnings names the ports that Talos's ingress firewall shuts on some
// of the nodes, though the cluster needs them. The Spec is one that CheckConfigs found valid.
func FirewallWarnings(in inferx.Input, spec cluster.Spec, secrets *pki.Secrets, nodes []string) []string {
	if !slices.ContainsFunc(allPatches(spec), render.SetsFirewall) {
		return nil
	}
	configs := reconcile.ValidConfigs(reconcile.Job{Spec: spec, Secrets: secrets, DefaultName: "cluster"}, nodes)
	warnings := render.FirewallWarnings(configs, render.Peers{ControlPlanes: len(spec.Names(cluster.ControlPlane)), Workers: len(spec.Names(cluster.Worker))})
	if hasUnknownPatch(in) {
		for i := range warnings {
			warnings[i] += " Some patches are not known yet, and may do that."
		}
	}
	return warnings
}

func hasUnknownPatch(in inferx.Input) bool {
	lists := []inferx.Input{in.Get("patches"), in.Get("controlPlanePatches"), in.Get("workerPatches")}
	for _, group := range []string{"nodes", "workerPools"} {
		for _, member := range in.Get(group).Entries() {
			lists = append(lists, member.Get("patches"))
		}
	}
	return slices.ContainsFunc(lists, inferx.Input.HasUnknown)
}
