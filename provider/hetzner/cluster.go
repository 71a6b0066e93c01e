package hetzner

import (
	"context"
	"maps"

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
	if path := d.unknownLayout(); path != "" {
		inferx.Log(ctx).Warn(path + " is not known yet, and it decides which resources the cluster has. So this preview leaves them all out, " +
			"and shows any that exist as deleted. `pulumi up` waits for the value, and keeps what is still declared.")
		return inferx.AllUnknown[ClusterOutputs](), nil
	}

	c := &construction{declaration: d, parent: parent}
	var err error
	if c.secretsYAML, err = resources.ConstructSecrets(parent, in, d.spec); err != nil {
		return property.Map{}, err
	}
	for _, stage := range []func() error{c.makeAnchor, c.makeGround, c.makeSweep, c.makeImageAndBalancer, c.makeServers} {
		if err := stage(); err != nil {
			return property.Map{}, err
		}
	}
	settings := c.settings()
	outputs, nodes, err := resources.ConstructNodes(ctx, parent, inferx.NewInput(property.NewMap(with(settings, values{"nodes": c.nodes()}))), c.secretsYAML)
	if err != nil {
		return property.Map{}, err
	}
	if err := c.assignFloatingIPs(nodes); err != nil {
		return property.Map{}, err
	}
	pools, err := c.makeControllers(inferx.NewInput(property.NewMap(with(settings, values{"secretsYaml": c.secretsYAML}))), nodes)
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
