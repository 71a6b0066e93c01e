package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const networkToken = "hetzner:Network"

// NetworkSettings choose a cluster's network.
type NetworkSettings struct {
	IPRange *string `pulumi:"ipRange,optional"`
	ID      *string `pulumi:"id,optional"`
}

// Annotate describes the settings.
func (n *NetworkSettings) Annotate(a infer.Annotator) {
	a.Describe(&n, "A new network by its `ipRange`, or one of your own by its `id`. A network holds at most 100 servers and load balancers.")
	a.Describe(&n.IPRange, "A private IPv4 range of /24 or larger. Servers get addresses in its first /24, which must be clear of the pod and service subnets. "+
		"Defaults to `10.0.0.0/16`. It is write-once: changing it is an error.")
	a.Describe(&n.ID, "The ID of a network that you manage, with a subnet in the cluster's zone. It is never deleted, and changed only by `nat`, which needs its default route. "+
		"Defaults to none. It is write-once: changing it is an error.")
}

type networkChoice struct {
	IPRange netip.Prefix
	ID      int64
}

func readNetwork(in inferx.Input) networkChoice {
	if !in.Get("id").IsSet() {
		return networkChoice{IPRange: cmp.Or(inferx.Parse(in.Get("ipRange"), parseIPRange), netip.MustParsePrefix("10.0.0.0/16"))}
	}
	if in.Get("ipRange").IsSet() && !in.IsUnknown() {
		in.Get("ipRange").Failf("the network that id names has its own; remove one of the two")
	}
	return networkChoice{ID: readID(in.Get("id"))}
}

func parseIPRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err == nil && prefix == prefix.Masked() && prefix.Bits() <= 24 {
		for _, private := range []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} {
			if block := netip.MustParsePrefix(private); block.Contains(prefix.Addr()) && block.Bits() <= prefix.Bits() {
				return prefix, nil
			}
		}
	}
	return netip.Prefix{}, fmt.Errorf("%q is not a private IPv4 range of /24 or larger; give one such as 10.0.0.0/16", text)
}

// NetworkArgs are the inputs of Network.
type NetworkArgs struct {
	Owned
	Location string           `pulumi:"location"`
	Network  *NetworkSettings `pulumi:"network,optional"`
}

// Annotate describes the inputs.
func (n *NetworkArgs) Annotate(a infer.Annotator) {
	a.Describe(&n.Location, handed("A location in the zone of its subnet", "does nothing"))
	a.Describe(&n.Network, "The cluster's `network`. Defaults to `10.0.0.0/16`. Changing it does nothing.")
}

func network() infer.InferredResource {
	return inferx.Resource[NetworkArgs, Held](inferx.Meta{
		Token:       networkToken,
		Description: child + "The private network. It refuses to be deleted while it holds anything that the cluster did not make.",
	}, object[Held, *Held]{
		noun: "network",
		ensure: func(ctx context.Context, c call[Held]) error {
			return c.cloud.EnsureNetwork(ctx, c.ref, readNetwork(c.Inputs.Get("network")).IPRange, c.Inputs.Get("location").TextOr(""))
		},
		read:   func(ctx context.Context, c call[Held]) (bool, error) { return true, c.cloud.ReadNetwork(ctx, *c.ref) },
		remove: func(ctx context.Context, c call[Held]) error { return c.cloud.DeleteNetwork(ctx, *c.ref) },
	})
}
