// A Talos cluster: control planes behind a shared address, and workers.
package main

import (
	"cmp"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	"github.com/talos-native/pulumi-talos-native/sdk/go/talosnative"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	settings := config.New(ctx, "")
	// Each maps a node's name to its address.
	var controlPlanes, workers map[string]string
	settings.RequireObject("controlPlanes", &controlPlanes)
	settings.RequireObject("workers", &workers)
	// A free address on the control planes' network, and their link to that network.
	vip := settings.Require("vip")
	link := cmp.Or(settings.Get("link"), "enp0s3")
	// Set it to false and run `pulumi up` before a destroy.
	protected := settings.Get("deletionProtection") != "false"

	nodes := talosnative.NodeMap{}
	for name, address := range controlPlanes {
		nodes[name] = talosnative.NodeArgs{Role: pulumi.String("controlplane"), Address: pulumi.String(address)}
	}
	for name, address := range workers {
		nodes[name] = talosnative.NodeArgs{Role: pulumi.String("worker"), Address: pulumi.String(address)}
	}

	cluster, err := talosnative.NewCluster(ctx, "home", &talosnative.ClusterArgs{
		TalosVersion:       pulumi.String("v1.13.9"),
		KubernetesVersion:  pulumi.String("v1.36.3"),
		DeletionProtection: pulumi.Bool(protected),
		KubernetesEndpoint: pulumi.String(vip),
		ControlPlanePatches: pulumi.Array{
			pulumi.ToMap(map[string]any{"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": vip, "link": link}),
		},
		Nodes: nodes,
	})
	if err != nil {
		return err
	}

	ctx.Export("kubeconfig", cluster.Kubeconfig)
	ctx.Export("talosconfig", cluster.Talosconfig)
	ctx.Export("summary", cluster.Summary)
	return nil
}
