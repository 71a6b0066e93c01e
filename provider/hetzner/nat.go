package hetzner

import "github.com/pulumi/pulumi-go-provider/infer"

// NATSettings choose the way out for servers that have no public address.
type NATSettings struct {
	ServerType *string `pulumi:"serverType,optional"`
	Location   *string `pulumi:"location,optional"`
	GatewayIP  *string `pulumi:"gatewayIp,optional"`
}

// Annotate describes the settings.
func (n *NATSettings) Annotate(a infer.Annotator) {
	const swaps = " Changing it makes a new gateway, with another public address, and cuts the connections that go through the old one."
	a.Describe(&n, "A gateway that the provider runs, by its `serverType`, or one of your own, by its `gatewayIp`.")
	a.Describe(&n.ServerType, "The gateway's server type, such as `cx23`. Required, unless `gatewayIp` is given."+swaps)
	a.Describe(&n.Location, "The gateway's location. Defaults to the cluster's `location`."+swaps)
	a.Describe(&n.GatewayIP, "The private address of a gateway that you run in the cluster's network. Defaults to none. Changing it moves the network's default route.")
}
