package cluster

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Where the scheduled backups run, and what they may ask of Talos. Talos grants each
// allowed role in each allowed namespace, so this one holds nothing else.
const (
	BackupNamespace = "talos-native-backup"
	BackupJobName   = "talos-backup"
	BackupRole      = "os:etcd:backup"
)

// S3Keys are the secret with which the scheduled backups write.
type S3Keys struct {
	AccessKeyID, SecretAccessKey string
}

// Digest tells one pair from another. It would let a guess be tested, so it is never saved.
func (k S3Keys) Digest() string { return Digest(k.AccessKeyID, k.SecretAccessKey) }

// Scheduled reports whether the cluster backs itself up on a timer. The Backup may be nil.
func (b *Backup) Scheduled() bool { return b != nil && b.Schedule != "" }

// BackupJob is the CronJob of backup.schedule as the Kubernetes API shows it.
type BackupJob struct {
	// Read is set if the rest is known, and Present if any part of the job exists.
	Read, Present bool
	// ID stands for the settings that it was made from. It is empty if a part is missing.
	ID string
	// Keys is the Digest of its S3Keys.
	Keys      string
	Schedule  string
	Suspended bool
	// LastSuccess is zero if it has had none since Created.
	Created, LastSuccess time.Time
}

// ParseSchedule gives a cron expression in one spelling. It uses the parser of the
// Kubernetes API server, so what passes here is accepted there.
func ParseSchedule(text string) (string, error) {
	const want = `give five fields for minute, hour, day, month and weekday, such as "0 */6 * * *", or a word such as @daily`
	text = strings.Join(strings.Fields(text), " ")
	if strings.Contains(text, "TZ") {
		return "", errors.New("it names a time zone; leave that out, and give the times in UTC")
	}
	schedule, err := cron.ParseStandard(text)
	switch {
	case err != nil:
		return "", fmt.Errorf("%q is not a cron expression; %s", text, want)
	case schedule.Next(time.Unix(0, 0).UTC()).IsZero():
		return "", fmt.Errorf("%q names a day that never comes; %s", text, want)
	}
	return text, nil
}

// Overdue reports whether the job has gone two periods without a success. Where the
// periods differ, as over a weekend, two of its runs must have been due as well.
func (j BackupJob) Overdue(now time.Time) bool {
	schedule, err := cron.ParseStandard(j.Schedule)
	if err != nil {
		return false
	}
	since := j.LastSuccess.UTC()
	if since.IsZero() {
		since = j.Created.UTC()
	}
	first := schedule.Next(since)
	second := schedule.Next(first)
	period := min(second.Sub(first), schedule.Next(second).Sub(second))
	return now.After(second) && now.Sub(since) > 2*period
}

var snapshotEnding = regexp.MustCompile(`\.(snapshot|snap|db)(\.zst)?(\.age)?$`)

// NamedLikeSnapshot reports whether a file's name ends as ours do, or those of
// talos-backup, or those in the examples of talosctl and etcd.
func NamedLikeSnapshot(name string) bool { return snapshotEnding.MatchString(name) }
