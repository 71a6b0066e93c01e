package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/manifest"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// ErrRotatedSince ends a destroy whose secrets are older than the machines', before it resets any.
var ErrRotatedSince = errors.New("a machine has a Talos CA that was made for this cluster after this state was saved, so it cannot be reset. " +
	"If an update was killed, run `pulumi up` first; if this state is a copy, use the newest")

// rotatedSince reports whether a machine has a CA that a rotation made for this cluster,
// and that the job does not know. An update that is killed leaves no trace in its own state.
func rotatedSince(snapshot cluster.Snapshot, job Job) bool {
	// A node that was dropped while dead may be back with a retired CA, which names the cluster too.
	for _, node := range job.Spec.Nodes {
		if machine := snapshot.At(node.Address); machine.Presence == cluster.Foreign && machine.Stranger.Cluster == job.Secrets.ClusterID() {
			return true
		}
	}
	return false
}

// renewAutoscaled has waits and deadlines of its own, so it is not tried again.
func (e *executor) renewAutoscaled(ctx context.Context, step plan.Step) error {
	job := e.job
	job.Record.Pins = step.Pins
	err := job.RenewAutoscaled(ctx, job, step.Credentials)
	if err != nil && ctx.Err() == nil {
		return &finalError{reason: err.Error()}
	}
	return err
}

// restartPods restarts the workloads that Talos and this provider have put into the
// cluster, and names the others. A pod reads the CA that it trusts when it starts.
func (e *executor) restartPods(ctx context.Context, step plan.Step) error {
	ca := step.Credentials.Kubernetes.Issuer
	client, err := e.kube()
	if err != nil {
		return err
	}
	workloads, err := e.systemWorkloads(ctx, client, step.Machine)
	if err != nil {
		return err
	}
	for _, id := range workloads {
		switch published, err := client.PublishesCA(ctx, id.Namespace, ca); {
		case err != nil:
			return err
		case !published:
			return fmt.Errorf("the controller manager has yet to put the new CA into the ConfigMap %s/kube-root-ca.crt", id.Namespace)
		}
	}
	pods, err := client.Pods(ctx, metav1.NamespaceAll, metav1.ListOptions{})
	if err != nil {
		return err
	}
	if others := manifest.APIClients(pods, workloads); len(others) > 0 {
		e.journal.warn(section("These have pods that are given the Kubernetes CA when they start, and may still trust only the old one:", others) +
			"\nRestart those that use the Kubernetes API, as with `kubectl rollout restart`.")
	}
	for _, id := range workloads {
		if err := client.RestartForCA(ctx, id, ca); err != nil {
			return err
		}
	}
	return e.awaitWorkloads(ctx, step, workloads, true)
}

func (e *executor) systemWorkloads(ctx context.Context, client *kube.Client, machine *cluster.Machine) ([]manifest.ID, error) {
	list, err := e.manifests(ctx, machine)
	if err != nil {
		return nil, err
	}
	api, err := client.Objects()
	if err != nil {
		return nil, err
	}
	if err := api.Prepare(list.Objects); err != nil {
		return nil, err
	}
	workloads, err := client.OwnDeployments(ctx)
	for _, object := range list.Objects {
		if id := manifest.IDOf(object); id.Group == "apps" && (id.Kind == "DaemonSet" || id.Kind == "Deployment") && id.Valid() && !slices.Contains(workloads, id) {
			workloads = append(workloads, id)
		}
	}
	return workloads, err
}
