package reconcile

import (
	"context"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

func (e *executor) scheduleBackups(ctx context.Context, step plan.Step) error {
	spec, job := e.job.Spec.Backup, step.BackupJob
	folder, err := backup.ParseLocation(spec.To)
	if err != nil {
		return &finalError{reason: "backup: " + err.Error()}
	}
	return e.api(func(c *kube.Client) error {
		return c.ApplyBackupJob(ctx, kube.BackupJob{
			ID: job.ID, Schedule: job.Schedule, Image: backup.JobImage, Keys: job.Keys, Tolerates: job.Tolerates,
			Env: backup.JobEnv(folder, spec.AgeRecipients, job.ClusterName),
		})
	})
}
