package hetzner

import (
	"context"
	"errors"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const serverToken = "hetzner:Server"

// ServerArgs are the inputs of Server.
type ServerArgs struct {
	Owned
	Placing
	Role             string  `pulumi:"role"`
	ServerType       string  `pulumi:"serverType"`
	Location         string  `pulumi:"location"`
	PlacementGroupID string  `pulumi:"placementGroupId"`
	NetworkID        string  `pulumi:"networkId"`
	Access           *string `pulumi:"access,optional"`
	PublicIP         *bool   `pulumi:"publicIp,optional"`
	SecretsYAML      *string `pulumi:"secretsYaml,optional" provider:"secret"`

	DeletionProtection *bool `pulumi:"deletionProtection,optional"`
}

const onlyAtCreation = "does nothing to a server that exists"

// Annotate describes the inputs.
func (s *ServerArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.Role, handed("`controlplane` or `worker`", onlyAtCreation))
	a.Describe(&s.ServerType, handed("Its server type", onlyAtCreation))
	a.Describe(&s.Location, handed("Its location", onlyAtCreation))
	a.Describe(&s.PlacementGroupID, handed("Its placement group", onlyAtCreation))
	a.Describe(&s.NetworkID, handed("The cluster's network", "attaches the server to the other"))
	a.Describe(&s.PublicIP, "Whether it has public addresses, and with them a firewall. Defaults to true. Changing it "+onlyAtCreation+".")
	a.Describe(&s.DeletionProtection, "The cluster's `deletionProtection`. Defaults to false. Changing it sets or lifts Hetzner's delete and rebuild protection.")
	a.Describe(&s.Access, describeAccess)
	a.Describe(&s.SecretsYAML, "Not needed: a delete tells a blank machine from any other without them. Defaults to none. Changing it changes no server.")
}

// Placing is what every new server gets, whoever makes it.
type Placing struct {
	Image      string `pulumi:"image"`
	SSHKeyID   string `pulumi:"sshKeyId"`
	FirewallID string `pulumi:"firewallId"`
}

// Annotate describes the inputs.
func (p *Placing) Annotate(a infer.Annotator) {
	a.Describe(&p.Image, handed("The ID or the label selector of the snapshot to boot", onlyAtCreation))
	a.Describe(&p.SSHKeyID, handed("The key of the `Anchor`, which keeps Hetzner from mailing a root password", onlyAtCreation))
	a.Describe(&p.FirewallID, handed("The firewall", "moves the servers to the other"))
}

type serverCall = call[Addressed]

func server() infer.InferredResource {
	return inferx.Resource[ServerArgs, Addressed](inferx.Meta{
		Token:       serverToken,
		Description: child + "One server, which boots Talos into maintenance mode with no user data. It is never replaced, and only `ClusterNodes` resizes it. It is deleted once its node has been retired, or else with the cluster's `Sweep`.",
	}, object[Addressed, *Addressed]{
		noun: "server",
		wanted: func(in inferx.Input) any {
			return []any{readID(in.Get("networkId")), readID(in.Get("firewallId")), isProtected(in)}
		},
		ensure: ensureServer,
		refuse: checkReachable,
		read: func(ctx context.Context, c serverCall) (bool, error) {
			addresses, same, err := c.cloud.ReadServer(ctx, *c.ref, wantedServer(c.Inputs))
			if same && c.State.PrivateAddress != "" {
				c.State.PublicAddress, c.State.PrivateAddress = addresses.Public, addresses.Private
			}
			return same, err
		},
		remove: removeServer,
		// removeServer decides, from the machine itself.
		dropped: func(context.Context, serverCall) (bool, error) { return true, nil },
	})
}

func wantedServer(in inferx.Input) cloud.Server {
	return cloud.Server{
		Offer: cloud.Offer{ServerType: in.Get("serverType").TextOr(""), Location: in.Get("location").TextOr("")},
		Role:  cluster.Role(in.Get("role").TextOr("")), Image: in.Get("image").TextOr(""), SSHKey: readID(in.Get("sshKeyId")),
		Private: lacksPublicIP(in),
		Network: readID(in.Get("networkId")), Firewall: readID(in.Get("firewallId")), PlacementGroup: readID(in.Get("placementGroupId")),
		Protected: isProtected(in),
	}
}

func isProtected(in inferx.Input) bool {
	protected, _ := in.Get("deletionProtection").Bool()
	return protected
}

func ensureServer(ctx context.Context, c serverCall) error {
	want := wantedServer(c.Inputs)
	want.FormerFirewall, want.Start = readID(c.OldInputs.Get("firewallId")), c.State.PrivateAddress == ""
	addresses, err := c.cloud.EnsureServer(ctx, c.ref, want)
	if err == nil {
		c.State.PublicAddress, c.State.PrivateAddress = addresses.Public, addresses.Private
	}
	return err
}

var errLeftToSweep = errors.New("it is left to the Sweep")

func removeServer(ctx context.Context, c serverCall) error {
	seen, name := sessionOf(ctx).seen, c.ref.Name
	if seen.inDestroy(name) && !seen.deletion(name).InUpdate {
		return nil
	}
	err := c.cloud.DeleteServer(ctx, *c.ref, readID(c.Inputs.Get("networkId")), func(addresses cloud.Addresses, off bool) error {
		deletion := seen.deletion(name)
		if !off {
			deletion.Presence = presenceAt(ctx, c.Inputs, addresses)
		}
		switch verdict := deletion.Judge(); {
		case ctx.Err() != nil:
			return ctx.Err()
		case verdict == fleet.Delete:
			return nil
		case verdict == fleet.LeaveToSweep:
			return errLeftToSweep
		}
		return errors.New("its node has not been retired, so it may hold data or a vote in etcd. " +
			"Run `pulumi up --refresh`, without --target or --exclude; if the machine is to go regardless, power it off first")
	})
	if errors.Is(err, errLeftToSweep) {
		inferx.Log(ctx).Warn("The server " + name + " may hold data, so it is left to the cluster's Sweep. Unless this operation deletes that too, it runs on, and bills.")
		return nil
	}
	return err
}
