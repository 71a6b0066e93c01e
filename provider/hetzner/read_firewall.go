package hetzner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// Hetzner's limits on a firewall.
const (
	maxRules        = 50
	maxPeersPerRule = 100
)

func readRules(in inferx.Input) []cloud.Rule {
	var rules []cloud.Rule
	open := func(description string, port int, sources []netip.Prefix) {
		if len(sources) > 0 {
			rules = append(rules, cloud.Rule{Description: description, Direction: "in", Protocol: "tcp", Port: strconv.Itoa(port), Peers: sources})
		}
	}
	sources := readPeers(in.Get("talosApiSources"))
	open("Talos API", cluster.TalosPort, sources)
	if in.Get("kubernetesApiSources").IsSet() {
		sources = readPeers(in.Get("kubernetesApiSources"))
	}
	open("Kubernetes API", cluster.KubernetesPort, sources)
	for _, item := range in.Get("rules").Items() {
		rules = append(rules, readRule(item))
	}
	if len(rules) > maxRules {
		in.Get("rules").Failf("with those for the two APIs there are %d, and a Hetzner firewall takes %d; merge some", len(rules), maxRules)
	}
	return rules
}

func readRule(in inferx.Input) cloud.Rule {
	rule := cloud.Rule{
		Description: in.Get("description").TextOr(""),
		Direction:   cmp.Or(resources.ReadChoice(in.Get("direction"), "in", "out"), "in"),
		Protocol:    cmp.Or(resources.ReadChoice(in.Get("protocol"), "tcp", "udp", "icmp", "esp", "gre"), "tcp"),
		Port:        inferx.Parse(in.Get("port"), parsePorts),
	}
	peers, others := in.Get("sources"), in.Get("destinations")
	if rule.Direction == "out" {
		peers, others = others, peers
	}
	rule.Peers = readPeers(peers)
	switch hasPorts := rule.Protocol == "tcp" || rule.Protocol == "udp"; {
	case in.HasUnknown():
	case others.IsSet():
		others.Failf("a rule with direction %s has none; remove them, or change direction", rule.Direction)
	case len(peers.Items()) == 0:
		peers.Failf("the rule needs at least one; 0.0.0.0/0 and ::/0 stand for everyone")
	case hasPorts != in.Get("port").IsSet():
		in.Get("port").Failf("a TCP or UDP rule needs one, and no other takes one")
	}
	return rule
}

func readPeers(in inferx.Input) []netip.Prefix {
	var peers []netip.Prefix
	for _, item := range in.Items() {
		if peer := inferx.Parse(item, parsePeer); peer.IsValid() {
			peers = append(peers, peer)
		}
	}
	slices.SortFunc(peers, netip.Prefix.Compare)
	if peers = slices.Compact(peers); len(peers) > maxPeersPerRule {
		in.Failf("there are %d, and Hetzner takes %d in one rule; give wider ranges", len(peers), maxPeersPerRule)
	}
	return peers
}

func parsePeer(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	switch {
	case err != nil:
		return prefix, fmt.Errorf("%q is not an IP address or range; give one such as 198.51.100.7/32", text)
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("%q could mean one address or its whole range; give the address alone, or the range's first address with the length", text)
	}
	return prefix, nil
}

func parsePorts(text string) (string, error) {
	ports := strings.ReplaceAll(text, " ", "")
	from, to, isRange := strings.Cut(ports, "-")
	first, _ := strconv.Atoi(from)
	last := first
	if isRange {
		last, _ = strconv.Atoi(to)
	}
	if first < 1 || last < first || last > 65535 {
		return "", fmt.Errorf("%q is not a port or a range; give one such as 443 or 30000-32767", text)
	}
	return ports, nil
}

// checkFirewall refuses a firewall that would lock the provider out, and a source
// that would not be enforced. It gives warnings.
func checkFirewall(in inferx.Input) (warnings []string) {
	firewall, private := in.Get("firewall"), isPrivate(in.Get("access"))
	talos, kubernetes := firewall.Get("talosApiSources"), firewall.Get("kubernetesApiSources")
	readRules(firewall)
	readID(firewall.Get("id"))
	if firewall.IsUnknown() || in.Get("access").IsUnknown() {
		return nil
	}
	if firewall.Get("id").IsSet() {
		for _, part := range []inferx.Input{talos, kubernetes, firewall.Get("rules")} {
			if part.IsSet() {
				part.Failf("it would not be enforced, since the firewall that id names is never changed; remove one of the two")
			}
		}
		return nil
	}
	if !private && !talos.IsUnknown() && len(talos.Items()) == 0 {
		talos.Failf("it is required; give the public address from which Pulumi runs, such as 198.51.100.7/32, or set access to private")
	}
	if !private && kubernetes.IsSet() && !kubernetes.IsUnknown() && len(kubernetes.Items()) == 0 {
		kubernetes.Failf("with none, Pulumi could not reach the Kubernetes API; give the address from which it runs, or set access to private")
	}
	everyone := func(peer netip.Prefix) bool { return peer.Bits() == 0 && peer.Addr().Is4() }
	if public, _ := in.Get("loadBalancer").Get("public").Bool(); public && kubernetes.IsSet() && !kubernetes.HasUnknown() && !slices.ContainsFunc(readPeers(kubernetes), everyone) {
		kubernetes.Failf("they would not be enforced: Hetzner cannot put a firewall on a load balancer, so a public one is open to everyone; remove them, or remove loadBalancer.public")
	}
	for _, sources := range []inferx.Input{talos, kubernetes} {
		if slices.ContainsFunc(readPeers(sources), func(peer netip.Prefix) bool { return peer.Addr().IsPrivate() }) {
			warnings = append(warnings, sources.Path()+": a private range has no effect, since Hetzner's firewalls do not filter private networks; everything in the cluster's network can reach the nodes")
		}
	}
	if slices.ContainsFunc(readPeers(talos), everyone) {
		warnings = append(warnings, talos.Path()+": everyone may reach the Talos API, and a new server obeys whoever reaches it first; narrow it to where Pulumi runs")
	}
	return warnings
}
