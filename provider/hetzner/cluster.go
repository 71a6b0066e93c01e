package hetzner

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// Cluster is the component that makes a cluster and its servers on Hetzner Cloud.
func Cluster() infer.InferredComponent {
	return inferx.Component[ClusterArgs, ClusterOutputs](inferx.Meta{
		Token: "hetzner:Cluster",
		Description: "A Talos Linux Kubernetes cluster on Hetzner Cloud, with its image, network, firewall, load balancer, servers, cloud controller manager and autoscaler. " +
			"It needs only an API token. A preview calls no API, and a destroy leaves nothing that bills but volumes.",
	}, construct)
}

type values = map[string]property.Value

func construct(ctx context.Context, parent *inferx.Parent, in inferx.Input) (property.Map, error) {
	d := declare(ctx, in)
	if err := in.Faults().Err(); err != nil {
		return property.Map{}, err
	}
	if parent.DeletedWith {
		return property.Map{}, errors.New("deletedWith cannot be used on a hetzner:Cluster or its parents: a destroy would leave the servers billing, " +
			"and a replacement of that resource would build a second cluster. Remove the option; to keep the servers in a destroy, set onDestroy to leave")
	}

	c := &construction{declaration: d, parent: parent, unknown: d.unknownLayout(), token: clientOf(ctx).Token}
	secrets, err := resources.ConstructSecrets(parent, in, d.spec)
	if err != nil {
		return property.Map{}, err
	}
	c.secretsYAML = secrets.YAML
	if err := c.makeAnchor(); err != nil {
		return property.Map{}, err
	}
	sessionOf(ctx).seen.declare(c.prefix, slices.Concat(c.serverNames(), c.routeNames(), c.sharedIPNames()))
	if images, known := c.imageNames(); known {
		sessionOf(ctx).seen.declareImages(c.prefix, images)
	}
	stages := []func() error{c.makeGround, c.makePlaces, c.makeSweep, c.makeNAT, c.makeImagesAndBalancer, c.makeServers}
	if c.unknown != "" {
		inferx.Log(ctx).Warn(c.unknown + " is not known yet, and it decides which servers the cluster has. This preview keeps those that exist. " +
			"`pulumi up` waits for the value, and may then create servers, or drain and delete some.")
		stages = []func() error{c.makeGround, c.makeSweep, c.recallServers, c.makePlaces, c.makeNAT, c.makeImagesAndBalancer, c.makeServers}
	}
	for _, stage := range stages {
		if err := stage(); err != nil {
			return property.Map{}, err
		}
	}
	settings := c.settings()
	renew := c.renewAutoscaled(inferx.NewInput(property.NewMap(settings)))
	outputs, nodes, err := resources.ConstructNodes(ctx, parent, inferx.NewInput(property.NewMap(c.withSizes(with(settings, values{"nodes": c.nodes()})))), secrets, renew)
	if err != nil {
		return property.Map{}, err
	}
	if err := c.finishAdoption(ctx, nodes); err != nil {
		return property.Map{}, err
	}
	if err := c.removeStrays(ctx, nodes); err != nil {
		return property.Map{}, err
	}
	if err := c.assignFloatingIPs(nodes); err != nil {
		return property.Map{}, err
	}
	pools, err := c.makeControllers(inferx.NewInput(property.NewMap(with(settings, values{"secretsYaml": outputs.Get("secretsYaml")}))), nodes)
	for name, address := range with(values{"natAddress": c.natAddress, "sharedIp": c.sharedIP()}) {
		outputs = outputs.Set(name, address)
	}
	return outputs.Set("servers", c.serverInfos()).Set("networkId", c.networkID).Set("autoscaledPools", pools), err
}

// with gives the union of some inputs, without those that are absent.
func with(sets ...values) values {
	union := values{}
	for _, set := range sets {
		maps.Copy(union, set)
	}
	maps.DeleteFunc(union, func(_ string, value property.Value) bool { return value.IsNull() })
	return union
}

func texts(list []string) property.Value {
	items := make([]property.Value, len(list))
	for i, text := range list {
		items[i] = property.New(text)
	}
	return property.New(property.NewArray(items))
}
