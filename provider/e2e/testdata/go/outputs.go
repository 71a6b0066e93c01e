// Feeds a cluster's outputs, as they are, to the inputs that they are meant for.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/config"

	talos "github.com/talos-native/pulumi-talos-native/sdk/go/talosnative"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	settings := config.New(ctx, "")
	gate, err := talos.NewSecrets(ctx, "gate", nil)
	if err != nil {
		return err
	}
	// Unknown in the first preview, as a VM's address would be.
	address := func(key string) pulumi.StringOutput {
		return gate.ClusterId.ApplyT(func(string) string { return settings.Require(key) }).(pulumi.StringOutput)
	}
	patches := pulumi.Array{
		settings.RequireSecret("patch"),
		pulumi.Map{"machine": pulumi.Map{"kubelet": pulumi.Map{"extraConfig": pulumi.Map{"podPidsLimit": pulumi.Int(1000000)}}}},
	}

	cluster, err := talos.NewCluster(ctx, "home", &talos.ClusterArgs{
		TalosVersion:      pulumi.String("v1.13.9"),
		KubernetesVersion: pulumi.String("v1.36.3"),
		Rollout:           talos.RolloutArgs{MaxUnavailableWorkers: pulumi.Int(2)},
		Nodes: talos.NodeMap{
			"cp-1": talos.NodeArgs{Role: pulumi.String("controlplane"), Address: address("cp1")},
			"w-1": talos.NodeArgs{
				Role:        pulumi.String("worker"),
				Address:     address("w1"),
				InstallDisk: pulumi.String("/dev/sda"),
				Labels:      pulumi.StringMap{"diskType": pulumi.String("ssd")},
				Taints:      talos.TaintArray{talos.TaintArgs{Key: pulumi.String("slow"), Effect: pulumi.String("PreferNoSchedule")}},
				Patches:     patches,
			},
		},
	})
	if err != nil {
		return err
	}

	rendered := talos.GetMachineConfigOutput(ctx, talos.GetMachineConfigOutputArgs{
		SecretsYaml:        cluster.SecretsYaml,
		KubernetesEndpoint: cluster.KubernetesEndpoint,
		ConfigContract:     cluster.ConfigContract,
		ClusterName:        pulumi.String("home"),
		TalosVersion:       pulumi.String("v1.13.9"),
		KubernetesVersion:  pulumi.String("v1.36.3"),
		Name:               pulumi.String("w-2"),
		Node:               talos.NodeArgs{Role: pulumi.String("worker"), Address: address("w2"), InstallDisk: pulumi.String("/dev/sda")},
	})
	extra, err := talos.NewMachineConfigApply(ctx, "w-2", &talos.MachineConfigApplyArgs{
		Talosconfig:   cluster.Talosconfig,
		MachineConfig: rendered.MachineConfig(),
		Patches:       patches,
		Address:       address("w2"),
		OnDestroy:     talos.OnDestroyReset,
	})
	if err != nil {
		return err
	}

	// The types of the Kubernetes provider's Kubeconfig and ClusterIdentifier.
	var _, _ pulumi.StringPtrInput = cluster.Kubeconfig, cluster.ClusterId

	_, err = talos.NewClusterHealth(ctx, "health", &talos.ClusterHealthArgs{
		Talosconfig: cluster.Talosconfig,
		Nodes:       cluster.Nodes,
		Triggers:    pulumi.Array{cluster.Revision, extra.ConfigHash},
	})
	return err
}
