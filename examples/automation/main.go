// Creates a Talos cluster, adds workers and destroys it again, through Pulumi's
// Automation API. It wipes the machines that it is given.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optdestroy"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optup"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/talos-native/pulumi-talos-native/sdk/go/talosnative"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: go run . CONTROL-PLANE-ADDRESS WORKER-ADDRESS...")
		os.Exit(2)
	}
	// On Ctrl-C, Pulumi saves how far it got. The next run goes on from there.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1], os.Args[2:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, controlPlane string, workers []string) error {
	stack, err := auto.UpsertStackInlineSource(ctx, "dev", "talos-automation", program(controlPlane, nil))
	if err != nil {
		return fmt.Errorf("select the stack: %w", err)
	}

	fmt.Println("==> Creating a cluster of one node")
	if err := up(ctx, stack); err != nil {
		return fmt.Errorf("create the cluster: %w", err)
	}

	fmt.Println("==> Adding the workers")
	stack.Workspace().SetProgram(program(controlPlane, workers))
	if err := up(ctx, stack); err != nil {
		return fmt.Errorf("add the workers: %w", err)
	}

	fmt.Println("==> Destroying the cluster")
	if _, err := stack.Destroy(ctx, optdestroy.ProgressStreams(os.Stdout), optdestroy.SuppressOutputs(), optdestroy.Remove()); err != nil {
		return fmt.Errorf("destroy the cluster: %w", err)
	}
	return nil
}

// up prints what the provider does to each node, as it happens.
func up(ctx context.Context, stack auto.Stack) error {
	result, err := stack.Up(ctx, optup.ProgressStreams(os.Stdout), optup.SuppressOutputs())
	if err != nil {
		return err
	}
	fmt.Println("==>", result.Outputs["summary"].Value)
	return nil
}

func program(controlPlane string, workers []string) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		nodes := talosnative.NodeMap{
			"cp-1": talosnative.NodeArgs{Role: pulumi.String("controlplane"), Address: pulumi.String(controlPlane)},
		}
		for i, address := range workers {
			nodes[fmt.Sprintf("w-%d", i+1)] = talosnative.NodeArgs{Role: pulumi.String("worker"), Address: pulumi.String(address)}
		}
		cluster, err := talosnative.NewCluster(ctx, "scratch", &talosnative.ClusterArgs{
			TalosVersion:      pulumi.String("v1.13.9"),
			KubernetesVersion: pulumi.String("v1.36.3"),
			Nodes:             nodes,
		})
		if err != nil {
			return err
		}
		ctx.Export("kubeconfig", cluster.Kubeconfig)
		ctx.Export("summary", cluster.Summary)
		return nil
	}
}
