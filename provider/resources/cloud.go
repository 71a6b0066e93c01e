package resources

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// Cloud is what ClusterNodes needs of a component that makes its own machines.
type Cloud interface {
	reconcile.Cloud
	// Reword puts the component's own inputs into advice that names those of Cluster.
	Reword(text string) string
}

// CloudOf gives the Cloud of a call. It opens no connection.
type CloudOf func(context.Context) Cloud

// env has the cloud of a cluster that is in one, and advises in its words.
func (r clusterNodesResource) env(ctx context.Context, req nodesRequest) reconcile.Env {
	env := envOf(ctx)
	if inCloud(req) {
		cloud := r.cloudOf(ctx)
		env.Cloud, env.Report = cloud, rewordingReporter{env.Report, cloud}
	}
	return env
}

type rewordingReporter struct {
	reconcile.Reporter
	cloud Cloud
}

func (r rewordingReporter) Warn(message string) { r.Reporter.Warn(r.cloud.Reword(message)) }

// reword does the same for an error, which may be nil.
func (r clusterNodesResource) reword(ctx context.Context, req nodesRequest, err error) error {
	if err == nil || !inCloud(req) {
		return err
	}
	return rewordedError{err, r.cloudOf(ctx).Reword(err.Error())}
}

type rewordedError struct {
	cause error
	text  string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.cause }

// describeUnknownResizes names each node that will be resized, for a preview that cannot plan.
func describeUnknownResizes(in inferx.Input, job reconcile.Job) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(job.Record.Nodes)) {
		have, want := job.Record.Nodes[name].Seen.Size, in.Get("sizes").Get(name).TextOr("")
		if have != "" && want != "" && have != want && job.Spec.Rollout.AllowReboot {
			lines = append(lines, fmt.Sprintf("drain %s, then resize it from %s to %s, with a shutdown", name, have, want))
		}
	}
	return lines
}

// FormerNodes names the nodes that a component has lately declared, and declares no
// more. They are known once ConstructNodes has returned, unless Intent was passed over.
func FormerNodes(ctx context.Context, parent *inferx.Parent) (names []string, known bool) {
	stored, _ := configOf(ctx).handovers.formerNodes.Load(asComponent(parent))
	text, _ := stored.(string)
	former, err := decodeFormerNodes(text)
	for _, node := range former {
		names = append(names, node.Name)
	}
	// One that was passed over gives its old output, which lacks the nodes just dropped.
	return names, err == nil && configOf(ctx).operation.KeepsIntent(asComponent(parent))
}
