package hetzner

import (
	"context"
	"errors"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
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
	SecretsYAML      *string `pulumi:"secretsYaml,optional" provider:"secret"`
}

const onlyAtCreation = "does nothing to a server that exists"

// Annotate describes the inputs.
func (s *ServerArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.Role, handed("`controlplane` or `worker`", onlyAtCreation))
	a.Describe(&s.ServerType, handed("Its server type", onlyAtCreation))
	a.Describe(&s.Location, handed("Its location", onlyAtCreation))
	a.Describe(&s.PlacementGroupID, handed("Its placement group", onlyAtCreation))
	a.Describe(&s.NetworkID, handed("The cluster's network", "attaches the server to the other"))
	a.Describe(&s.Access, describeAccess)
	a.Describe(&s.SecretsYAML, "The cluster's secrets, with which a delete asks a control plane whether it still holds etcd. They never go to Hetzner. "+
		"Defaults to none, as for a worker. Changing it changes no server.")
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
		Description: child + "One server, which boots Talos into maintenance mode with no user data. It is never resized or replaced, and is not deleted while it holds etcd.",
	}, object[Addressed, *Addressed]{
		noun:   "server",
		wanted: func(in inferx.Input) any { return []int64{readID(in.Get("networkId")), readID(in.Get("firewallId"))} },
		ensure: ensureServer,
		read: func(ctx context.Context, c serverCall) (bool, error) {
			addresses, same, err := c.cloud.ReadServer(ctx, *c.ref, wantedServer(c.Inputs))
			if same && c.State.PrivateAddress != "" {
				c.State.PublicAddress, c.State.PrivateAddress = addresses.Public, addresses.Private
			}
			return same, err
		},
		remove: func(ctx context.Context, c serverCall) error {
			return c.cloud.DeleteServer(ctx, *c.ref, readID(c.Inputs.Get("networkId")), func(addresses cloud.Addresses) error {
				return mayDelete(ctx, c.Inputs, addresses)
			})
		},
		// mayDelete decides, from the machine itself.
		dropped: func(context.Context, serverCall) (bool, error) { return true, nil },
	})
}

func wantedServer(in inferx.Input) cloud.Server {
	return cloud.Server{
		Offer: cloud.Offer{ServerType: in.Get("serverType").TextOr(""), Location: in.Get("location").TextOr("")},
		Role:  cluster.Role(in.Get("role").TextOr("")), Image: in.Get("image").TextOr(""), SSHKey: readID(in.Get("sshKeyId")),
		Network: readID(in.Get("networkId")), Firewall: readID(in.Get("firewallId")), PlacementGroup: readID(in.Get("placementGroupId")),
	}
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

// mayDelete is the last guard against a delete that comes before its node was
// retired, as with `pulumi up --continue-on-error`. A dropped node is always
// reset, so under `onDestroy: leave` only a blank machine goes.
func mayDelete(ctx context.Context, in inferx.Input, addresses cloud.Addresses) error {
	if !leaves(in) && !in.Get("secretsYaml").IsSet() {
		return nil
	}
	host := addresses.Public
	if isPrivate(in.Get("access")) {
		host = addresses.Private
	}
	machine := lookAt(ctx, in, cluster.Address{Host: host})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case leaves(in) && machine.Presence != cluster.Blank:
		return cloud.ErrKept
	case machine.Etcd.Voting() || machine.Etcd.HasData == cluster.Yes:
		return errors.New("it is still a member of the cluster's etcd. Run `pulumi up` or `pulumi destroy` again, without --continue-on-error or --target, " +
			"so that it leaves first. To delete it regardless, power it off")
	}
	return nil
}

// lookAt gives a Silent machine for one that does not answer as blank or as ours.
func lookAt(ctx context.Context, in inferx.Input, address cluster.Address) *cluster.Machine {
	const patience = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	secrets := inferx.Parse(in.Get("secretsYaml"), pki.Parse)
	if secrets == nil {
		secrets = pki.Placeholder()
	}
	credentials, err := secrets.TalosClient("", time.Now(), time.Hour)
	if err != nil || address.IsZero() {
		return &cluster.Machine{}
	}
	connector, err := talos.NewConnector(resources.Env(ctx).Dial, credentials)
	if err != nil {
		return &cluster.Machine{}
	}
	client, err := connector.Connect(ctx, address)
	if err != nil {
		return &cluster.Machine{}
	}
	defer client.Close()
	machine, err := client.Read(ctx, nil, render.Inspect)
	if err != nil {
		return &cluster.Machine{}
	}
	return machine
}
