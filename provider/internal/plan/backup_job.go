package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// BackupJob is what a ScheduleBackups step deploys.
type BackupJob struct {
	// ID stands for all but the keys. It follows from the program alone, so a newer
	// provider changes no job unasked.
	ID          string
	ClusterName string
	Schedule    string
	Keys        cluster.S3Keys
	// Tolerates lists the keys of the control planes' taints.
	Tolerates []string
}

// backupJob is whom the steps for the CronJob are for, so that they fail by themselves.
var backupJob = Who{Name: "(backup job)"}

// outdatedJob is what the record says of a job that matches no program.
const outdatedJob = "outdated"

// scheduleBackups brings the CronJob to what backup.schedule says. It goes by what
// the cluster holds, which after a restore is whatever the snapshot held.
func scheduleBackups(s *state, out *findings, configs map[*node]*cluster.Config) []task {
	seen, have := s.Snapshot.Kubernetes.BackupJob, s.backupJobID()
	step := Step{Kind: UnscheduleBackups, Who: backupJob, Text: "remove the CronJob that backs etcd up; its snapshots stay"}
	if s.Spec.Backup.Scheduled() {
		step.Kind, step.BackupJob = ScheduleBackups, s.wantedBackupJob()
		step.Text = fmt.Sprintf("deploy the CronJob that backs etcd up to %s at %q", s.Spec.Backup.To, s.Spec.Backup.Schedule)
	}
	step.Finish = func(r *cluster.Record) { r.BackupJob = step.BackupJob.ID }

	// The record knows nothing of the keys, so only a look shows that the job has them.
	unseen := step.Kind == ScheduleBackups && !seen.Read && !s.progress.has(backupJob, ScheduleBackups)
	if have == step.BackupJob.ID && !unseen {
		return nil
	}
	staged := func(n *node) bool { return configs[n] != nil && configs[n].Hash != n.final.Hash }
	if have == "" && !s.Spec.Rollout.AllowReboot && slices.ContainsFunc(s.controlPlanes, staged) {
		out.warn("backup.schedule is pending: the job needs the control planes' new config, which waits for a reboot. The first `pulumi up` after that deploys it.")
		return nil
	}
	return []task{{phase: phaseBackupJob, steps: []Step{step}, needs: queuedIf(!s.bootstrapped, "etcd must be bootstrapped first")}}
}

func (s *state) wantedBackupJob() BackupJob {
	backup := s.Spec.Backup
	job := BackupJob{ClusterName: s.finalPins.ClusterName, Schedule: backup.Schedule, Keys: backup.Credentials}
	for _, n := range s.controlPlanes {
		for _, taint := range n.Spec.Taints {
			job.Tolerates = append(job.Tolerates, taint.Key)
		}
	}
	slices.Sort(job.Tolerates)
	job.Tolerates = slices.Compact(job.Tolerates)
	job.ID = cluster.Digest(slices.Concat([]string{backup.Schedule, backup.To, job.ClusterName}, backup.AgeRecipients, job.Tolerates)...)
	return job
}

// backupJobID is the ID of the job in the cluster: as read now, else as last seen.
// It is empty if there is none.
func (s *state) backupJobID() string {
	switch seen, want := s.Snapshot.Kubernetes.BackupJob, s.Spec.Backup; {
	case !seen.Read:
		return s.Record.BackupJob
	case !seen.Present:
		return ""
	case seen.ID == "" || want.Scheduled() && (seen.Schedule != want.Schedule || seen.Keys != want.Credentials.Digest()):
		return outdatedJob
	default:
		return seen.ID
	}
}

// recordedBackupJob is the job as a preview takes it. The keys are those of the last update.
func (w *recordedWorld) recordedBackupJob() cluster.BackupJob {
	job := cluster.BackupJob{Read: true, Present: w.record.BackupJob != "", ID: w.record.BackupJob}
	for _, goal := range []*Goal{&w.goal, w.previous} {
		if goal != nil && goal.Spec.Backup.Scheduled() {
			job.Schedule, job.Keys = goal.Spec.Backup.Schedule, goal.Spec.Backup.Credentials.Digest()
		}
	}
	return job
}

// BackupWarnings is what a refresh has to say of the scheduled backups.
func BackupWarnings(spec cluster.Spec, snapshot cluster.Snapshot) (warnings []string) {
	const name = "the CronJob " + cluster.BackupNamespace + "/" + cluster.BackupJobName
	job := snapshot.Kubernetes.BackupJob
	switch {
	case !spec.Backup.Scheduled():
		return nil
	case !job.Read:
		return []string{"backup.schedule: " + name + " could not be read, so its last success is unknown."}
	case job.Created.IsZero():
		return []string{"backup.schedule: " + name + " is missing, so etcd is not backed up. `pulumi up` deploys it."}
	case job.ID == "" || job.Schedule != spec.Backup.Schedule || job.Keys != spec.Backup.Credentials.Digest():
		warnings = append(warnings, "backup.schedule: "+name+" or one of its Secrets is not as the last update left it. `pulumi up` puts that right.")
	}
	if !job.Overdue(snapshot.Now) {
		return warnings
	}
	last := "last succeeded at " + job.LastSuccess.UTC().Format(time.RFC3339)
	if job.LastSuccess.IsZero() {
		last = "has not succeeded since it was made at " + job.Created.UTC().Format(time.RFC3339)
	}
	remedy := "`kubectl -n " + cluster.BackupNamespace + " get jobs,pods` shows its runs, and their logs say why."
	if job.Suspended {
		remedy = "It is suspended: set its spec.suspend to false."
	}
	return append(warnings, fmt.Sprintf("backup.schedule: %s %s, which is more than two periods of %q ago. %s", name, last, job.Schedule, remedy))
}
