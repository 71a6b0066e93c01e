package resources

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

const intentToken = "index:Intent"

// Intent is the child of a cluster that notes what is about to be done. Pulumi
// saves state only between calls, so a killed ClusterNodes leaves no trace itself.
func Intent() infer.InferredResource {
	return inferx.Resource[IntentArgs, IntentState](inferx.Meta{
		Token: intentToken,
		Description: child + "It saves what an update is about to do before any machine is touched, " +
			"so that a killed update can be reverted, and a killed create can be destroyed.",
	}, intentResource{})
}

// IntentArgs are the inputs of Intent.
type IntentArgs struct {
	Teardown
	Owner       string          `pulumi:"owner"`
	Fingerprint string          `pulumi:"fingerprint"`
	SecretsYAML string          `pulumi:"secretsYaml" provider:"secret"`
	Nodes       map[string]Node `pulumi:"nodes"`
	Rotations   *string         `pulumi:"rotations,optional" provider:"secret"`
}

// Annotate describes the inputs.
func (i *IntentArgs) Annotate(a infer.Annotator) {
	a.Describe(&i.Owner, "Stands for the component's URN in the mark on each node. Required. Changing it does nothing: the first value stays.")
	a.Describe(&i.Fingerprint, "A hash of what the cluster's inputs mean. Required. Changing it starts a new generation.")
	a.Describe(&i.SecretsYAML, "The cluster's secrets, with which a destroy reaches the machines. Required. Changing it changes no machine.")
	a.Describe(&i.Rotations, describeRotations+" Defaults to none. Changing it starts a new generation.")
	a.Describe(&i.Nodes, "The roles and addresses of the declared nodes. Required. Changing it adds the dropped ones to `formerNodes`.")
}

// IntentState are the outputs of Intent.
type IntentState struct {
	Owner       string `pulumi:"owner"`
	Token       string `pulumi:"token"`
	Generation  int    `pulumi:"generation"`
	FormerNodes string `pulumi:"formerNodes"`
	MayAdopt    bool   `pulumi:"mayAdopt,optional"`
}

// Annotate describes the outputs.
func (i *IntentState) Annotate(a infer.Annotator) {
	a.Describe(&i.Owner, "The owner in the mark on each node.")
	a.Describe(&i.Token, "A random value in the mark on each node, by which this resource tells its own nodes from a successor's. It grants no access.")
	a.Describe(&i.Generation, "Counts the changes of the cluster's inputs, from 1.")
	a.Describe(&i.FormerNodes, "The nodes that recent generations declared and this one does not, in the provider's own format.")
	a.Describe(&i.MayAdopt, "Whether any generation allowed adoption. Deleting this resource then leaves the machines by default.")
}

type intentResource struct{ inferx.StateOnly[IntentState] }

// Check has nothing to add: the component has checked these inputs.
func (intentResource) Check(context.Context, inferx.Input) {}

func (intentResource) Diff(ctx context.Context, req inferx.Request[IntentState]) bool {
	configOf(ctx).operation.KeepIntent(componentOf(req), req.State.Token)
	changed := func(name string) bool { return req.Inputs.Get(name).TextOr("") != req.OldInputs.Get(name).TextOr("") }
	return changed("fingerprint") || changed("rotations")
}

func (r intentResource) Create(ctx context.Context, req inferx.Request[IntentState]) (inferx.Response[IntentState], error) {
	req.State = IntentState{Owner: req.Inputs.Get("owner").TextOr(""), FormerNodes: "[]"}
	if !req.Preview {
		req.State.Token = newToken()
		configOf(ctx).operation.KeepIntent(componentOf(req), req.State.Token)
	}
	return r.Update(ctx, req)
}

func (intentResource) Update(_ context.Context, req inferx.Request[IntentState]) (updated inferx.Response[IntentState], err error) {
	former, err := decodeFormerNodes(req.State.FormerNodes)
	if err != nil {
		return updated, err
	}
	before, after := req.OldInputs.Get("nodes"), req.Inputs.Get("nodes")
	state := req.State
	state.Generation++
	state.MayAdopt = state.MayAdopt || AllowsAdoption(req.Inputs)
	state.FormerNodes = ""
	if !after.HasUnknown() {
		data, err := json.Marshal(former.advance(state.Generation, readNodes(before), readNodes(after)))
		if err != nil {
			return updated, fmt.Errorf("encode the former nodes: %w", err)
		}
		state.FormerNodes = string(data)
	}
	if before.HasSecret() || after.HasSecret() {
		updated.Secret = []string{"formerNodes"}
	}
	updated.State = state
	return updated, nil
}

// Delete resets the machines of a create that was killed before ClusterNodes was
// saved, and those that a killed rotation has put out of its reach. In a cloud, their
// servers are deleted instead.
func (intentResource) Delete(ctx context.Context, req inferx.Request[IntentState]) error {
	rotations, err := pki.ParseRotations(req.Inputs.Get("rotations").TextOr(""))
	if err != nil {
		return err
	}
	if left, ok := configOf(ctx).handovers.destroys.LoadAndDelete(componentOf(req)); ok {
		return finishDestroy(ctx, left.(nodesRequest), rotations)
	}
	spec := readTeardown(req.Inputs)
	spec.Nodes = readNodes(req.Inputs.Get("nodes"))
	if inCloud(req) || configOf(ctx).operation.IntentIsSpent(componentOf(req), req.State.Token, spec.Nodes) {
		return nil
	}
	former, err := decodeFormerNodes(req.State.FormerNodes)
	if err != nil {
		return err
	}
	secrets, err := parseSecrets(req.Inputs.Get("secretsYaml").TextOr(""))
	if err == nil {
		secrets, err = secrets.Follow(rotations)
	}
	if err != nil {
		return fmt.Errorf("read the stored secrets: %w", err)
	}
	_, err = reconcile.Destroy(ctx, envOf(ctx), reconcile.Job{
		Spec: spec, Secrets: secrets, DefaultName: req.Name, Former: former,
		Record: cluster.Record{Owner: req.State.Owner, IntentToken: req.State.Token, Adopted: req.State.MayAdopt},
	}, "")
	return err
}

// newToken draws the random part of a mark. It fits a cloud label too.
func newToken() string {
	var token [8]byte
	rand.Read(token[:])
	return hex.EncodeToString(token[:])
}
