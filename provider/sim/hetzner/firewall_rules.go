package hetzner

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	maxRules          = 50
	maxEffectiveRules = 500
	maxRangesPerRule  = 100
)

type rule struct {
	schema.FirewallRule

	ranges    []netip.Prefix
	low, high uint16
}

func parseRules(requests []schema.FirewallRuleRequest) ([]rule, error) {
	var (
		rules     []rule
		effective int
	)
	for _, request := range requests {
		r, err := parseRule(request)
		if err != nil {
			return nil, err
		}
		rules, effective = append(rules, r), effective+len(r.ranges)
	}
	if len(rules) > maxRules || effective > maxEffectiveRules {
		return nil, invalid("rules", "a firewall can have %d rules, and %d effective ones", maxRules, maxEffectiveRules)
	}
	return rules, nil
}

func parseRule(request schema.FirewallRuleRequest) (rule, error) {
	r := rule{FirewallRule: schema.FirewallRule(request)}
	r.SourceIPs, r.DestinationIPs = append([]string{}, r.SourceIPs...), append([]string{}, r.DestinationIPs...)

	field, ranges, unused := "source_ips", r.SourceIPs, r.DestinationIPs
	if r.Direction == "out" {
		field, ranges, unused = "destination_ips", r.DestinationIPs, r.SourceIPs
	} else if r.Direction != "in" {
		return r, invalid("rules.direction", "must be in or out")
	}
	if len(ranges) == 0 || len(ranges) > maxRangesPerRule || len(unused) > 0 {
		return r, invalid("rules."+field, "a rule of this direction takes 1 to %d of these, and no other addresses", maxRangesPerRule)
	}
	for _, text := range ranges {
		prefix, err := netip.ParsePrefix(text)
		if err != nil || prefix != prefix.Masked() {
			return r, invalid("rules."+field, "%s is not a CIDR block with its host bits zero", text)
		}
		r.ranges = append(r.ranges, prefix)
	}

	var ok bool
	switch r.Protocol {
	case "tcp", "udp":
		r.low, r.high, ok = parsePorts(or(r.Port, ""))
	case "icmp", "esp", "gre":
		ok = r.Port == nil
	default:
		return r, invalid("rules.protocol", "must be tcp, udp, icmp, esp or gre")
	}
	if !ok {
		return r, invalid("rules.port", "tcp and udp need a port or a range, and other protocols take none")
	}
	return r, nil
}

func parsePorts(text string) (low, high uint16, ok bool) {
	if text == "any" {
		text = "1-65535"
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	start, startErr := strconv.ParseUint(from, 10, 16)
	end, endErr := strconv.ParseUint(to, 10, 16)
	return uint16(start), uint16(end), startErr == nil && endErr == nil && 0 < start && start <= end
}

// admission tells which TCP ports of the server's public address a client
// reaches now. The result needs no lock.
func (c *Cloud) admission(s *server) func(port uint16) bool {
	firewalls, public, client := c.firewallsOf(s), s.ipv4 != nil, c.options.ClientAddress

	var open []rule
	for _, f := range firewalls {
		open = append(open, filter(f.rules, func(r rule) bool {
			return r.Direction == "in" && r.Protocol == "tcp" &&
				(!client.IsValid() || slices.ContainsFunc(r.ranges, func(source netip.Prefix) bool { return source.Contains(client) }))
		})...)
	}
	return func(port uint16) bool {
		return public && (len(firewalls) == 0 || slices.ContainsFunc(open, func(r rule) bool { return r.low <= port && port <= r.high }))
	}
}
