package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// immediate lists what Talos applies without a reboot in the main document.
// The node cannot be asked: from 1.14 on it accepts everything at once.
var immediate = []string{
	"debug", "cluster",
	"machine.ca", "machine.acceptedCAs", "machine.time", "machine.certSANs", "machine.install", "machine.network",
	"machine.sysfs", "machine.sysctls", "machine.logging", "machine.controlPlane", "machine.kubelet", "machine.kernel",
	"machine.registries", "machine.pods", "machine.seccompProfiles",
	"machine.nodeAnnotations", "machine.nodeLabels", "machine.nodeTaints",
	"machine.features.kubernetesTalosAPIAccess", "machine.features.kubePrism", "machine.features.hostDNS",
	"machine.features.imageCache", "machine.features.nodeAddressSortAlgorithm",
}

// networking lists what can cut a node off.
var networking = []string{
	"machine.network", "LinkConfig", "LinkAliasConfig", "BondConfig", "BridgeConfig", "VLANConfig", "VRFConfig", "VethConfig",
	"DummyLinkConfig", "EthernetConfig", "DHCPv4Config", "DHCPv6Config", "WireguardConfig", "Layer2VIPConfig", "HCloudVIPConfig",
	"RoutingRuleConfig", "BlackholeRouteConfig", "BGPInstanceConfig", "NetworkRuleConfig", "NetworkDefaultActionConfig",
	"KubeSpanConfig", "KubeSpanEndpointsConfig", "ResolverConfig", "SideroLinkConfig",
}

// harmless lists what restarts nothing.
var harmless = []string{
	"machine.nodeLabels", "machine.nodeAnnotations", "machine.nodeTaints", "machine.install", "machine.certSANs",
	installKind, "FilesystemTrimConfig", "FilesystemScrubConfig",
}

// Diff says how want differs from have. If either has no readable Data, and
// their hashes differ, nothing is known: there are no lines, and the change is
// not Harmless.
//
// A config that was read from one of our nodes may hold values from a secret
// patch that has since been dropped. Its side stays hidden unless the caller
// fills in its Hidden from the old inputs.
func Diff(have, want *cluster.Config) cluster.Change {
	if have == nil || want == nil {
		return cluster.Change{}
	}
	if have.Hash == want.Hash {
		return cluster.Change{Harmless: true}
	}
	before, _, beforeErr := readTree(have.Data)
	after, _, afterErr := readTree(want.Data)
	if beforeErr != nil || afterErr != nil {
		return cluster.Change{}
	}
	d := differ{secret: secretPathsOf(have, want), hideOld: ofUnknownOrigin(have), change: cluster.Change{Harmless: true}}
	d.modules = changedModules(before, after)
	d.compare(nil, before, after)
	slices.SortFunc(d.change.Lines, func(a, b string) int { return strings.Compare(a[2:]+a[:1], b[2:]+b[:1]) })
	d.change.Lines = slices.Compact(d.change.Lines)
	d.change.Reboot = slices.Compact(slices.Sorted(slices.Values(d.change.Reboot)))
	d.change.Deferred = slices.Compact(slices.Sorted(slices.Values(d.change.Deferred)))
	d.change.APIServer = slices.Compact(slices.Sorted(slices.Values(d.change.APIServer)))
	return d.change
}

type differ struct {
	secret  secretPaths
	hideOld bool
	// modules is set if the kernel modules change in a way that takes a reboot.
	modules bool
	change  cluster.Change
}

func (d *differ) compare(at path, before, after any) {
	switch {
	case isLeaf(before) && isLeaf(after):
		if hashOf(before) != hashOf(after) {
			d.record(at, before, after)
		}
	case before != nil && after != nil && (isLeaf(before) || isLeaf(after) || isTree(before) != isTree(after)):
		d.compare(at, before, nil)
		d.compare(at, nil, after)
	case isTree(before) || isTree(after):
		d.compareTrees(at, before, after)
	default:
		olds, _ := before.([]any)
		news, _ := after.([]any)
		for i := range max(len(olds), len(news)) {
			d.compare(at.with(step{index: i}), itemAt(olds, i), itemAt(news, i))
		}
	}
}

func (d *differ) compareTrees(at path, before, after any) {
	olds, _ := before.(tree)
	news, _ := after.(tree)
	keys := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(olds)), maps.Keys(news)))))
	if len(at) == 1 && at.kind() != "" && (before == nil || after == nil) && len(keys) > 1 {
		// A document's apiVersion is worth a line only if it has nothing else.
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == "apiVersion" })
	}
	for _, key := range keys {
		d.compare(at.with(keyStep(key)), olds[key], news[key])
	}
}

func (d *differ) record(at path, before, after any) {
	hidden := d.secret.hides(at)
	name := at.String()
	if hidden || after == nil && d.hideOld {
		name = at.masked()
	}
	line := "~ " + name
	switch visible := !hidden && at.shows(after); {
	case after == nil:
		line = "- " + name
	case before == nil && visible:
		line = fmt.Sprintf("+ %s: %s", name, brief(after))
	case before == nil:
		line = "+ " + name
	case visible && (d.hideOld || !at.shows(before)):
		line += ": (hidden) -> " + brief(after)
	case visible:
		line += fmt.Sprintf(": %s -> %s", brief(before), brief(after))
	}
	d.change.Lines = append(d.change.Lines, line)

	if at.kind() == "" && !at.under(immediate...) {
		d.change.Reboot = append(d.change.Reboot, name)
	}
	d.classDeferred(at, name)
	d.change.Network = d.change.Network || at.under(networking...) || isInterfaceSysctl(at)
	d.change.Harmless = d.change.Harmless && at.under(harmless...)
}

func isInterfaceSysctl(at path) bool {
	key := at[len(at)-1].key
	return at.under("machine.sysctls") && (strings.HasPrefix(key, "net.ipv4.conf.") || strings.HasPrefix(key, "net.ipv6.conf."))
}

func isTree(value any) bool {
	_, ok := value.(tree)
	return ok
}

// isLeaf holds for what fits on one line: a scalar, a list of them, or nothing.
func isLeaf(value any) bool {
	switch value := value.(type) {
	case tree:
		return len(value) == 0
	case []any:
		return !slices.ContainsFunc(value, func(item any) bool { _, ok := item.(scalar); return !ok })
	}
	return true
}

func itemAt(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return nil
}

// brief words a leaf.
func brief(value any) string {
	switch value := value.(type) {
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = brief(item)
		}
		return fmt.Sprintf("[%.1000s]", strings.Join(items, ", "))
	case scalar:
		if value.text == "" || len(value.text) > 300 || strings.ContainsFunc(value.text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
			return strconv.Quote(fmt.Sprintf("%.300s", value.text))
		}
		return value.text
	}
	return "{}"
}
