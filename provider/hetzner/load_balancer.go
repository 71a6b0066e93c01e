package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

const loadBalancerToken = "hetzner:LoadBalancer"

// LoadBalancerSettings shape the load balancer of the Kubernetes API.
type LoadBalancerSettings struct {
	Type        *string      `pulumi:"type,optional"`
	Algorithm   *string      `pulumi:"algorithm,optional"`
	HealthCheck *HealthCheck `pulumi:"healthCheck,optional"`
	Public      *bool        `pulumi:"public,optional"`
}

const balancerChange = " Changing it updates the load balancer in place."

// Annotate describes the settings.
func (l *LoadBalancerSettings) Annotate(a infer.Annotator) {
	a.Describe(&l, "The load balancer in front of the control planes. Nodes always reach the Kubernetes API at its private address.")
	a.Describe(&l.Type, "Hetzner's load balancer type. Defaults to `lb11`."+balancerChange)
	a.Describe(&l.Algorithm, "`round_robin` or `least_connections`. Defaults to `round_robin`."+balancerChange)
	a.Describe(&l.HealthCheck, "How it finds that a control plane is down. Defaults to a connection every 5 seconds."+balancerChange)
	a.Describe(&l.Public, "Whether it has a public address, which no firewall can guard. "+
		"Defaults to true, or to false if `firewall.kubernetesApiSources` is set or `access` is private. Changing it also moves the default `kubeconfigEndpoint`.")
}

// HealthCheck is a load balancer's probe of its targets.
type HealthCheck struct {
	Interval *string `pulumi:"interval,optional"`
	Timeout  *string `pulumi:"timeout,optional"`
	Retries  *int    `pulumi:"retries,optional"`
}

// Annotate describes the probe.
func (h *HealthCheck) Annotate(a infer.Annotator) {
	a.Describe(&h, "A TCP connection to each control plane's Kubernetes API.")
	a.Describe(&h.Interval, "The time between probes, from `3s` to `60s`. Defaults to `5s`."+balancerChange)
	a.Describe(&h.Timeout, "How long a probe may take, from `1s` to `interval`. Defaults to `3s`."+balancerChange)
	a.Describe(&h.Retries, "How many probes in a row mark a control plane as down or up, from 1 to 5. Defaults to 2."+balancerChange)
}

// readBalancer reads all but Public and Network, which depend on other inputs.
func readBalancer(in inferx.Input) cloud.Balancer {
	check := in.Get("healthCheck")
	balancer := cloud.Balancer{
		Type:      cmp.Or(inferx.Parse(in.Get("type"), parseName), "lb11"),
		Algorithm: cmp.Or(resources.ReadChoice(in.Get("algorithm"), "round_robin", "least_connections"), "round_robin"),
		Interval:  cmp.Or(inferx.Parse(check.Get("interval"), secondsFrom(3)), 5*time.Second),
		Timeout:   cmp.Or(inferx.Parse(check.Get("timeout"), secondsFrom(1)), 3*time.Second),
		Retries:   2,
	}
	if retries, known := check.Get("retries").Int(); known && (retries < 1 || retries > 5) {
		check.Get("retries").Failf("Hetzner takes 1 to 5")
	} else if known {
		balancer.Retries = retries
	}
	if balancer.Timeout > balancer.Interval && !check.HasUnknown() {
		check.Get("timeout").Failf("it is longer than the interval; shorten it, or lengthen interval")
	}
	return balancer
}

// secondsFrom parses whole seconds up to a minute, with or without a unit.
func secondsFrom(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		duration, _ := resources.ParseDuration(text)
		if seconds, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16); err == nil {
			duration = time.Duration(seconds) * time.Second
		}
		if duration < least*time.Second || duration > time.Minute || duration%time.Second != 0 {
			return 0, fmt.Errorf("%q is outside what Hetzner takes; give whole seconds from %ds to 60s", text, least)
		}
		return duration, nil
	}
}

// LoadBalancerArgs are the inputs of LoadBalancer.
type LoadBalancerArgs struct {
	Owned
	Location     string                `pulumi:"location"`
	NetworkID    string                `pulumi:"networkId"`
	Public       bool                  `pulumi:"public"`
	LoadBalancer *LoadBalancerSettings `pulumi:"loadBalancer,optional"`
}

// Annotate describes the inputs.
func (l *LoadBalancerArgs) Annotate(a infer.Annotator) {
	a.Describe(&l.Location, handed("Where it is made", "does nothing"))
	a.Describe(&l.NetworkID, handed("The cluster's network", "attaches it to the other"))
	a.Describe(&l.Public, handed("Whether it has a public address", "turns that on or off"))
	a.Describe(&l.LoadBalancer, describeBalancer)
}

// Addressed are the outputs of a load balancer or a server.
type Addressed struct {
	Held
	PublicAddress  string `pulumi:"publicAddress"`
	PrivateAddress string `pulumi:"privateAddress"`
}

// Annotate describes the outputs.
func (l *Addressed) Annotate(a infer.Annotator) {
	a.Describe(&l.PublicAddress, "Its public IPv4 address, or empty.")
	a.Describe(&l.PrivateAddress, "Its address in the cluster's network.")
}

func wantedBalancer(in inferx.Input) cloud.Balancer {
	balancer := readBalancer(in.Get("loadBalancer"))
	balancer.Public, _ = in.Get("public").Bool()
	balancer.Network = readID(in.Get("networkId"))
	return balancer
}

func loadBalancer() infer.InferredResource {
	return inferx.Resource[LoadBalancerArgs, Addressed](inferx.Meta{
		Token: loadBalancerToken, Description: child + "The load balancer of the Kubernetes API.",
	}, object[Addressed, *Addressed]{
		noun:   "load balancer",
		wanted: func(in inferx.Input) any { return wantedBalancer(in) },
		ensure: func(ctx context.Context, c call[Addressed]) error {
			addresses, err := c.cloud.EnsureLoadBalancer(ctx, c.ref, wantedBalancer(c.Inputs), c.Inputs.Get("location").TextOr(""))
			if err == nil {
				c.State.PublicAddress, c.State.PrivateAddress = addresses.Public, addresses.Private
			}
			return err
		},
		read: func(ctx context.Context, c call[Addressed]) (bool, error) {
			return c.cloud.ReadLoadBalancer(ctx, *c.ref, wantedBalancer(c.Inputs))
		},
		remove: func(ctx context.Context, c call[Addressed]) error { return c.cloud.DeleteLoadBalancer(ctx, *c.ref) },
	})
}
