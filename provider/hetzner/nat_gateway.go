package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const gatewayToken = "hetzner:NatGateway"

// GatewayArgs are the inputs of NatGateway.
type GatewayArgs struct {
	Owned
	ServerType      string `pulumi:"serverType"`
	Location        string `pulumi:"location"`
	ClusterLocation string `pulumi:"clusterLocation"`
	NetworkID       string `pulumi:"networkId"`
	SSHKeyID        string `pulumi:"sshKeyId"`
	FirewallID      string `pulumi:"firewallId"`
}

// Annotate describes the inputs.
func (g *GatewayArgs) Annotate(a infer.Annotator) {
	a.Describe(&g.ServerType, handed("Its server type", onlyAtCreation))
	a.Describe(&g.Location, handed("Its location", onlyAtCreation))
	a.Describe(&g.ClusterLocation, handed("The cluster's location, whose network zone it must be in", onlyAtCreation))
	a.Describe(&g.NetworkID, handed("The cluster's network", "attaches the server to the other"))
	a.Describe(&g.SSHKeyID, handed("The key of the `Anchor`, which keeps Hetzner from mailing a root password", onlyAtCreation))
	a.Describe(&g.FirewallID, handed("The firewall", "moves the server to the other"))
}

func natGateway() infer.InferredResource {
	return inferx.Resource[GatewayArgs, Addressed](inferx.Meta{
		Token:       gatewayToken,
		Description: child + "A Debian server through which those without a public address reach the internet. In a destroy it goes with the cluster's `Sweep`.",
	}, object[Addressed, *Addressed]{
		noun:   "gateway",
		wanted: func(in inferx.Input) any { return []int64{readID(in.Get("networkId")), readID(in.Get("firewallId"))} },
		ensure: func(ctx context.Context, c serverCall) error {
			want := wantedServer(c.Inputs)
			want.FormerFirewall = readID(c.OldInputs.Get("firewallId"))
			addresses, err := c.cloud.EnsureGateway(ctx, c.ref, want, c.Inputs.Get("clusterLocation").TextOr(""))
			if err == nil {
				c.State.PublicAddress, c.State.PrivateAddress = addresses.Public, addresses.Private
			}
			return err
		},
		read: func(ctx context.Context, c serverCall) (bool, error) {
			addresses, same, err := c.cloud.ReadGateway(ctx, *c.ref, wantedServer(c.Inputs))
			if same {
				c.State.PublicAddress, c.State.PrivateAddress = addresses.Public, addresses.Private
			}
			return same, err
		},
		remove: func(ctx context.Context, c serverCall) error {
			if !leftTheProgram(ctx, c.ref.Name) {
				return nil
			}
			return c.cloud.DeleteGateway(ctx, *c.ref, readID(c.Inputs.Get("networkId")), !leftTheProgram(ctx, fleet.RouteOf(c.ref.Name)))
		},
		dropped: func(ctx context.Context, c serverCall) (bool, error) { return leftTheProgram(ctx, c.ref.Name), nil },
	})
}

// leftTheProgram reports whether the program declares the cluster, and no longer its gateway, route or
// shared IP. Any other delete leaves the first two to the Sweep: the servers that need them may yet stay.
func leftTheProgram(ctx context.Context, name string) bool {
	return sessionOf(ctx).seen.deletion(name).InUpdate
}
