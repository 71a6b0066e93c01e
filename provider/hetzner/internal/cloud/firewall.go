package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Rule lets traffic through a firewall.
type Rule struct {
	Description, Direction, Protocol, Port string
	// Peers are the sources of inbound traffic, or the destinations of outbound.
	Peers []netip.Prefix
}

func (c *Client) firewalls() kind[hcloud.Firewall] {
	api := &c.api.Firewall
	return kind[hcloud.Firewall]{
		noun: "firewall", byID: api.GetByID, byName: api.GetByName,
		object: func(f *hcloud.Firewall) object { return object{f.ID, f.Name, f.Labels} },
		list: func(ctx context.Context, options hcloud.ListOpts) ([]*hcloud.Firewall, error) {
			return api.AllWithOpts(ctx, hcloud.FirewallListOpts{ListOpts: options})
		},
		relabel: func(ctx context.Context, f *hcloud.Firewall, labels map[string]string) error {
			return errorOf(api.Update(ctx, f, hcloud.FirewallUpdateOpts{Labels: labels}))
		},
		remove: c.removeFirewall,
	}
}

// EnsureFirewall makes a firewall with exactly these rules.
func (c *Client) EnsureFirewall(ctx context.Context, ref *Ref, rules []Rule) error {
	wanted := apiRules(rules)
	return c.firewalls().ensure(ctx, ref, func() (*hcloud.Firewall, error) {
		result, _, err := c.api.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: ref.Name, Labels: ref.labels(), Rules: wanted})
		return result.Firewall, c.finishAll(ctx)(result.Actions, nil, err)
	}, func(firewall *hcloud.Firewall) error {
		if sameRules(firewall.Rules, wanted) {
			return nil
		}
		return c.finishAll(ctx)(c.api.Firewall.SetRules(ctx, firewall, hcloud.FirewallSetRulesOpts{Rules: wanted}))
	})
}

// ReadFirewall reports whether a firewall still has these rules.
func (c *Client) ReadFirewall(ctx context.Context, ref Ref, rules []Rule) (same bool, err error) {
	firewall, err := c.firewalls().read(ctx, ref)
	return err == nil && sameRules(firewall.Rules, apiRules(rules)), err
}

// CheckFirewall reports whether a firewall that the user manages exists.
func (c *Client) CheckFirewall(ctx context.Context, id int64) error {
	firewall, _, err := c.api.Firewall.GetByID(ctx, id)
	if err == nil && firewall == nil {
		return fmt.Errorf("firewall.id: the project has no firewall %d; give the ID of one, or give talosApiSources instead", id)
	}
	return explain("read the firewall", err)
}

// DeleteFirewall deletes a firewall that guards no server.
func (c *Client) DeleteFirewall(ctx context.Context, ref Ref) error {
	return c.firewalls().delete(ctx, ref, nil)
}

func (c *Client) removeFirewall(ctx context.Context, firewall *hcloud.Firewall) error {
	// It counts as in use for a while after its last server has gone.
	var refusal error
	err := until(ctx, 2*time.Minute, func() (bool, error) {
		_, refusal = c.api.Firewall.Delete(ctx, firewall)
		return !is(refusal, hcloud.ErrorCodeResourceInUse), unless(refusal, hcloud.ErrorCodeResourceInUse)
	})
	if errors.Is(err, errGaveUp) {
		return fmt.Errorf("%w. It still guards servers; take it off them in the Hetzner Console, then try again", refusal)
	}
	return err
}

// swapFirewall puts a server behind a firewall before it takes away the former one.
func (c *Client) swapFirewall(ctx context.Context, server *hcloud.Server, former, wanted int64) error {
	if !takesFirewall(server) {
		return nil
	}
	target := []hcloud.FirewallResource{{Type: hcloud.FirewallResourceTypeServer, Server: &hcloud.FirewallResourceServer{ID: server.ID}}}
	if !guards(server, wanted) {
		err := c.finishAll(ctx)(c.api.Firewall.ApplyResources(ctx, &hcloud.Firewall{ID: wanted}, target))
		if unless(err, hcloud.ErrorCodeFirewallAlreadyApplied) != nil {
			return err
		}
	}
	if former == wanted || !guards(server, former) {
		return nil
	}
	return c.finishAll(ctx)(c.api.Firewall.RemoveResources(ctx, &hcloud.Firewall{ID: former}, target))
}

// takesFirewall reports whether a server has a public side.
func takesFirewall(server *hcloud.Server) bool {
	return !server.PublicNet.IPv4.IsUnspecified() || !server.PublicNet.IPv6.IsUnspecified()
}

func guards(server *hcloud.Server, firewall int64) bool {
	return slices.ContainsFunc(server.PublicNet.Firewalls, func(status *hcloud.ServerFirewallStatus) bool { return status.Firewall.ID == firewall })
}

func apiRules(rules []Rule) []hcloud.FirewallRule {
	converted := make([]hcloud.FirewallRule, len(rules))
	for i, rule := range rules {
		to := &converted[i]
		to.Direction, to.Protocol = hcloud.FirewallRuleDirection(rule.Direction), hcloud.FirewallRuleProtocol(rule.Protocol)
		if rule.Port != "" {
			to.Port = &rule.Port
		}
		if rule.Description != "" {
			to.Description = &rule.Description
		}
		peers := &to.SourceIPs
		if to.Direction == hcloud.FirewallRuleDirectionOut {
			peers = &to.DestinationIPs
		}
		for _, peer := range rule.Peers {
			*peers = append(*peers, ipNet(peer))
		}
	}
	return converted
}

func sameRules(a, b []hcloud.FirewallRule) bool {
	meaning := func(rules []hcloud.FirewallRule) []string {
		var lines []string
		for _, rule := range rules {
			var port, description string
			if rule.Port != nil {
				port = *rule.Port
			}
			if rule.Description != nil {
				description = *rule.Description
			}
			for _, peer := range slices.Concat(rule.SourceIPs, rule.DestinationIPs) {
				lines = append(lines, fmt.Sprintf("%s %s %s %s %s", rule.Direction, rule.Protocol, port, &peer, description))
			}
		}
		slices.Sort(lines)
		return lines
	}
	return slices.Equal(meaning(a), meaning(b))
}
