package hetzner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

const sweepToken = "hetzner:Sweep"

// SweepArgs are the inputs of Sweep.
type SweepArgs struct {
	Owned
	Location    string   `pulumi:"location"`
	SSHKeyID    string   `pulumi:"sshKeyId"`
	NetworkID   string   `pulumi:"networkId"`
	Servers     []string `pulumi:"servers"`
	Controllers string   `pulumi:"controllers"`

	FloatingIPs        []string `pulumi:"floatingIps,optional"`
	DeletionProtection *bool    `pulumi:"deletionProtection,optional"`

	WorkloadLocations     []string `pulumi:"workloadLocations,optional"`
	ControlPlaneLocations []string `pulumi:"controlPlaneLocations,optional"`
}

// Annotate describes the inputs.
func (s *SweepArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.Location, handed("The cluster's location", "checks that the network has a subnet in its zone"))
	a.Describe(&s.SSHKeyID, handed("The key of the `Anchor`, whose labels hold this resource's mark", "marks the other key"))
	a.Describe(&s.NetworkID, handed("The cluster's network", "changes what a destroy sweeps"))
	a.Describe(&s.Servers, handed("The names of the declared servers", "checks that old and new fit the network together"))
	a.Describe(&s.Controllers, handed("A hash of the inputs that shape the two controllers", "starts a new generation"))
	const strands = " Defaults to none. Changing them is refused if it strands an attached volume."
	a.Describe(&s.WorkloadLocations, "The locations in which a declared node takes ordinary pods."+strands)
	a.Describe(&s.ControlPlaneLocations, "The locations of the declared control planes."+strands)
	a.Describe(&s.FloatingIPs, "The names of the declared floating IPs. Defaults to none. Changing them changes nothing in the cloud.")
	a.Describe(&s.DeletionProtection, "The cluster's `deletionProtection`. Defaults to false. Changing it to true makes a delete fail while the cluster has servers.")
}

// SweepState are the outputs of Sweep.
type SweepState struct {
	Held
	Subnets    []string `pulumi:"subnets"`
	Generation int      `pulumi:"generation"`
	// The component cannot read state. These give it the children that it has.
	FormerServers     []string `pulumi:"formerServers,optional"`
	FormerFloatingIPs []string `pulumi:"formerFloatingIps,optional"`
}

// Annotate describes the outputs.
func (s *SweepState) Annotate(a infer.Annotator) {
	a.Describe(&s.Subnets, "The network's subnets in which a server can get its address.")
	a.Describe(&s.Generation, "Counts the changes of the controllers' inputs, from 1. It is saved before they are deployed, so a killed update can be reverted.")
	a.Describe(&s.FormerServers, "Only in a preview: the `servers` of the last update.")
	a.Describe(&s.FormerFloatingIPs, "Only in a preview: the `floatingIps` of the last update.")
}

type sweepCall = call[SweepState]

func sweep() infer.InferredResource {
	return inferx.Resource[SweepArgs, SweepState](inferx.Meta{
		Token: sweepToken,
		Description: child + "It is made after the network and before the servers. Deleting it is the destroy of the cluster: it deletes the servers, " +
			"the autoscaled ones too, and the load balancers of Services, with no call to Kubernetes.",
	}, object[SweepState, *SweepState]{
		wanted: func(in inferx.Input) any {
			return []any{in.Get("location").Plain(), readID(in.Get("sshKeyId")), readID(in.Get("networkId")), in.Get("servers").Plain(), in.Get("controllers").Plain()}
		},
		preview: func(ctx context.Context, c sweepCall) {
			advance(c)
			if c.Inputs.Get("servers").IsUnknown() {
				c.State.FormerServers, c.State.FormerFloatingIPs = readTexts(c.OldInputs.Get("servers")), readTexts(c.OldInputs.Get("floatingIps"))
			} else if gone := without(readTexts(c.OldInputs.Get("servers")), readTexts(c.Inputs.Get("servers"))); len(gone) > 0 {
				inferx.Log(ctx).Warn(fmt.Sprintf("`pulumi up` will drain and delete %s, after any new servers have joined. Their local data goes with them; Hetzner volumes stay.", health.List(gone)))
			}
		},
		tied:   map[string]operation.Target{"location": operation.Outside, "networkId": operation.Part, "controllers": operation.Secrets},
		ensure: ensureSweep,
		read: func(ctx context.Context, c sweepCall) (bool, error) {
			existing, err := c.cloud.OwnServers(ctx, c.ref.Owner)
			if stray := without(existing, readTexts(c.Inputs.Get("servers"))); len(stray) > 0 {
				inferx.Log(ctx).Warn(fmt.Sprintf("These servers bear the cluster's label and bill, but are not declared: %s. "+
					"The next `pulumi up` deletes each that is blank, or whose node it retires.", health.List(stray)))
				c.State.Pending = c.State.Pending || slices.ContainsFunc(stray, func(name string) bool { return isPoolServer(c.ref.Name, name) })
			}
			return true, err
		},
		remove: func(ctx context.Context, c sweepCall) error {
			scope := cloud.Scope{Prefix: c.ref.Name, Network: readID(c.Inputs.Get("networkId"))}
			// ClusterNodes has refused before, unless state does not hold it.
			return c.cloud.Sweep(ctx, anchorOf(c), scope, inferx.Log(ctx), func() error {
				if protected, _ := c.Inputs.Get("deletionProtection").Bool(); protected {
					return errors.New(reconcile.Protected)
				}
				return checkNotRenamed(ctx, anchorOf(c).ID)
			})
		},
	})
}

func ensureSweep(ctx context.Context, c sweepCall) error {
	noteSweep(ctx, c)
	network := readID(c.Inputs.Get("networkId"))
	// This comes first, so that a resource that it replaces can sweep no more.
	if err := c.cloud.ClaimSweep(ctx, anchorOf(c)); err != nil {
		return err
	}
	subnets, err := c.cloud.Subnets(ctx, network, c.Inputs.Get("location").TextOr(""))
	if err != nil {
		return inferx.Partial(err)
	}
	c.State.Subnets = subnets
	if err := checkVolumes(ctx, c); err != nil {
		return inferx.Partial(err)
	}
	advance(c)
	return inferx.Partial(c.cloud.CheckRoom(ctx, network, c.ref.Owner, readTexts(c.Inputs.Get("servers"))))
}

func advance(c sweepCall) {
	if c.State.Generation == 0 || c.Inputs.Get("controllers").TextOr("?") != c.OldInputs.Get("controllers").TextOr("") {
		c.State.Generation++
	}
}

func anchorOf(c sweepCall) cloud.Ref {
	anchor := *c.ref
	anchor.ID = readID(c.Inputs.Get("sshKeyId"))
	return anchor
}

func without(names, others []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(others, name) })
}
