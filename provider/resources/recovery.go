package resources

import (
	"errors"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const (
	describeBackupFolder = "The folder for the snapshots, as a URL: `file:///var/backups/etcd`, `file://./backups`, or `s3://bucket/etcd?region=eu-central-1`, " +
		"with `endpoint=https://…` for storage other than Amazon's. S3 credentials come from the AWS environment variables and files. Required."
	describeAgeRecipients = "The `age` public keys to encrypt to. Any one of their private keys opens the file. Defaults to none, which leaves it unencrypted."
)

// Backup says where snapshots go, and when.
type Backup struct {
	To            string   `pulumi:"to"`
	AgeRecipients []string `pulumi:"ageRecipients,optional"`

	Schedule    *string            `pulumi:"schedule,optional"`
	Credentials *BackupCredentials `pulumi:"credentials,optional" provider:"secret"`
}

// Annotate describes the backup.
func (b *Backup) Annotate(a infer.Annotator) {
	a.Describe(&b, "Where a cluster saves etcd before a risky step, and on a schedule. The provider never deletes a snapshot.")
	a.Describe(&b.To, describeBackupFolder+" Changing it affects only later snapshots.")
	a.Describe(&b.AgeRecipients, describeAgeRecipients+" Changing them affects only later snapshots.")
	a.Describe(&b.Schedule, "A cron expression in UTC, such as `0 */6 * * *`, for a CronJob in the cluster that runs Sidero's `talos-backup`. It needs an S3 URL in `to`, and at most one of `ageRecipients`. "+
		"Defaults to none. Changing it deploys, changes or removes the CronJob; setting or removing it also changes the control planes' config, without a reboot.")
	a.Describe(&b.Credentials, "The S3 keys for `schedule`, kept in a Secret in the cluster. The provider's own snapshots and restores do not use them. "+
		"Defaults to none, which works only on Amazon, with the node's own role. Changing them affects the next scheduled backup.")
}

// Restore asks for etcd to be rebuilt.
type Restore struct {
	ID          string  `pulumi:"id"`
	From        string  `pulumi:"from"`
	AgeIdentity *string `pulumi:"ageIdentity,optional" provider:"secret"`
}

// Annotate describes the restore.
func (r *Restore) Annotate(a infer.Annotator) {
	a.Describe(&r, "Rebuilds an etcd that has lost its quorum for good: saves what survives to `backup.to`, verifies the snapshot, "+
		"wipes the EPHEMERAL partition of the control planes and recovers one, which the others join. Every declared control plane must answer.")
	a.Describe(&r.ID, "Any name for this restore, such as the date. A successful `pulumi up` spends it, used or not, and a spent one never fires. Required. "+
		"Changing it asks for another restore.")
	a.Describe(&r.From, "The URL of one snapshot: an `EtcdSnapshot`'s `url`, a file of `backup`, `talos-backup` or `talosctl etcd snapshot`, or a copy of etcd's database. "+
		"Or that of a folder or prefix, whose newest snapshot is named and then taken. Required. "+
		"Changing it does nothing once the `id` is spent.")
	a.Describe(&r.AgeIdentity, "The `age` private key for an encrypted snapshot, or the text of its key file. Defaults to none. Changing it does nothing once the `id` is spent.")
}

// readBackup also serves EtcdSnapshot, which has no schedule. It is nil if the input is not set.
func readBackup(in inferx.Input) *cluster.Backup {
	if !in.IsSet() {
		return nil
	}
	read := &cluster.Backup{To: inferx.Parse(in.Get("to"), backup.ParseLocation).String()}
	for _, item := range in.Get("ageRecipients").Items() {
		if inferx.Parse(item, backup.ParseRecipient) != nil {
			read.AgeRecipients = append(read.AgeRecipients, strings.TrimSpace(item.TextOr("")))
		}
	}
	slices.Sort(read.AgeRecipients)
	if _, err := backup.ParseRecipients(read.AgeRecipients); err != nil {
		in.Get("ageRecipients").Failf("%v; give keys of one kind", err)
	}
	readSchedule(in, read)
	return read
}

func readRestore(in inferx.Input) *cluster.Restore {
	if !in.IsSet() {
		return nil
	}
	read := &cluster.Restore{ID: inferx.Parse(in.Get("id"), parseRestoreID), From: inferx.Parse(in.Get("from"), backup.ParseLocation).String()}
	if inferx.Parse(in.Get("ageIdentity"), backup.ParseIdentities) != nil {
		read.AgeIdentity = in.Get("ageIdentity").TextOr("")
	}
	return read
}

func parseRestoreID(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("it is empty; name the restore, such as by today's date")
	}
	return text, nil
}
