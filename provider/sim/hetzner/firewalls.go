package hetzner

import (
	"cmp"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	maxFirewallsPerServer = 5

	typeServer   = "server"
	typeSelector = "label_selector"
)

// selection is a label selector with the text that it was given as.
type selection struct {
	text     string
	selector labels.Selector
}

func newSelection(text string) (selection, error) {
	if text == "" {
		return selection{}, invalid(typeSelector, "selector must not be empty")
	}
	selector, err := parseSelector(typeSelector, text)
	return selection{text, selector}, err
}

func (s selection) selects(candidate *server) bool { return candidate.matches(s.selector) }

type firewall struct {
	base

	rules      []rule
	servers    []*server
	selections []selection
}

func (f *firewall) view(c *Cloud) any {
	resource := func(s *server) schema.FirewallResource {
		return schema.FirewallResource{Type: typeServer, Server: &schema.FirewallResourceServer{ID: s.id}}
	}
	applied := each(f.servers, resource)
	for _, s := range f.selections {
		applied = append(applied, schema.FirewallResource{
			Type: typeSelector, LabelSelector: &schema.FirewallResourceLabelSelector{Selector: s.text},
			AppliedToResources: each(filter(c.servers.rows, s.selects), resource),
		})
	}
	return schema.Firewall{
		ID: f.id, Name: f.name, Labels: f.labels, Created: f.created, AppliedTo: applied,
		Rules: each(f.rules, func(r rule) schema.FirewallRule { return r.FirewallRule }),
	}
}

func (c *Cloud) firewallsOf(s *server) []*firewall {
	return filter(c.firewalls.rows, func(f *firewall) bool {
		return slices.Contains(f.servers, s) || slices.ContainsFunc(f.selections, func(by selection) bool { return by.selects(s) })
	})
}

func (c *Cloud) routeFirewalls() {
	c.firewalls.route(c, "firewall", nil)
	c.firewalls.routeUpdate(c, nil)
	c.handle("POST /firewalls", withBody(c.createFirewall))

	c.firewalls.routeDelete(c, func(f *firewall) (reply, error) {
		if len(f.servers) > 0 || len(f.selections) > 0 || c.idle(f) != nil {
			return nil, failure("resource_in_use", "firewall with ID '%d' is still in use", f.id)
		}
		c.firewalls.remove(f)
		return nil, nil
	})

	routeActionReply(c, &c.firewalls, "set_rules", func(f *firewall, body schema.FirewallActionSetRulesRequest) (reply, error) {
		rules, err := parseRules(body.Rules)
		if err != nil {
			return nil, err
		}
		return reply{"actions": []any{c.act("set_firewall_rules", f, func() { f.rules = rules }).view()}}, nil
	})
	routeActionReply(c, &c.firewalls, "apply_to_resources", func(f *firewall, body schema.FirewallActionApplyToResourcesRequest) (reply, error) {
		actions, err := c.changeFirewall(f, "apply_firewall", body.ApplyTo, c.applyFirewall)
		return reply{"actions": actions}, err
	})
	routeActionReply(c, &c.firewalls, "remove_from_resources", func(f *firewall, body schema.FirewallActionRemoveFromResourcesRequest) (reply, error) {
		actions, err := c.changeFirewall(f, "remove_firewall", body.RemoveFrom, c.removeFirewall)
		return reply{"actions": actions}, err
	})
}

func (c *Cloud) createFirewall(body schema.FirewallCreateRequest) (reply, error) {
	meta, err := c.firewalls.draft(c, body.Name, body.Labels, Firewalls)
	rules, rulesErr := parseRules(body.Rules)
	if err := cmp.Or(rulesErr, err); err != nil {
		return nil, err
	}

	f := &firewall{base: meta, rules: rules}
	actions, err := c.changeFirewall(f, "apply_firewall", body.ApplyTo, c.applyFirewall)
	if err != nil {
		return nil, err
	}
	c.firewalls.add(f)
	return reply{"firewall": f.view(c), "actions": append(actions, c.act("set_firewall_rules", f, nil).view())}, nil
}

// changeFirewall makes the change for all the resources, or for none.
func (c *Cloud) changeFirewall(f *firewall, command string, resources []schema.FirewallResource,
	change func(*firewall, *server, selection) error,
) ([]any, error) {
	servers, selections := slices.Clone(f.servers), slices.Clone(f.selections)
	undo := func() { f.servers, f.selections = servers, selections }

	for _, resource := range resources {
		var (
			s   *server
			by  selection
			err error
		)
		switch {
		case resource.Type == typeServer && resource.Server != nil:
			if s, err = c.servers.get(resource.Server.ID); err != nil {
				err = failure("firewall_resource_not_found", "server %d not found", resource.Server.ID)
			}
		case resource.Type == typeSelector && resource.LabelSelector != nil:
			by, err = newSelection(resource.LabelSelector.Selector)
		default:
			err = invalid("type", "must be server or label_selector, with the matching field")
		}
		if err == nil {
			err = change(f, s, by)
		}
		if err != nil {
			undo()
			return nil, err
		}
	}
	return each(resources, func(schema.FirewallResource) any { return c.act(command, f, nil).orUndo(undo).view() }), nil
}

func (f *firewall) indexOf(by selection) int {
	return slices.IndexFunc(f.selections, func(other selection) bool { return other.text == by.text })
}

func (c *Cloud) applyFirewall(f *firewall, s *server, by selection) error {
	if s != nil {
		return c.applyToServer(f, s)
	}
	if f.indexOf(by) >= 0 {
		return failure("firewall_already_applied", "firewall is already applied to the label selector")
	}
	f.selections = append(f.selections, by)
	return nil
}

func (c *Cloud) applyToServer(f *firewall, s *server) error {
	switch {
	case slices.Contains(f.servers, s):
		return failure("firewall_already_applied", "firewall is already applied to the server")
	case s.ipv4 == nil && s.ipv6 == nil:
		return failure("private_net_only_server", "the server has no public interface")
	case len(without(c.firewallsOf(s), f)) >= maxFirewallsPerServer:
		return overLimit("firewalls_per_server", "a server can have 5 firewalls")
	}
	f.servers = append(f.servers, s)
	return nil
}

func (c *Cloud) removeFirewall(f *firewall, s *server, by selection) error {
	switch i := f.indexOf(by); {
	case i >= 0:
		f.selections = slices.Delete(f.selections, i, i+1)
	case slices.Contains(f.servers, s):
		f.servers = without(f.servers, s)
	case s != nil && slices.Contains(c.firewallsOf(s), f):
		return failure("firewall_managed_by_label_selector", "firewall is applied through a label selector")
	default:
		return failure("firewall_resource_not_found", "firewall is not applied to the resource")
	}
	return nil
}
