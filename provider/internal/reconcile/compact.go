package reconcile

import (
	"context"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/etcd"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// compact only warns of a failure. etcd's port is often closed, the defragmentation
// may free enough without it, and the alarm is not cleared if it does not.
func (e *executor) compact(ctx context.Context, step plan.Step) error {
	client, err := e.job.Secrets.EtcdClient(time.Now(), time.Hour)
	if err != nil {
		return err
	}
	compacting, cancel := context.WithTimeout(ctx, max(e.job.Spec.Timeouts.Health, observe.ProbeDeadline))
	defer cancel()
	if err := etcd.Compact(compacting, e.env.Dial, client, step.Machine, observe.ProbeDeadline); err != nil && ctx.Err() == nil {
		e.env.Report.Warn(fmt.Sprintf("etcd's history could not be compacted through port 2379 of %s: %s.", step.Machine.Address.Host, talos.Explain(err)))
	}
	return ctx.Err()
}
