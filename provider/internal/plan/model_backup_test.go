package plan_test

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// backups are the CronJob in the cluster, and the folder of snapshots outside it.
type backups struct {
	job cluster.BackupJob
	// newest is the latest file in the folder. It is empty if restore.from names a file.
	newest string
}

func (c *model) actOnBackups(step plan.Step) error {
	grants := func(m *machine) bool {
		return c.servesAPI(m) && bytes.Contains(m.config.Data, []byte(cluster.BackupRole))
	}
	switch want := step.BackupJob; {
	case step.Kind == plan.VerifySnapshot:
		step.Choice.Key = cmp.Or(step.Choice.Key, c.backups.newest)
	case !c.api():
		return errNoAPI
	case step.Kind == plan.UnscheduleBackups:
		c.backups.job = cluster.BackupJob{}
	case !slices.ContainsFunc(c.machines, grants):
		return errors.New("the job has no talosconfig from Talos")
	default:
		c.backups.job = cluster.BackupJob{Present: true, ID: want.ID, Schedule: want.Schedule, Keys: want.Keys.Digest(), Created: c.now}
	}
	return nil
}

func (c *model) readBackupJob() cluster.BackupJob {
	job := c.backups.job
	job.Read = true
	return job
}

func (s *story) setBackup(input, value string) (known bool) {
	// The last update's Spec shares the old ones.
	switch value = strings.TrimPrefix(value, "none"); input {
	case "backup.schedule":
		s.spec.Backup = new(*s.spec.Backup)
		s.spec.Backup.Schedule = value
	case "backup.credentials":
		s.spec.Backup = new(*s.spec.Backup)
		s.spec.Backup.Credentials = cluster.S3Keys{AccessKeyID: "id", SecretAccessKey: value}
	case "restore.from":
		s.spec.Restore = new(*s.spec.Restore)
		s.spec.Restore.From = value
	default:
		return false
	}
	return true
}

// onBackups plays the command backups.
func (s *story) onBackups(event string) string {
	switch verb, rest, _ := strings.Cut(event, " "); verb {
	case "gain":
		s.backups.newest = rest
	case "are-deleted":
		s.backups.job = cluster.BackupJob{}
	case "succeed":
		s.backups.job.LastSuccess = s.now.Truncate(time.Hour)
	case "fail-for":
		length, err := time.ParseDuration(rest)
		if err != nil {
			s.t.Fatal(err)
		}
		s.pass(length)
	case "warnings":
		seen := s.look(s.goal(), s.record, cluster.Snapshot{}, s.record.Pins.Endpoint)
		return cmp.Or(strings.Join(plan.BackupWarnings(s.spec, seen), "\n"), "none")
	default:
		s.t.Fatalf("unknown event %q", event)
	}
	return ""
}
