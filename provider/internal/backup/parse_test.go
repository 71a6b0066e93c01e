package backup_test

import (
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
)

func TestALocationHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		" file:///var/backups/ ":                     "file:///var/backups",
		"file://localhost/var//backups?create_dir=1": "file:///var/backups",
		"file://./backups":                           "file://./backups",
		"file://../backups":                          "file://../backups",
		"s3://vault/":                                "s3://vault",
		"s3://vault?region=x&prefix=etcd/&endpoint=https%3A%2F%2Fs3.example.com": "s3://vault/etcd?endpoint=https://s3.example.com&region=x",
	} {
		location, err := backup.ParseLocation(text)
		require.NoError(t, err, text)
		require.Equal(t, want, location.String())
	}
}

func TestARelativeFolderIsBelowTheWorkingDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	saved, err := store.Save(t.Context(), targetOf(t, "file://./backups"), sourceOf(backup.Database, ourDatabase(t, 0)))
	require.NoError(t, err)
	require.FileExists(t, dir+saved.URL[len("file://."):])
	_, err = fetch(t, saved.URL, "")
	require.NoError(t, err)
}

func TestABadLocationIsRefusedWithoutRepeatingAPassword(t *testing.T) {
	for text, reason := range map[string]string{
		"":                                  "it is not a URL",
		"/var/backups":                      "it is not a URL",
		"file://backups":                    "three slashes",
		"file://":                           "names no folder",
		"gs://vault":                        "the scheme gs is not supported",
		"s3:///etcd":                        "must be the bucket",
		"s3://minio:9000/vault":             "must be the bucket",
		"s3://id:hunter2@vault":             "holds credentials",
		"s3://vault?secret_key=hunter2":     "parameter secret_key is not known",
		"s3://vault?use_path_style=perhaps": "must be true or false",
		"s3://vault?endpoint=https://id:hunter2@s3.example.com": "with no credentials",
	} {
		_, err := backup.ParseLocation(text)
		require.ErrorContains(t, err, reason, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestABadKeyIsRefusedWithoutRepeatingIt(t *testing.T) {
	public, private := newKey(t)
	_, err := backup.ParseRecipient(private)
	require.EqualError(t, err, "it is a private key; give the public one, which `age-keygen -y` prints")
	_, err = backup.ParseRecipient(public[:30])
	require.ErrorContains(t, err, "it is not an age recipient")
	for _, text := range []string{"", public, private[:40]} {
		_, err = backup.ParseIdentities(text)
		require.EqualError(t, err, "it is not an age identity; give the text of the key file, with its AGE-SECRET-KEY- line")
	}
	hybrid, _ := age.GenerateHybridIdentity()
	_, err = backup.ParseRecipients([]string{public, hybrid.Recipient().String()})
	require.ErrorContains(t, err, "post-quantum")
}
