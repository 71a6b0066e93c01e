package reconcile

import (
	"context"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// Cloud hosts a cluster's machines, and knows them by their instance IDs. Each call
// looks before it acts, and has its own retries and deadlines.
type Cloud interface {
	Instances(ctx context.Context) (map[string]cluster.Instance, error)
	// Stop marks a machine as Resizing, and then shuts it down.
	Stop(ctx context.Context, id string, patience time.Duration) error
	// Start gives a machine that is off a size, unless that is empty, powers it on and
	// removes the mark. If the size cannot be had, it starts it as it was, and fails.
	Start(ctx context.Context, id, size string) error
}

// A cloud limits requests, so it is asked again only while its answer may have changed.
const (
	cloudPatience    = 20 * time.Second
	whileUnsettled   = 3 * time.Second
	whileNodesSilent = 30 * time.Second
)

// cloudWatch keeps the cloud's last answer.
type cloudWatch struct {
	cloud Cloud
	last  cluster.Instances
	// at is zero if the answer is out of date.
	at time.Time
}

func (w *cloudWatch) read(ctx context.Context, spec cluster.Spec, snapshot cluster.Snapshot) cluster.Instances {
	if w.cloud == nil || !w.due(spec, snapshot, time.Now()) {
		return w.last
	}
	ctx, cancel := context.WithTimeout(ctx, cloudPatience)
	defer cancel()
	byID, err := w.cloud.Instances(ctx)
	if w.last, w.at = (cluster.Instances{ByID: byID}), time.Now(); err != nil {
		w.last = cluster.Instances{Problem: err.Error()}
	}
	return w.last
}

func (w *cloudWatch) due(spec cluster.Spec, snapshot cluster.Snapshot, now time.Time) bool {
	age := now.Sub(w.at)
	for _, node := range spec.Nodes {
		unsettled := w.last.ByID[node.InstanceID].Resizing || w.last.Problem != "" && node.Size != ""
		if unsettled && age >= whileUnsettled || snapshot.At(node.Address).Presence == cluster.Silent && age >= whileNodesSilent {
			return true
		}
	}
	return w.at.IsZero()
}

// ended outdates the answer after a step that acted on the cloud, even one that failed.
func (w *cloudWatch) ended(step plan.Step) {
	if step.Kind == plan.Resize || step.Kind == plan.PowerOn || step.Kind == plan.EndResize {
		w.at = time.Time{}
	}
}

// resize carries out the three steps of a resize. A failure of the cloud is final:
// another try would take the node down again.
func (e *executor) resize(ctx context.Context, step plan.Step) (err error) {
	node := e.job.Spec.Nodes[step.Who.Name]
	switch step.Kind {
	case plan.Resize:
		// The gate has judged the machine of this boot, and no other.
		if err := e.call(ctx, step.Machine, func(context.Context, *talos.Client) error { return nil }); err != nil {
			return err
		}
		e.journal.note(step, "shutting it down")
		if err = e.env.Cloud.Stop(ctx, node.InstanceID, e.job.Spec.Timeouts.Boot); err != nil {
			break
		}
		e.journal.note(step, "changing its size")
	case plan.EndResize:
		node.Size = ""
	}
	if err == nil {
		err = e.env.Cloud.Start(ctx, node.InstanceID, node.Size)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return &finalError{err.Error(), step.Who.Name + " stays out of service until an update finishes or reverts the change."}
}
