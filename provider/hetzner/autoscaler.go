package hetzner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

const autoscalerToken = "hetzner:Autoscaler"

func autoscaler() infer.InferredResource {
	return inferx.Resource[AutoscalerArgs, AutoscalerState](inferx.Meta{
		Token:       autoscalerToken,
		Description: child + "Runs the cluster autoscaler while a pool has `autoscale`, removes the servers that it never will, and says why the others are still there.",
	}, autoscalerResource{})
}

type (
	autoscalerRequest  = inferx.Request[AutoscalerState]
	autoscalerResponse = inferx.Response[AutoscalerState]
	autoscalerResource struct{}
)

func readAutoscaler(ctx context.Context, in inferx.Input) (deployment, controllers.Pools, error) {
	job := resources.ReadSettings(ctx, in)
	var err error
	if job.Record, err = cluster.DecodeRecord(in.Get("record").TextOr("")); err != nil {
		return deployment{}, controllers.Pools{}, err
	}
	return autoscalerOf(ctx, in, job, cluster.Credentials{})
}

// autoscalerOf gives new servers some of the job's CAs and tokens, or the newest if the credentials are zero.
func autoscalerOf(ctx context.Context, in inferx.Input, job reconcile.Job, credentials cluster.Credentials) (deployment, controllers.Pools, error) {
	settings, prefix := in.Get("autoscaler"), in.Get("name").TextOr("")
	own := map[string]string{}
	for name, image := range in.Get("poolImages").Entries() {
		own[name] = image.TextOr("")
	}
	plan, err := planAutoscaler(job, credentials, readWorkerPools(in.Get("workerPools"), in.Get("location").TextOr("")), prefix, in.Get("image").TextOr(""), own)
	plan.Goal.Flags, plan.Image = readFlags(settings), readAutoscalerImage(settings, job.Spec.KubernetesVersion)
	plan.Env = readAutoscalerEnv(settings)
	plan.Firewall, plan.SSHKey = in.Get("firewallId").TextOr(""), in.Get("sshKeyId").TextOr("")
	scaler := readDeployment(ctx, in, len(plan.Goal.Groups) > 0, func(access controllers.Access) controllers.Controller {
		plan := plan
		plan.Access = access
		return plan
	})
	return scaler, controllers.Pools{
		Cluster: clusterOf(ctx, in, job), Autoscaler: plan, Owner: job.Record.Owner, Rollout: job.Spec.Rollout, Settle: cluster.ChecksSettle,
		Cloud: clientOf(ctx), Scope: cloud.Scope{Prefix: prefix, Network: readID(in.Get("networkId"))},
	}, err
}

// triggered reports whether scaleDownTrigger has a text that was not yet acted on.
func triggered(req autoscalerRequest) bool {
	return triggerOf(req.Inputs) != "" && triggerOf(req.Inputs) != req.State.Trigger
}

func triggerOf(in inferx.Input) string {
	if text := in.Get("autoscaler").Get("scaleDownTrigger").TextOr(""); text != "" {
		return cluster.Digest(text)
	}
	return ""
}

// Check comes once ClusterNodes has succeeded or had nothing to do, and before any delete.
func (autoscalerResource) Check(ctx context.Context, in inferx.Input) {
	if record, err := cluster.DecodeRecord(in.Get("record").TextOr("")); err == nil {
		sessionOf(ctx).seen.record(in.Get("name").TextOr(""), record)
	}
}

// Delete is the first of a destroy, so a refusal here leaves all of state as it was.
func (autoscalerResource) Delete(ctx context.Context, req autoscalerRequest) error {
	if err := checkNotRenamed(ctx, readID(req.Inputs.Get("sshKeyId"))); err != nil {
		return err
	}
	sessionOf(ctx).seen.destroy(req.Inputs.Get("name").TextOr(""))
	inferx.Log(ctx).Info("The servers are deleted last, with the cluster's Sweep. An operation that does not delete that keeps them all.")
	return nil
}

func (autoscalerResource) Diff(ctx context.Context, req autoscalerRequest) bool {
	scaler, _, err := readAutoscaler(ctx, req.Inputs)
	// With no update to follow, the check is here for its warnings.
	return err != nil || scaler.differs(req.State.Deployed) || triggered(req) || lastRestore(req.Inputs) != req.State.Restored || checkPoolSettings(ctx, req) != nil
}

func (r autoscalerResource) Create(ctx context.Context, req autoscalerRequest) (autoscalerResponse, error) {
	req.State.Trigger = triggerOf(req.Inputs)
	return r.Update(ctx, req)
}

func (autoscalerResource) Update(ctx context.Context, req autoscalerRequest) (autoscalerResponse, error) {
	if err := checkPoolSettings(ctx, req); err != nil {
		return autoscalerResponse{}, err
	}
	if req.Preview {
		previewPools(ctx, req)
		return autoscalerResponse{}, checkShrink(req, lastSizes(req))
	}
	scaler, pools, err := readAutoscaler(ctx, req.Inputs)
	if err != nil {
		return autoscalerResponse{}, err
	}
	defer pools.Close()
	if err := beforeDeploying(ctx, req, pools); err != nil {
		return autoscalerResponse{}, err
	}
	state := req.State
	if state.Deployed = scaler.outcome(); scaler.untouched(req.State.Deployed) {
		state.Trigger, state.Restored = triggerOf(req.Inputs), lastRestore(req.Inputs)
		return respond(req, state), nil
	}

	// This comes first, so that no server is judged by a Node that the restore took away.
	if err = restartAfterRestore(ctx, req.Inputs, pools, &state); err == nil {
		err = scaler.apply(ctx, pools.Cluster)
	}
	if former, firewall := readID(req.OldInputs.Get("firewallId")), readID(req.Inputs.Get("firewallId")); err == nil && former != 0 && former != firewall {
		err = pools.Cloud.GuardAutoscaled(ctx, pools.Scope, former, firewall)
	}
	if err == nil {
		err = pools.Trim(ctx, triggered(req))
	}
	if err == nil {
		state.Trigger = triggerOf(req.Inputs)
		err = pools.AwaitMinimum(ctx)
	}
	if ctx.Err() == nil {
		_, failure := report(ctx, pools, &state)
		err = errors.Join(err, failure)
	}
	state.Pending = err != nil
	return respond(req, state), inferx.Partial(err)
}

// beforeDeploying notes that the cluster is complete, and holds a protected one
// to its size before the autoscaler hears of the new pools.
func beforeDeploying(ctx context.Context, req autoscalerRequest, pools controllers.Pools) error {
	if creating := !req.OldInputs.Get("name").IsSet(); creating {
		anchor := cloud.Ref{ID: readID(req.Inputs.Get("sshKeyId")), Name: pools.Scope.Prefix}
		if err := pools.Cloud.Complete(ctx, anchor, thisRun(ctx), sessionOf(ctx).seen.clusters()); err != nil {
			return err
		}
	}
	if protected, _ := req.Inputs.Get("deletionProtection").Bool(); !protected {
		return nil
	}
	servers, err := pools.Cloud.AutoscaledServers(ctx, pools.Scope)
	sizes := map[string]int{}
	for _, server := range servers {
		sizes[server.Group]++
	}
	return errors.Join(err, checkShrink(req, sizes))
}

func (autoscalerResource) Read(ctx context.Context, req autoscalerRequest) (autoscalerResponse, error) {
	scaler, pools, err := readAutoscaler(ctx, req.Inputs)
	if err != nil {
		return autoscalerResponse{}, err
	}
	defer pools.Close()
	state := req.State
	if scaler.untouched(state.Deployed) {
		return respond(req, state), nil
	}
	missing := scaler.wanted && scaler.refresh(ctx, pools.Cluster, "The autoscaler")
	overdue, err := report(ctx, pools, &state)
	for _, removal := range overdue {
		inferx.Log(ctx).Warn(fmt.Sprintf("The autoscaler will never remove %s: %s. `pulumi up` does.", removal.Name, removal.Why))
	}
	state.Pending = state.Pending || missing || len(overdue) > 0
	return respond(req, state), err
}

// report looks at the pools, says why their servers are there, and saves that.
func report(ctx context.Context, pools controllers.Pools, state *AutoscalerState) ([]autoscale.Removal, error) {
	world, err := pools.Look(ctx)
	if err != nil {
		return nil, err
	}
	found := autoscale.Explain(pools.Autoscaler.Goal, world)
	state.Pools = map[string]AutoscaledPool{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		pool := found[name]
		if text, routine := pool.Summary(name); !routine {
			inferx.Log(ctx).Warn(text)
		} else if text != "" {
			inferx.Log(ctx).Info(text)
		}
		servers := map[string]AutoscaledServer{}
		for server, finding := range pool.Servers {
			servers[server] = AutoscaledServer{Reason: string(finding.Reason), Message: finding.Message, Outdated: finding.Outdated}
		}
		state.Pools[name] = AutoscaledPool{Min: pool.Min, Max: pool.Max, Size: len(servers), Servers: servers}
	}
	return autoscale.Overdue(pools.Autoscaler.Goal, world), nil
}

func respond(req autoscalerRequest, state AutoscalerState) autoscalerResponse {
	response := autoscalerResponse{State: state}
	for _, p := range readWorkerPools(req.Inputs.Get("workerPools"), "") {
		if p.layoutHas(inferx.Input.HasSecret) {
			response.Secret = []string{"pools"}
		}
	}
	return response
}

// previewPools says which servers the update removes, as far as state can tell.
func previewPools(ctx context.Context, req autoscalerRequest) {
	const goes = " Their local data goes with them."
	declared := req.Inputs.Get("workerPools")
	for _, before := range readWorkerPools(req.OldInputs.Get("workerPools"), req.OldInputs.Get("location").TextOr("")) {
		in := declared.Get(before.Name)
		switch after := readPool(in, before.Name, req.Inputs.Get("location").TextOr("")); {
		case after.layoutHas(inferx.Input.HasUnknown) || req.Inputs.Get("location").IsUnknown():
		case !in.IsSet():
			inferx.Log(ctx).Warn("`pulumi up` will drain and delete every autoscaled server of pool " + before.Name + "." + goes)
		case len(without(before.Locations, after.Locations)) > 0:
			inferx.Log(ctx).Warn("`pulumi up` will drain and delete the servers of pool " + before.Name + " in the locations that it leaves." + goes)
		case after.Max < before.Max:
			inferx.Log(ctx).Warn("`pulumi up` will drain and delete any servers of pool " + before.Name + " above its new max." + goes)
		case after.Min < before.Min && !triggered(req):
			inferx.Log(ctx).Info("A lower min lets the autoscaler shrink pool " + before.Name + ", but does not make it. `pulumi up` will say why each server is still there.")
		}
	}
	if triggered(req) {
		inferx.Log(ctx).Warn("scaleDownTrigger changed, so `pulumi up` will delete idle autoscaled servers down to each min, and drain and delete the outdated ones." + goes)
	}
}
