package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

const clusterNodesToken = "index:ClusterNodes"

// child starts the description of a resource that only a component makes.
const child = "Internal: a child of `Cluster`, not for direct use. "

// ClusterNodes is the child of a cluster that owns its machines.
func ClusterNodes(cloudOf CloudOf) infer.InferredResource {
	return inferx.Resource[ClusterNodesArgs, ClusterNodesState](inferx.Meta{
		Token:       clusterNodesToken,
		Description: child + "It owns every node, so it alone orders the work on them and guards etcd's quorum.",
	}, clusterNodesResource{cloudOf})
}

// ClusterNodesArgs are the inputs of ClusterNodes: the cluster's, and what Intent saved.
type ClusterNodesArgs struct {
	ClusterArgs
	SecretsYAML string `pulumi:"secretsYaml" provider:"secret"`
	Owner       string `pulumi:"owner"`
	IntentToken string `pulumi:"intentToken"`
	Generation  int    `pulumi:"generation"`
	FormerNodes string `pulumi:"formerNodes"`

	SecretsGenerated *bool   `pulumi:"secretsGenerated,optional"`
	Rotations        *string `pulumi:"rotations,optional" provider:"secret"`

	Sizes map[string]string `pulumi:"sizes,optional"`
}

// Annotate describes the inputs.
func (c *ClusterNodesArgs) Annotate(a infer.Annotator) {
	a.Describe(&c.SecretsYAML, "The cluster's first secrets. Required. Changing it to another cluster's is an error.")
	a.Describe(&c.Rotations, describeRotations+" Defaults to none. Changing it brings every node to the newest.")
	a.Describe(&c.SecretsGenerated, "Whether `Secrets` drew `secretsYaml` itself. Other secrets then mean that it was replaced, and the first ones stay. Defaults to false. Changing it changes no machine.")
	a.Describe(&c.Sizes, "For a cluster in a cloud, the size of each node that is resized in place, by name. Defaults to none. Changing it for a node drains, stops, resizes and starts that node.")
	a.Describe(&c.Owner, "`Intent`'s `owner`. Required. Changing it does nothing: the first value stays.")
	a.Describe(&c.IntentToken, "`Intent`'s `token`. Required. Changing it rewrites the mark on each node, with no reboot.")
	a.Describe(&c.Generation, "`Intent`'s `generation`. Required. Changing it makes the next update look at the machines, even if no other input changed.")
	a.Describe(&c.FormerNodes, "`Intent`'s `formerNodes`. Required. Changing it changes where an update looks for nodes of this cluster to retire.")
}

// ClusterNodesState are the outputs of ClusterNodes.
type ClusterNodesState struct {
	Access
	HealthOutputs
	Record      string `pulumi:"record"`
	SecretsYAML string `pulumi:"secretsYaml,optional" provider:"secret"`
	Rotations   string `pulumi:"rotations,optional" provider:"secret"`
	// A failed update keeps its old inputs. These two are saved regardless, so
	// that they can be changed on a cluster that will never be healthy again.
	OnDestroy          string `pulumi:"onDestroy,optional"`
	DeletionProtection bool   `pulumi:"deletionProtection,optional"`
}

// Annotate describes the outputs.
func (c *ClusterNodesState) Annotate(a infer.Annotator) {
	a.Describe(&c.Record, "The pinned defaults and what was last read from each node, in the provider's own format. It holds no machine config.")
	a.Describe(&c.SecretsYAML, "The secrets that all machines had when an update last succeeded, which outlast a replaced `Secrets`.")
	a.Describe(&c.Rotations, "The `rotations` of the last update, even if that failed.")
	a.Describe(&c.OnDestroy, "The `onDestroy` of the last update, even if that failed.")
	a.Describe(&c.DeletionProtection, "The `deletionProtection` of the last update, even if that failed.")
}

type (
	nodesRequest         = inferx.Request[ClusterNodesState]
	nodesResponse        = inferx.Response[ClusterNodesState]
	clusterNodesResource struct{ cloudOf CloudOf }
)

func (clusterNodesResource) Check(ctx context.Context, in inferx.Input) {
	job := readJob(ctx, in)
	if tried, valid := CheckConfigs(in, job); valid {
		warn(ctx, FirewallWarnings(in, tried, job.Secrets, slices.Collect(maps.Keys(tried.Nodes))))
	}
	warn(ctx, specWarnings(in, job.Spec))
	warn(ctx, patchWarnings(job.Spec))
	if job.Secrets == nil {
		return
	}
	// Rotations that cannot be followed are for the update to report.
	if newest, err := newestSecrets(nodesRequest{Inputs: in, OldInputs: in}, job.Secrets); err == nil {
		warn(ctx, newest.ExpiryWarnings(time.Now()))
	}
}

// Diff reports changed inputs, and also work that none of them asks for: drift
// that a refresh found, an unfinished update, or a credential that is due.
func (r clusterNodesResource) Diff(ctx context.Context, req nodesRequest) bool {
	warnOfReplacedSecrets(ctx, req)
	job, err := jobOf(ctx, req)
	warn(ctx, endpointWarnings(req.Inputs, job.Spec, job.Record.Pins))
	if err != nil || job.Record.Unfinished || job.Previous == nil || job.Secrets.Lineage().Rotating() {
		return true
	}
	// Pulumi saves the new inputs even with no change, and the old may be the only copy.
	if secretsDiffer(req) && (req.State.SecretsYAML == "" || !secretsAreGenerated(req)) {
		return true
	}
	if fingerprint(*job.Previous) != fingerprint(job.Spec) || job.Spec.OnDestroy != cluster.OnDestroy(req.State.OnDestroy) ||
		job.Spec.DeletionProtection != req.State.DeletionProtection ||
		nodesAreSecret(req.Inputs.Get("nodes")) != nodesAreSecret(req.OldInputs.Get("nodes")) {
		return true
	}
	for _, name := range []string{"generation", "intentToken"} {
		if req.Inputs.Get(name).TextOr("") != req.OldInputs.Get(name).TextOr("") {
			return true
		}
	}
	forecast, err := reconcile.Preview(job)
	if err != nil || forecast.Pending {
		return true
	}
	access, err := req.State.renew(job, forecast.Pins, time.Now())
	if err != nil || access != req.State.Access {
		return true
	}
	// No update follows that would say this.
	warn(ctx, forecast.Standing)
	recallHealth(ctx, r.env(ctx, req), req, req.State.HealthOutputs)
	return false
}

func (r clusterNodesResource) Create(ctx context.Context, req nodesRequest) (nodesResponse, error) {
	warn(ctx, endpointWarnings(req.Inputs, readJob(ctx, req.Inputs).Spec, cluster.Pins{}))
	if !req.Preview {
		configOf(ctx).operation.CreateNodes(componentOf(req))
	}
	return r.Update(ctx, req)
}

func (r clusterNodesResource) Update(ctx context.Context, req nodesRequest) (nodesResponse, error) {
	job, err := jobOf(ctx, req)
	if err == nil {
		err = checkReplacedSecrets(req)
	}
	if err != nil {
		return nodesResponse{}, err
	}
	if req.Preview {
		recallHealth(ctx, r.env(ctx, req), req, req.State.HealthOutputs)
		access, err := previewNodes(ctx, req, job)
		if err == nil {
			warnOfMovedKubeconfig(ctx, req.State.Kubeconfig, access.Kubeconfig)
			warnOfNewKubernetesCA(ctx, req, job)
		}
		return respond(req, previewSecrets(req, job, access)), r.reword(ctx, req, err)
	}

	result, failure := reconcile.Up(ctx, r.env(ctx, req), job)
	if failure = r.reword(ctx, req, failure); failure == nil {
		// The last status stays on the resource's row.
		inferx.Log(ctx).Status(result.Health.Summary)
	}
	if failure != nil && !worthSaving(req, job, result) {
		return nodesResponse{}, withRenameAdvice(failure, job, result)
	}
	state, err := afterUpdate(req, job, result, failure != nil)
	if err != nil {
		return nodesResponse{}, errors.Join(failure, err)
	}
	warnOfMovedKubeconfig(ctx, req.State.Kubeconfig, state.Kubeconfig)
	return respond(req, state), inferx.Partial(failure)
}

// worthSaving reports whether a failed update saves its state.
func worthSaving(req nodesRequest, job reconcile.Job, result reconcile.Result) bool {
	switch {
	case result.Changed || result.Unlisted:
		return true
	case job.Creating:
		return false
	case string(job.Spec.OnDestroy) != req.State.OnDestroy || job.Spec.DeletionProtection != req.State.DeletionProtection:
		return true
	}
	// Saving tells the next update that this one was not killed. But it also saves
	// the new dependencies, and the old ones guard the VM of a node that is to go.
	for name, recorded := range job.Record.Nodes {
		if node := job.Spec.Nodes[name]; node.Address != recorded.Address || node.InstanceID != recorded.InstanceID {
			return false
		}
	}
	return true
}

// afterUpdate is the state to save, whether the update succeeded or not.
func afterUpdate(req nodesRequest, job reconcile.Job, result reconcile.Result, failed bool) (state ClusterNodesState, err error) {
	untouched, seen := failed && !result.Changed, result.Record
	if untouched && !result.Unlisted {
		result.Record = job.Record
	}
	if failed {
		result.Record.FailedIn, _ = req.Inputs.Get("generation").Int()
	}
	if state, err = observed(req.State, result); err != nil {
		return state, err
	}
	state.SecretsYAML, state.OnDestroy, state.DeletionProtection = secretsOf(req), string(job.Spec.OnDestroy), job.Spec.DeletionProtection
	rotations, err := rotationsOf(req)
	if state.Rotations = rotations.Encode(); err != nil {
		return state, err
	}
	switch rotating, working := job.Secrets.Lineage().Rotating(), workingCredentials(job, seen); {
	// A killed update may have moved the machines on, so credentials follow even if this one changed nothing.
	case untouched && (!rotating || working == job.Secrets.Lineage().Settled()):
		return state, nil
	case rotating && failed:
		if job.Secrets, err = job.Secrets.At(working); err != nil {
			return state, err
		}
	case rotating:
		state.SecretsYAML = job.Secrets.YAML()
	}
	state.Revision++
	state.Access, err = state.renew(job, result.Record.Pins, time.Now())
	return state, err
}

func withRenameAdvice(failure error, job reconcile.Job, result reconcile.Result) error {
	if !job.Creating || !result.Taken {
		return failure
	}
	return fmt.Errorf("%w\n\nIf this cluster was only renamed or given another parent, take that back and run `pulumi up`; then make the change with the `aliases` option. "+
		"If its state was lost, give its secretsYaml and set adopt to if-unchanged", failure)
}

func (r clusterNodesResource) Read(ctx context.Context, req nodesRequest) (nodesResponse, error) {
	job, err := jobOf(ctx, req)
	if err != nil {
		return nodesResponse{}, err
	}
	result, err := reconcile.Refresh(ctx, r.env(ctx, req), job)
	if err != nil {
		return nodesResponse{}, err
	}
	noteLook(ctx, req)
	if sizes := result.Health.Databases(); sizes != "" {
		inferx.Log(ctx).Status("etcd: " + sizes)
	}
	state, err := observed(req.State, result)
	state.HealthOutputs = refreshed(req.State.HealthOutputs, state.HealthOutputs)
	return respond(req, state), err
}

// jobOf joins a call's inputs and state. It does not judge the inputs again:
// those in state passed the check of their day, and must stay destroyable.
func jobOf(ctx context.Context, req nodesRequest) (job reconcile.Job, err error) {
	in := req.Inputs
	job = readJob(ctx, in)
	job.DefaultName, job.InCloud, job.Creating = req.Name, inCloud(req), req.State.Record == ""
	if job.Secrets == nil && !in.Get("secretsYaml").IsUnknown() {
		return job, in.Faults().Err()
	}
	if text := secretsOf(req); text != in.Get("secretsYaml").TextOr("") {
		if job.Secrets, err = parseSecrets(text); err != nil {
			return job, fmt.Errorf("read the stored secrets: %w", err)
		}
	}
	if job.Secrets != nil {
		if job.Secrets, err = newestSecrets(req, job.Secrets); err != nil {
			return job, err
		}
	}
	if renew, ok := configOf(ctx).handovers.renewals.Load(componentOf(req)); ok {
		job.RenewAutoscaled = renew.(RenewAutoscaled)
	}
	if req.OldInputs.Get("nodes").IsSet() {
		job.Previous = new(readSpec(req.OldInputs, job.Spec.FactoryHost))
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

	generation, _ := in.Get("generation").Int()
	saved, _ := req.OldInputs.Get("generation").Int()
	job.AfterKill = generation > max(saved, job.Record.FailedIn)+1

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
	} else if req.Inputs.Get("kubernetesEndpoint").HasSecret() || req.Inputs.Get("clusterName").HasSecret() || req.Inputs.Get("sizes").HasSecret() {
		response.Secret = []string{"record"}
	}
	return response
}
