package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

func (e *executor) store() backup.Store {
	return backup.Store{Dial: e.env.Dial, Stall: max(e.job.Spec.Timeouts.Reach, observe.ProbeDeadline)}
}

// backUp saves a snapshot, or a copy of the database where the member does not
// serve. If it is cut short it leaves no file.
func (e *executor) backUp(ctx context.Context, step plan.Step) error {
	target, err := backup.ParseTarget(e.job.Spec.Backup.To, e.job.Spec.Backup.AgeRecipients)
	if err != nil {
		return &finalError{reason: "backup: " + err.Error()}
	}
	name := cmp.Or(step.Machine.Config.Mark.Node, step.Machine.Hostname)
	return e.transfer(ctx, step.Machine, func(c *talos.Client) error {
		source := backup.Source{Cluster: step.Machine.Config.ClusterName, Occasion: step.Occasion, Kind: backup.Snapshot, Open: c.Snapshot}
		remedy := "Correct backup.to or its credentials, or remove backup to go on without a snapshot."
		switch {
		case step.Occasion == plan.BeforeRestore:
			source.Kind, source.Open, source.Occasion = backup.Remains, c.Database, name+" "+step.Occasion
			remedy = "Correct backup.to or its credentials."
		case !step.Machine.Etcd.Voting():
			source.Kind, source.Open = backup.Database, c.Database
		}
		saved, err := e.store().Save(ctx, target, source)
		switch ofMember := new(backup.SourceError); {
		case source.Kind == backup.Remains && errors.Is(err, talos.ErrNoDatabase):
			e.journal.warn(name + " has an etcd directory with no database in it, so there is nothing to save.")
		case errors.As(err, &ofMember), err != nil && ctx.Err() != nil:
			return fmt.Errorf("the data of %s: %w", name, err)
		case err != nil:
			return &finalError{dial.Explain(err), remedy}
		case saved.Damage != "":
			e.journal.warn(fmt.Sprintf("The database of %s is saved as %s, but cannot be restored from: %s.", name, saved.URL, saved.Damage))
		case source.Kind == backup.Database:
			e.journal.warn(fmt.Sprintf("No etcd member serves, so a copy of the database of %s is saved as %s. It may lack the cluster's last writes.", name, saved.URL))
		default:
			e.env.Report.Info(fmt.Sprintf("Saved etcd's data from %s as %s", name, saved.URL))
		}
		return nil
	})
}
