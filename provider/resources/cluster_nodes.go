package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

const clusterNodesToken = "index:ClusterNodes"

// ClusterNodes is the child of a cluster that owns its machines.
func ClusterNodes() infer.InferredResource {
	return inferx.Resource[ClusterNodesArgs, ClusterNodesState](inferx.Meta{
		Token:       clusterNodesToken,
		Description: "A child of `Cluster`, not for direct use. It owns every node, so it alone orders the work on them and guards etcd's quorum.",
	}, clusterNodesResource{})
}

// ClusterNodesArgs are the inputs of ClusterNodes: the cluster's, and what Intent saved.
type ClusterNodesArgs struct {
	ClusterArgs
	SecretsYAML string `pulumi:"secretsYaml" provider:"secret"`
	Owner       string `pulumi:"owner"`
	IntentToken string `pulumi:"intentToken"`
	Generation  int    `pulumi:"generation"`
	FormerNodes string `pulumi:"formerNodes"`
}

// Annotate describes the inputs.
func (c *ClusterNodesArgs) Annotate(a infer.Annotator) {
	a.Describe(&c.SecretsYAML, "The cluster's secrets. Required. It is write-once: changing it is an error.")
	a.Describe(&c.Owner, "`Intent`'s `owner`. Required. Changing it does nothing: the first value stays.")
	a.Describe(&c.IntentToken, "`Intent`'s `token`. Required. Changing it rewrites the mark on each node, with no reboot.")
	a.Describe(&c.Generation, "`Intent`'s `generation`. Required. Changing it makes the next update look at the machines, even if no other input changed.")
	a.Describe(&c.FormerNodes, "`Intent`'s `formerNodes`. Required. Changing it changes where an update looks for nodes of this cluster to retire.")
}

// ClusterNodesState are the outputs of ClusterNodes.
type ClusterNodesState struct {
	Access
	HealthOutputs
	Record string `pulumi:"record"`
	// A failed update keeps its old inputs. These two are saved regardless, so
	// that they can be changed on a cluster that will never be healthy again.
	OnDestroy          string `pulumi:"onDestroy,optional"`
	DeletionProtection bool   `pulumi:"deletionProtection,optional"`
}

// Annotate describes the outputs.
func (c *ClusterNodesState) Annotate(a infer.Annotator) {
	a.Describe(&c.Record, "The pinned defaults and what was last read from each node, in the provider's own format. It holds no machine config.")
	a.Describe(&c.OnDestroy, "The `onDestroy` of the last update, even if that failed.")
	a.Describe(&c.DeletionProtection, "The `deletionProtection` of the last update, even if that failed.")
}

type (
	nodesRequest         = inferx.Request[ClusterNodesState]
	nodesResponse        = inferx.Response[ClusterNodesState]
	clusterNodesResource struct{}
)

func (clusterNodesResource) Check(ctx context.Context, in inferx.Input) {
	job := checkCluster(ctx, in)
	warn(ctx, specWarnings(in, job.Spec))
	warn(ctx, patchWarnings(job.Spec))
	if job.Secrets != nil {
		warn(ctx, job.Secrets.ExpiryWarnings(time.Now()))
	}
}

// Diff reports changed inputs, and also work that none of them asks for: drift
// that a refresh found, an unfinished update, or a credential that is due.
func (clusterNodesResource) Diff(ctx context.Context, req nodesRequest) bool {
	job, err := jobOf(ctx, req)
	if err != nil || job.Record.Unfinished {
		return true
	}
	previous := readSpec(req.OldInputs, job.Spec.FactoryHost)
	if fingerprint(previous) != fingerprint(job.Spec) || job.Spec.OnDestroy != cluster.OnDestroy(req.State.OnDestroy) ||
		job.Spec.DeletionProtection != req.State.DeletionProtection ||
		nodesAreSecret(req.Inputs.Get("nodes")) != nodesAreSecret(req.OldInputs.Get("nodes")) {
		return true
	}
	for _, name := range []string{"generation", "intentToken"} {
		if req.Inputs.Get(name).TextOr("") != req.OldInputs.Get(name).TextOr("") {
			return true
		}
	}
	forecast, err := reconcile.Preview(job, &previous)
	if err != nil || forecast.Pending {
		return true
	}
	access, err := req.State.renew(job, forecast.Pins, time.Now())
	return err != nil || access != req.State.Access
}

func (r clusterNodesResource) Create(ctx context.Context, req nodesRequest) (nodesResponse, error) {
	return r.Update(ctx, req)
}

func (clusterNodesResource) Update(ctx context.Context, req nodesRequest) (nodesResponse, error) {
	job, err := jobOf(ctx, req)
	if err != nil {
		return nodesResponse{}, err
	}
	if req.Preview {
		access, err := previewNodes(ctx, req, job)
		return respond(req, ClusterNodesState{Access: access}), err
	}

	result, failure := reconcile.Up(ctx, envOf(ctx), job)
	if failure == nil {
		// The last status stays on the resource's row.
		inferx.Log(ctx).Status(result.Health.Summary)
	}
	state, err := observed(req.State, result)
	if err != nil {
		return nodesResponse{}, errors.Join(failure, err)
	}
	state.OnDestroy, state.DeletionProtection = string(job.Spec.OnDestroy), job.Spec.DeletionProtection
	exists := req.State.Record != ""
	teardownChanged := state.OnDestroy != req.State.OnDestroy || state.DeletionProtection != req.State.DeletionProtection
	if worthSaving := result.Changed || exists && teardownChanged; failure != nil && !worthSaving {
		// A plain error also keeps the old dependencies in state, and with them
		// the servers of nodes that were to be dropped.
		return nodesResponse{}, failure
	}
	state.Revision++
	state.Access, err = state.renew(job, result.Record.Pins, time.Now())
	return respond(req, state), inferx.Partial(errors.Join(failure, err))
}

func (clusterNodesResource) Read(ctx context.Context, req nodesRequest) (nodesResponse, error) {
	job, err := jobOf(ctx, req)
	if err != nil {
		return nodesResponse{}, err
	}
	result, err := reconcile.Refresh(ctx, envOf(ctx), job)
	if err != nil {
		return nodesResponse{}, err
	}
	state, err := observed(req.State, result)
	return respond(req, state), err
}

func (clusterNodesResource) Delete(ctx context.Context, req nodesRequest) error {
	job, err := jobOf(ctx, req)
	if err != nil {
		return err
	}
	job.Spec.OnDestroy, job.Spec.DeletionProtection = cluster.OnDestroy(req.State.OnDestroy), req.State.DeletionProtection
	_, err = reconcile.Destroy(ctx, envOf(ctx), job)
	return err
}

// jobOf joins a call's inputs and state. It does not judge the inputs again:
// those in state passed the check of their day, and must stay destroyable.
func jobOf(ctx context.Context, req nodesRequest) (job reconcile.Job, err error) {
	in := req.Inputs
	job = readJob(ctx, in)
	job.DefaultName = req.Name
	if job.Secrets == nil && !in.Get("secretsYaml").IsUnknown() {
		return job, in.Faults().Err()
	}
	if stored, ok := req.OldInputs.Get("secretsYaml").Text(); ok {
		if err := checkSameSecrets(stored, in.Get("secretsYaml")); err != nil {
			return job, err
		}
	}

	job.Record = cluster.Record{NodesToken: newToken()}
	if req.State.Record != "" {
		if job.Record, err = cluster.DecodeRecord(req.State.Record); err != nil {
			return job, err
		}
	}
	job.Record.Owner = cmp.Or(job.Record.Owner, in.Get("owner").TextOr(""))
	// A refresh or a destroy after a failed update gets that update's old inputs.
	if job.Record.IntentToken == "" || req.OldInputs.Get("intentToken").IsSet() {
		job.Record.IntentToken = in.Get("intentToken").TextOr(job.Record.IntentToken)
	}

	former, err := decodeFormerNodes(in.Get("formerNodes").TextOr("[]"))
	job.Former = former
	return job, err
}

// observed is the state with what a run of the reconciler has read back.
func observed(state ClusterNodesState, result reconcile.Result) (ClusterNodesState, error) {
	record, err := result.Record.Encode()
	if err != nil {
		return state, fmt.Errorf("save the cluster's state: %w", err)
	}
	state.Record, state.HealthOutputs = record, outputsOf(result.Health)
	return state, nil
}

func respond(req nodesRequest, state ClusterNodesState) nodesResponse {
	response := nodesResponse{ID: state.ClusterID, State: state}
	if nodesAreSecret(req.Inputs.Get("nodes")) {
		response.Secret = append([]string{"record", "kubernetesEndpoint"}, healthOutputs...)
	} else if req.Inputs.Get("kubernetesEndpoint").HasSecret() || req.Inputs.Get("clusterName").HasSecret() {
		response.Secret = []string{"record"}
	}
	return response
}
