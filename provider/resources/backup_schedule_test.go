package resources

import (
	"fmt"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
)

func TestAScheduleThatCouldNeverBackUpIsRefused(t *testing.T) {
	plain, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	hybrid, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	const amazon, daily = `to: "s3://vault?region=x", `, `schedule: "@daily", `
	for fields, want := range map[string]string{
		amazon + `schedule: daily`:                                                    `backup.schedule: "daily" is not a cron expression; give five fields`,
		amazon + `schedule: ""`:                                                       `backup.schedule: "" is not a cron expression`,
		amazon + `schedule: "0 0 3 * * *"`:                                            `is not a cron expression`,
		amazon + `schedule: "0 0 30 2 *"`:                                             `names a day that never comes`,
		amazon + `schedule: "TZ=UTC"`:                                                 `backup.schedule: it names a time zone`,
		daily + `to: "file:///backups"`:                                               `backup.to: backup.schedule runs in the cluster`,
		daily + `to: "s3://vault"`:                                                    `backup.to: backup.schedule needs the bucket's region`,
		daily + `to: "s3://vault?region=x&ssetype=AES256"`:                            `backup.to: backup.schedule cannot ask for ssetype`,
		daily + `to: "s3://vault?endpoint=s3.example.com"`:                            `backup.credentials: backup.schedule runs in the cluster`,
		daily + amazon + `credentials: {accessKeyId: " "}`:                            `backup.credentials.accessKeyId: it is empty`,
		daily + amazon + fmt.Sprintf(`ageRecipients: [%s]`, hybrid.Recipient()):       `backup.ageRecipients: backup.schedule encrypts only to an X25519 key`,
		daily + amazon + fmt.Sprintf(`ageRecipients: [%s, %[1]s]`, plain.Recipient()): `backup.ageRecipients: backup.schedule encrypts to one key only`,
	} {
		in := inputsOf(t, `backup: {`+fields+`}`)
		readSpec(in, "")
		require.ErrorContains(t, in.Faults().Err(), want, fields)
	}
}
