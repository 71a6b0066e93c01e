package resources

import (
	"errors"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// BackupCredentials are the S3 keys of the scheduled backups.
type BackupCredentials struct {
	AccessKeyID     string `pulumi:"accessKeyId" provider:"secret"`
	SecretAccessKey string `pulumi:"secretAccessKey" provider:"secret"`
}

// Annotate describes the keys.
func (c *BackupCredentials) Annotate(a infer.Annotator) {
	a.Describe(&c, "The S3 keys with which a cluster backs itself up. They only need to write.")
	a.Describe(&c.AccessKeyID, "The access key's ID. Required. Changing it affects the next scheduled backup.")
	a.Describe(&c.SecretAccessKey, "The secret access key. Required. Changing it affects the next scheduled backup.")
}

// readSchedule adds `schedule` and `credentials` to a backup, and holds the rest to what talos-backup can do.
func readSchedule(in inferx.Input, read *cluster.Backup) {
	keys := in.Get("credentials")
	credentials := cluster.S3Keys{AccessKeyID: inferx.Parse(keys.Get("accessKeyId"), parseS3Key), SecretAccessKey: inferx.Parse(keys.Get("secretAccessKey"), parseS3Key)}
	if read.Schedule = inferx.Parse(in.Get("schedule"), cluster.ParseSchedule); read.Schedule == "" {
		return
	}
	read.Credentials = credentials
	if err := backup.CheckScheduledRecipients(read.AgeRecipients); err != nil {
		in.Get("ageRecipients").Failf("%v", err)
	}
	// One that does not parse is unknown, or has its fault already.
	if folder, err := backup.ParseLocation(read.To); err == nil {
		if err := folder.CheckScheduled(); err != nil {
			in.Get("to").Failf("%v", err)
		} else if !folder.OnAmazon() && !keys.IsSet() {
			keys.Failf("backup.schedule runs in the cluster, which does not have this machine's AWS settings; give accessKeyId and secretAccessKey")
		}
	}
}

func parseS3Key(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("it is empty; give the key")
	}
	return text, nil
}
