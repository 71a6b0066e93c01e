package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const firewallToken = "hetzner:Firewall"

// FirewallSettings say who may reach a cluster's servers.
type FirewallSettings struct {
	TalosAPISources      []string       `pulumi:"talosApiSources,optional"`
	KubernetesAPISources []string       `pulumi:"kubernetesApiSources,optional"`
	Rules                []FirewallRule `pulumi:"rules,optional"`
	ID                   *string        `pulumi:"id,optional"`
}

// Annotate describes the settings.
func (f *FirewallSettings) Annotate(a infer.Annotator) {
	a.Describe(&f, "Who may reach the servers' public addresses. Hetzner's firewalls filter neither private networks nor load balancers.")
	a.Describe(&f.TalosAPISources, "The addresses or ranges that may reach the Talos API, which must include the one where Pulumi runs. "+
		"Whoever reaches a new server first can take it over, so keep them narrow. Required, unless `id` is given or `access` is private. Changing them updates the firewall before any node is dialled.")
	a.Describe(&f.KubernetesAPISources, "The addresses or ranges that may reach the Kubernetes API, which must include the one where Pulumi runs. "+
		"Setting them makes the load balancer private. Defaults to everyone through a public load balancer, and to `talosApiSources` on the servers. Changing them updates the firewall.")
	a.Describe(&f.Rules, "Further rules. Once one is outbound, Hetzner blocks all other outbound traffic. Defaults to none. Changing them updates the firewall.")
	a.Describe(&f.ID, "The ID of a firewall that you manage, in place of the other fields. It must let Pulumi reach TCP port 50000, and is never changed or deleted. "+
		"Defaults to none. Changing it moves every server to the other firewall.")
}

// FirewallRule lets traffic through the firewall.
type FirewallRule struct {
	Description  *string  `pulumi:"description,optional"`
	Direction    *string  `pulumi:"direction,optional"`
	Protocol     *string  `pulumi:"protocol,optional"`
	Port         *string  `pulumi:"port,optional"`
	Sources      []string `pulumi:"sources,optional"`
	Destinations []string `pulumi:"destinations,optional"`
}

// Annotate describes a rule.
func (r *FirewallRule) Annotate(a infer.Annotator) {
	const change = " Changing it updates the firewall."
	a.Describe(&r, "Traffic that the firewall lets through.")
	a.Describe(&r.Description, "What the Hetzner Console shows. Defaults to nothing."+change)
	a.Describe(&r.Direction, "`in` or `out`. Defaults to `in`."+change)
	a.Describe(&r.Protocol, "`tcp`, `udp`, `icmp`, `esp` or `gre`. Defaults to `tcp`."+change)
	a.Describe(&r.Port, "A port or a range, such as `443` or `30000-32767`. Required for TCP and UDP."+change)
	a.Describe(&r.Sources, "The addresses or ranges that the traffic may come from. Required for an inbound rule."+change)
	a.Describe(&r.Destinations, "The addresses or ranges that the traffic may go to. Required for an outbound rule."+change)
}

// FirewallArgs are the inputs of Firewall.
type FirewallArgs struct {
	Owned
	Firewall *FirewallSettings `pulumi:"firewall,optional"`
}

// Annotate describes the inputs.
func (f *FirewallArgs) Annotate(a infer.Annotator) { a.Describe(&f.Firewall, describeFirewall) }

func firewall() infer.InferredResource {
	return inferx.Resource[FirewallArgs, Held](inferx.Meta{
		Token: firewallToken, Description: child + "The firewall on every server's public side.",
	}, object[Held, *Held]{
		noun:   "firewall",
		wanted: func(in inferx.Input) any { return readRules(in.Get("firewall")) },
		ensure: func(ctx context.Context, c call[Held]) error {
			return c.cloud.EnsureFirewall(ctx, c.ref, readRules(c.Inputs.Get("firewall")))
		},
		read: func(ctx context.Context, c call[Held]) (bool, error) {
			return c.cloud.ReadFirewall(ctx, *c.ref, readRules(c.Inputs.Get("firewall")))
		},
		remove: func(ctx context.Context, c call[Held]) error { return c.cloud.DeleteFirewall(ctx, *c.ref) },
	})
}
