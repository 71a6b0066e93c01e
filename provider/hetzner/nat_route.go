package hetzner

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const routeToken = "hetzner:NatRoute"

// RouteArgs are the inputs of NatRoute.
type RouteArgs struct {
	Owned
	Prefix    string `pulumi:"prefix"`
	NetworkID string `pulumi:"networkId"`
	GatewayIP string `pulumi:"gatewayIp"`
}

// Annotate describes the inputs.
func (r *RouteArgs) Annotate(a infer.Annotator) {
	a.Describe(&r.Prefix, handed("What begins the name of each of the cluster's node groups", "does nothing"))
	a.Describe(&r.NetworkID, handed("The cluster's network", "gives the other the route"))
	a.Describe(&r.GatewayIP, handed("The gateway's private address", "moves the route"))
}

// RouteState are the outputs of NatRoute.
type RouteState struct {
	Held
	Router string `pulumi:"router"`
}

// Annotate describes the outputs.
func (r *RouteState) Annotate(a infer.Annotator) {
	a.Describe(&r.Router, "The network's first address, to which a server hands what the route carries.")
}

type routeCall = call[RouteState]

func natRoute() infer.InferredResource {
	return inferx.Resource[RouteArgs, RouteState](inferx.Meta{
		Token:       routeToken,
		Description: child + "The network's default route, to the gateway. It refuses to be deleted while a server of the cluster has no public address.",
	}, object[RouteState, *RouteState]{
		noun:   "route",
		wanted: func(in inferx.Input) any { return wantedRoute(in) },
		ensure: func(ctx context.Context, c routeCall) error {
			want := wantedRoute(c.Inputs)
			want.Former = wantedRoute(c.OldInputs).Gateway
			router, err := c.cloud.EnsureRoute(ctx, want)
			if err == nil {
				c.ref.ID, c.State.Router = want.Network, router
			}
			return err
		},
		read: func(ctx context.Context, c routeCall) (bool, error) {
			return c.cloud.ReadRoute(ctx, wantedRoute(c.Inputs))
		},
		remove: func(ctx context.Context, c routeCall) error {
			if !leftTheProgram(ctx, c.ref.Name) {
				return nil
			}
			return c.cloud.DeleteRoute(ctx, c.ref.Owner, cloud.Scope{Prefix: c.Inputs.Get("prefix").TextOr(""), Network: wantedRoute(c.Inputs).Network})
		},
		dropped: func(ctx context.Context, c routeCall) (bool, error) { return leftTheProgram(ctx, c.ref.Name), nil },
	})
}

func wantedRoute(in inferx.Input) cloud.Route {
	return cloud.Route{Network: readID(in.Get("networkId")), Owner: in.Get("owner").TextOr(""), Gateway: in.Get("gatewayIp").TextOr("")}
}
