package resources

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// summarize makes a cluster's summary from two outputs of its ClusterNodes. Every
// stored state has those, so a stack gets its summary without an update.
func summarize(verdict, nodeStatus inferx.Input) property.Value {
	secret := verdict.HasSecret() || nodeStatus.HasSecret()
	if verdict.IsUnknown() || nodeStatus.HasUnknown() {
		return inferx.Unknown.WithSecret(secret)
	}
	talos, kubernetes, pending := map[string]int{}, map[string]int{}, 0
	for _, node := range nodeStatus.Entries() {
		talos[node.Get("talosVersion").TextOr("")]++
		kubernetes[node.Get("kubernetesVersion").TextOr("")]++
		if waits, _ := node.Get("rebootPending").Bool(); waits {
			pending++
		}
	}
	parts := []string{verdict.TextOr(""), versionsOf("Talos", talos), versionsOf("Kubernetes", kubernetes)}
	if pending > 0 {
		parts = append(parts, "a reboot is pending on "+health.Count(pending, "node"))
	}
	return property.New(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")).WithSecret(secret)
}

// versionsOf words how many nodes run each version, the commonest first. Those
// whose version could not be read are counted under "", and vouch for none.
func versionsOf(product string, nodes map[string]int) string {
	versions := slices.DeleteFunc(slices.Collect(maps.Keys(nodes)), func(version string) bool { return version == "" })
	switch {
	case len(versions) == 0:
		return ""
	case len(nodes) == 1:
		return product + " " + versions[0]
	}
	slices.SortFunc(versions, func(a, b string) int { return cmp.Or(cmp.Compare(nodes[b], nodes[a]), cmp.Compare(a, b)) })
	for i, version := range versions {
		versions[i] = fmt.Sprintf("%s on %d", version, nodes[version])
	}
	return product + " " + health.ShortList(versions)
}
