package hetzner

import (
	"context"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// lastRestore stands for the last restore that ClusterNodes has carried out, or is empty.
func lastRestore(in inferx.Input) string {
	// readAutoscaler reports a record that cannot be read.
	record, _ := cluster.DecodeRecord(in.Get("record").TextOr(""))
	return record.Restored
}

// restartAfterRestore restarts the autoscaled servers' kubelets, once for each restore.
// State says so only afterwards, so the next update repeats what was cut short.
func restartAfterRestore(ctx context.Context, in inferx.Input, pools controllers.Pools, state *AutoscalerState) (err error) {
	job := resources.ReadSettings(ctx, in)
	if job.Record, err = cluster.DecodeRecord(in.Get("record").TextOr("")); err != nil || job.Record.Restored == state.Restored {
		return err
	}
	servers, err := pools.Cloud.AutoscaledAddresses(ctx, pools.Scope)
	if err == nil {
		err = reconcile.RestartPoolKubelets(ctx, pools.Env, job, servers)
	}
	if err == nil {
		state.Restored = job.Record.Restored
	}
	return err
}
