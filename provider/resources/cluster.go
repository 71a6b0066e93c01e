package resources

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/operation"
)

const clusterToken = "index:Cluster"

// Cluster is the component that turns machines into a cluster.
func Cluster() infer.InferredComponent {
	return inferx.Component[ClusterArgs, ClusterOutputs](inferx.Meta{
		Token: clusterToken,
		Description: "A Talos Linux Kubernetes cluster on machines that you provide. " +
			"It configures machines that wait in maintenance mode, bootstraps etcd once and waits for health. Each later update brings the machines to what is declared. " +
			"No change of input replaces the cluster, and a preview opens no connection.",
	}, ConstructCluster)
}

// ClusterArgs are the inputs of Cluster.
type ClusterArgs struct {
	Settings
	Nodes map[string]Node `pulumi:"nodes"`
}

// Annotate describes the inputs.
func (c *ClusterArgs) Annotate(a infer.Annotator) {
	a.Describe(&c.Nodes, "The machines, by name: at least one control plane, and at most 5,000 nodes. Required. "+
		"Changing it joins the added nodes, and drains, resets and removes the dropped ones.")
}

// ClusterOutputs are the outputs of every kind of cluster.
type ClusterOutputs struct {
	Access
	SecretsYAML string                `pulumi:"secretsYaml" provider:"secret"`
	Nodes       map[string]Node       `pulumi:"nodes" state:"omit"`
	NodeStatus  map[string]NodeStatus `pulumi:"nodeStatus" state:"omit"`
	Summary     string                `pulumi:"summary" state:"omit"`
}

// Annotate describes the outputs.
func (c *ClusterOutputs) Annotate(a infer.Annotator) {
	a.Describe(&c.SecretsYAML, describeSecretsYAML+" It follows each rotation.")
	a.Describe(&c.Nodes, "The declared nodes without their patches, as `ClusterHealth` takes them.")
	a.Describe(&c.NodeStatus, describeNodeStatus+" After a `pulumi refresh` it follows on the next `pulumi up`.")
	a.Describe(&c.Summary, "One line on what was last read from the nodes of `nodeStatus`: their health, their versions and any pending reboots. It is for people, and its words may change.")
}

// ConstructCluster makes a cluster's three children from the inputs that
// ClusterArgs declares, and returns its ClusterOutputs. It makes none if the
// inputs have a fault. Each child is saved before the next starts, so the
// secrets and the list of nodes are in state before any machine is touched.
func ConstructCluster(ctx context.Context, parent *inferx.Parent, in inferx.Input) (property.Map, error) {
	spec := checkCluster(ctx, in).Spec
	if err := in.Faults().Err(); err != nil {
		return property.Map{}, err
	}
	if parent.DeletedWith {
		inferx.Log(ctx).Warn("deletedWith: whenever that resource is replaced, Pulumi replaces every child of this cluster, and the update fails while the machines still run. " +
			"To spare the machines in a destroy, set onDestroy to leave instead.")
	}
	secrets, err := ConstructSecrets(parent, in, spec)
	if err != nil {
		return property.Map{}, err
	}
	outputs, _, err := constructNodes(ctx, parent, in, spec, secrets)
	return outputs, err
}

// HeldSecrets are the outputs of a cluster's Secrets.
type HeldSecrets struct {
	// YAML is the cluster's first secrets.
	YAML property.Value
	// rotations is null for a cluster that has none.
	rotations property.Value
}

// ConstructSecrets makes the first child.
func ConstructSecrets(parent *inferx.Parent, in inferx.Input, spec cluster.Spec) (HeldSecrets, error) {
	secrets, err := parent.Child(secretsToken, parent.Name, secretsInputs(in, spec))
	held := HeldSecrets{YAML: secrets.Output("secretsYaml")}
	// In a preview an output that is absent looks unknown, which would show as a change.
	if rotated, _ := secrets.Read("rotated").Bool(); rotated {
		held.rotations = secrets.Output("rotations")
	}
	return held, err
}

// ConstructNodes makes the other two, for a component that makes its machines
// in between. It gives the ClusterOutputs and the ClusterNodes. renew may be nil.
func ConstructNodes(ctx context.Context, parent *inferx.Parent, in inferx.Input, secrets HeldSecrets, renew RenewAutoscaled) (property.Map, inferx.Child, error) {
	spec := readJob(ctx, in).Spec
	if err := in.Faults().Err(); err != nil {
		return property.Map{}, inferx.Child{}, err
	}
	configOf(ctx).handovers.renewals.Store(asComponent(parent), renew)
	return constructNodes(ctx, parent, in, spec, secrets)
}

func asComponent(parent *inferx.Parent) operation.Component {
	return operation.Component{Type: string(parent.URN.QualifiedType()), Name: parent.Name}
}

// OwnerOf stands for a component in marks.
func OwnerOf(parent *inferx.Parent) string { return cluster.Digest(string(parent.URN)) }

func constructNodes(ctx context.Context, parent *inferx.Parent, in inferx.Input, spec cluster.Spec, secrets HeldSecrets) (property.Map, inferx.Child, error) {
	configOf(ctx).operation.Declare(asComponent(parent), spec.Nodes)
	secretsYAML := secrets.YAML
	intent, err := parent.Child(intentToken, parent.Name, secrets.addTo(intentInputs(in, spec, OwnerOf(parent), secretsYAML)))
	if err != nil {
		return property.Map{}, inferx.Child{}, err
	}

	configOf(ctx).handovers.formerNodes.Store(asComponent(parent), intent.Read("formerNodes").TextOr(""))
	inputs := in.Value().AsMap().AsMap()
	inputs["secretsYaml"], inputs["secretsGenerated"] = secretsYAML, property.New(!in.Get("secretsYaml").IsSet())
	// LosesDependency tells by these inputs what a targeted destroy has named.
	inputs["owner"], inputs["intentToken"] = intent.Output("owner").WithDependencies(parent.Dependencies), intent.Output("token")
	inputs["generation"], inputs["formerNodes"] = intent.Output("generation"), intent.Output("formerNodes")
	var options []inferx.Option
	// No preview calls Delete, so only this makes the preview of a destroy fail.
	// An unknown value counts as set.
	if protected, known := in.Get("deletionProtection").Bool(); protected || !known && in.Get("deletionProtection").IsSet() {
		options = append(options, inferx.Protected())
	}
	nodes, err := parent.Child(clusterNodesToken, parent.Name, secrets.addTo(inputs), options...)
	if err != nil {
		return property.Map{}, nodes, err
	}

	if kept := nodes.Output("secretsYaml"); kept.IsString() || kept.IsComputed() && !secrets.rotations.IsNull() {
		secretsYAML = kept
	}
	outputs := map[string]property.Value{"secretsYaml": secretsYAML, "nodes": projectNodes(in.Get("nodes"), spec.Nodes, notPatches)}
	for _, name := range []string{"kubeconfig", "talosconfig", "clusterId", "kubernetesEndpoint", "configContract", "revision", "nodeStatus"} {
		outputs[name] = nodes.Output(name)
	}
	outputs["summary"] = summarize(nodes.Read("summary"), nodes.Read("nodeStatus"))
	return property.NewMap(outputs), nodes, nil
}

func secretsInputs(in inferx.Input, spec cluster.Spec) map[string]property.Value {
	contract := property.New(contractText(defaultContract(spec.OldestTalos())))
	if !spec.Contract.IsZero() {
		contract = property.New(contractText(spec.Contract))
	}
	inputs := map[string]property.Value{"secretsYaml": in.Get("secretsYaml").Value(), "configContract": contract}
	if triggers := in.Get("rotate"); triggers.IsSet() {
		inputs["rotate"] = triggers.Value()
	}
	return inputs
}

// addTo adds the rotations, if there are any, to a child's inputs.
func (h HeldSecrets) addTo(inputs map[string]property.Value) map[string]property.Value {
	if !h.rotations.IsNull() {
		inputs["rotations"] = h.rotations
	}
	return inputs
}

func intentInputs(in inferx.Input, spec cluster.Spec, owner string, secretsYAML property.Value) map[string]property.Value {
	hash := inferx.Unknown
	if specIsKnown(in) {
		// A hash of a secret patch would let a guess at it be tested.
		hash = property.New(fingerprint(spec)).WithSecret(in.Value().AsMap().Delete("secretsYaml").HasSecrets())
	}
	inputs := map[string]property.Value{
		"owner": property.New(owner), "fingerprint": hash, "secretsYaml": secretsYAML,
		"nodes": projectNodes(in.Get("nodes"), spec.Nodes, func(field string) bool {
			return slices.Contains([]string{"role", "address", "maintenanceAddress", "privateAddress"}, field)
		}),
	}
	for _, name := range []string{"timeouts", "onDestroy", "deletionProtection", "adopt"} {
		inputs[name] = in.Get(name).Value()
	}
	return inputs
}

// childInputs are the inputs of ClusterNodes that come from the other children.
var childInputs = []string{"secretsYaml", "secretsGenerated", "rotations", "owner", "intentToken", "generation", "formerNodes"}

// specIsKnown reports whether every input that goes into the Spec is known.
func specIsKnown(in inferx.Input) bool {
	return !in.Value().AsMap().Delete(childInputs...).HasComputed()
}

func contractText(contract cluster.Version) string {
	if contract.IsZero() {
		return ""
	}
	return "v" + contract.Short()
}
