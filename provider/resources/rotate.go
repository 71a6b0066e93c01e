package resources

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// Secrets keeps its first secretsYaml for good, and adds each new CA or token to its
// rotations. Pulumi saves those before ClusterNodes is called, which brings the machines
// to the newest, and only then gives them as its own secretsYaml.

// Rotate holds the triggers that replace a cluster's secrets.
type Rotate struct {
	TalosCA      *string `pulumi:"talosCa,optional"`
	KubernetesCA *string `pulumi:"kubernetesCa,optional"`
	Tokens       *string `pulumi:"tokens,optional"`
}

// Annotate describes the triggers.
func (r *Rotate) Annotate(a infer.Annotator) {
	a.Describe(&r, "Triggers that replace secrets. Each is any text, such as a date. Removing one, or giving it to a new cluster, replaces nothing. "+
		"A rotation cannot be taken back, and does not end while a node is off or paused.")
	a.Describe(&r.TalosCA, "Replaces the Talos CA. Defaults to none. "+
		"Changing it to a new text moves every node to a new CA with no reboot. The `talosconfig` follows, and every earlier one is refused.")
	a.Describe(&r.KubernetesCA, "Replaces the Kubernetes CA. Defaults to none. "+
		"Changing it to a new text moves every node to a new CA with no reboot, and restarts the kubelets and the pods of Talos's manifests. "+
		"The `kubeconfig` follows, and every earlier one is refused. Other pods that use the API need a restart.")
	a.Describe(&r.Tokens, "Replaces the two tokens with which a machine joins. Defaults to none. "+
		"Changing it to a new text gives every node new tokens and revokes the old; before Talos 1.14 that drains and reboots the nodes in turn.")
}

const describeRotations = "The CAs and tokens that have replaced those of the first `secretsYaml`, in the provider's own format."

// readTriggers gives a digest of each, since it is kept for good.
func readTriggers(in inferx.Input) pki.Triggers {
	digest := func(name string) string {
		if text := readTrigger(in.Get(name)); text != "" {
			return cluster.Digest(text)
		}
		return ""
	}
	return pki.Triggers{TalosCA: digest("talosCa"), KubernetesCA: digest("kubernetesCa"), Tokens: digest("tokens")}
}

// ofCluster reports whether a resource is the child of one of this provider's components.
func ofCluster[S any](req inferx.Request[S]) bool {
	return inCloud(req) || strings.HasSuffix(req.ParentType, "talos-native:"+clusterToken)
}

// checkRotatable refuses triggers that nothing would carry out.
func checkRotatable(req secretsRequest) error {
	if req.Inputs.Get("rotate").IsSet() && !ofCluster(req) {
		return errors.New("rotate: only a Cluster can bring its machines to new secrets; set rotate there, and leave it out here")
	}
	return nil
}

// takeGiven gives the rotations of a Secrets with what its secretsYaml input adds, and
// reports whether a trigger asks for more. It refuses the secrets of another cluster.
func takeGiven(req secretsRequest) (rotations pki.Rotations, asked bool, err error) {
	if rotations, err = pki.ParseRotations(req.State.Rotations); err != nil {
		return rotations, false, err
	}
	given := req.Inputs.Get("secretsYaml")
	if !ofCluster(req) {
		return rotations, false, errors.Join(checkRotatable(req), checkSameSecrets(req.State.SecretsYAML, given))
	}
	rotations, err = take(rotations, req.State.SecretsYAML, given)
	return rotations, readTriggers(req.Inputs.Get("rotate")).Over(rotations.Triggers) != rotations.Triggers, err
}

// take adds what an input holds beyond some stored secrets. It returns the rotations even if it fails.
func take(rotations pki.Rotations, stored string, in inferx.Input) (pki.Rotations, error) {
	text, known := in.Text()
	if !known || text == stored {
		return rotations, nil
	}
	given, givenErr := parseSecrets(text)
	held, heldErr := pki.Parse(stored)
	if givenErr != nil || heldErr != nil || !given.SameCluster(held) {
		return rotations, checkSameSecrets(stored, in)
	}
	taken, err := rotations.Take(held, given)
	if err != nil {
		return rotations, fmt.Errorf("secretsYaml: %w", err)
	}
	return taken, nil
}

// rotationsOf joins what ClusterNodes has saved with what Secrets holds. Either may know
// more: a failed update keeps its old inputs, and a replaced Secrets starts afresh.
func rotationsOf(req nodesRequest) (pki.Rotations, error) {
	saved, savedErr := pki.ParseRotations(req.State.Rotations)
	given, givenErr := pki.ParseRotations(req.Inputs.Get("rotations").TextOr(""))
	// What cannot be taken is for an update to refuse, and must not stop a destroy.
	rotations, _ := take(saved.Then(given), secretsOf(req), req.Inputs.Get("secretsYaml"))
	return rotations, errors.Join(savedErr, givenErr)
}

// newestSecrets follows the rotations from the secrets that the machines last had. A
// preview draws stand-ins for those that Secrets is going to draw.
func newestSecrets(req nodesRequest, settled *pki.Secrets) (*pki.Secrets, error) {
	rotations, err := rotationsOf(req)
	if err == nil && req.Inputs.Get("rotations").IsUnknown() {
		rotations, err = rotations.Draw(settled, readTriggers(req.Inputs.Get("rotate")), time.Now())
	}
	if err != nil {
		return nil, err
	}
	return settled.Follow(rotations)
}

// previewSecrets gives the state of a preview, without what follows from stand-ins.
func previewSecrets(req nodesRequest, job reconcile.Job, access Access) ClusterNodesState {
	state := ClusterNodesState{Access: access, SecretsYAML: secretsOf(req)}
	if job.Secrets == nil {
		return state
	}
	lineage, triggers := job.Secrets.Lineage(), req.Inputs.Get("rotate")
	if lineage.Rotating() {
		state.SecretsYAML = job.Secrets.YAML()
	}
	if req.Inputs.Get("rotations").IsUnknown() {
		state.SecretsYAML = ""
		if lineage.Talos.Rotating() || triggers.Get("talosCa").IsUnknown() {
			state.Talosconfig = ""
		}
		if lineage.Kubernetes.Rotating() || triggers.Get("kubernetesCa").IsUnknown() {
			state.Kubeconfig = ""
		}
	}
	return state
}

// describeUnknownRotation says what a rotation costs, for a preview that cannot plan it.
func describeUnknownRotation(in inferx.Input, job reconcile.Job) (lines []string) {
	var lineage cluster.Lineage
	if job.Secrets != nil {
		lineage = job.Secrets.Lineage()
	}
	add := func(trigger string, of cluster.Succession, line string) {
		if job.RenewAutoscaled != nil {
			line += ", and drain and replace each autoscaled server"
		}
		if of.Rotating() {
			lines = append(lines, line)
		} else if !job.Creating && in.Get("rotate").Get(trigger).IsUnknown() {
			lines = append(lines, line+", if rotate."+trigger+" turns out to have a new value")
		}
	}
	add("tokens", lineage.Tokens, "give every node new tokens, with a drain and a reboot before Talos 1.14")
	add("talosCa", lineage.Talos, "move every node to a new Talos CA")
	add("kubernetesCa", lineage.Kubernetes, "move every node to a new Kubernetes CA")
	return lines
}

func warnOfNewKubernetesCA(ctx context.Context, req nodesRequest, job reconcile.Job) {
	if req.State.Kubeconfig != "" && job.Secrets != nil && job.Secrets.Lineage().Kubernetes.Rotating() {
		inferx.Log(ctx).Warn("The kubeconfig's CA changes. " + replacesProvider)
	}
}

// workingCredentials are those under which a control plane was last seen to answer. A
// rotation that has failed may have stopped on either side of the switch.
func workingCredentials(job reconcile.Job, record cluster.Record) cluster.Credentials {
	lineage := job.Secrets.Lineage()
	for _, name := range job.Spec.Names(cluster.ControlPlane) {
		// Of a CA that talosctl has made, there is no key.
		if seen := record.Nodes[name].Seen.Credentials; lineage.Talos.Knows(seen.Talos.Issuer) && lineage.Kubernetes.Knows(seen.Kubernetes.Issuer) {
			return seen
		}
	}
	return lineage.Settled()
}

// RenewAutoscaled is a component's way to replace its autoscaled servers in the middle of a rotation.
type RenewAutoscaled = func(context.Context, reconcile.Job, cluster.Credentials) error

// handovers pass work between the calls of one operation, by operation.Component.
type handovers struct {
	// renewals hold a RenewAutoscaled, from a component to its ClusterNodes.
	renewals sync.Map
	// destroys hold a nodesRequest, from the Delete of ClusterNodes to that of Intent.
	destroys sync.Map
	// formerNodes hold the output of Intent, for a component that makes its own machines.
	formerNodes sync.Map
	// looks hold the resources that were refreshed, from their Read to their Diff.
	looks sync.Map
}
