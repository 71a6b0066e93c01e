package backup

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"filippo.io/age"
)

// JobImage is the release of Sidero's talos-backup whose variables JobEnv sets.
const JobImage = "ghcr.io/siderolabs/talos-backup:v0.1.0-beta.3"

// CheckScheduled says why talos-backup cannot write to a folder as its URL asks.
func (l Location) CheckScheduled() error {
	switch query := l.url.Query(); {
	case l.url.Scheme != schemeS3:
		return errors.New("backup.schedule runs in the cluster, which cannot reach a folder here; give an s3:// URL")
	case query.Has("ssetype") || query.Has("kmskeyid"):
		return errors.New("backup.schedule cannot ask for ssetype or kmskeyid; leave them out, and make that encryption the bucket's default")
	case l.OnAmazon() && query.Get("region") == "":
		return errors.New("backup.schedule needs the bucket's region; add it, as in s3://bucket/etcd?region=eu-central-1")
	}
	return nil
}

// OnAmazon reports whether an S3 URL names no other server.
func (l Location) OnAmazon() bool { return !l.url.Query().Has("endpoint") }

// CheckScheduledRecipients says why talos-backup cannot encrypt to some recipients.
func CheckScheduledRecipients(recipients []string) error {
	if len(recipients) > 1 {
		return errors.New("backup.schedule encrypts to one key only; give one")
	}
	for _, recipient := range recipients {
		if _, err := age.ParseX25519Recipient(recipient); err != nil {
			return errors.New("backup.schedule encrypts only to an X25519 key; give one that `age-keygen` makes without -pq")
		}
	}
	return nil
}

// JobEnv is the environment in which talos-backup writes to a folder. It holds no
// secret. At the top of a bucket, talos-backup makes a folder of the cluster's name.
func JobEnv(folder Location, recipients []string, clusterName string) map[string]string {
	query := folder.url.Query()
	env := map[string]string{
		"BUCKET": folder.url.Host, "S3_PREFIX": strings.TrimPrefix(folder.url.Path, "/"), "CLUSTER_NAME": tidy(clusterName),
		"AWS_REGION": cmp.Or(query.Get("region"), defaultRegion), "DISABLE_ENCRYPTION": strconv.FormatBool(len(recipients) == 0),
	}
	if len(recipients) > 0 {
		env["AGE_X25519_PUBLIC_KEY"] = recipients[0]
	}
	if !folder.OnAmazon() {
		// This release reads USE_PATH_STYLE the wrong way round.
		env["CUSTOM_S3_ENDPOINT"], env["USE_PATH_STYLE"] = endpointOf(query), strconv.FormatBool(!usesPathStyle(query, true))
	}
	if !sendsChecksums(query, !folder.OnAmazon()) {
		env["AWS_REQUEST_CHECKSUM_CALCULATION"] = "when_required"
	}
	return env
}
