package backup_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
)

// newestIn gives the URL that a restore would read.
func newestIn(t *testing.T, from string) (string, error) {
	t.Helper()
	location, err := backup.ParseLocation(from)
	require.NoError(t, err)
	key, err := store.Newest(t.Context(), location, "home")
	if key != "" {
		location = location.Beside(key)
	}
	return location.String(), err
}

func put(t *testing.T, url string, data []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, url, bytes.NewReader(data))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

func TestTheNewestSnapshotGoesByTheTimeInItsName(t *testing.T) {
	dir := t.TempDir()
	// Each file is written after the one before it.
	for i, name := range []string{
		"home-2026-03-02T12:00:00Z.snap.age", "home-2026-03-02T13:00:00+02:00.snap", "nightly-20260301T000000Z-abcdef.snapshot", "by-hand.db",
		"home-20260303T000000Z-cp-1-before-restore-abcdef.snapshot", "home-20260304T000000Z-abcdef.snapshot.1.tmp", "notes.txt",
		"other/other-2026-03-05T00:00:00Z.snap", "by-hand/a.db", "by-hand/b.snapshot", "empty/notes.txt",
	} {
		file, written := filepath.Join(dir, name), time.Date(2026, 2, 1+i, 0, 0, 0, 0, time.UTC)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
		require.NoError(t, os.WriteFile(file, nil, 0o600))
		require.NoError(t, os.Chtimes(file, written, written))
	}
	for from, want := range map[string]string{
		"": "/home-2026-03-02T12:00:00Z.snap.age", "/nightly-": "/nightly-20260301T000000Z-abcdef.snapshot", "/by-hand/": "/by-hand/b.snapshot", "/notes.txt": "/notes.txt",
	} {
		got, err := newestIn(t, "file://"+dir+from)
		require.NoError(t, err, from)
		require.Equal(t, "file://"+dir+want, got)
	}
	for _, from := range []string{"/empty", "/absent", "/absent/too", "/home-2026-03-02T12:00:00Z.snap"} {
		_, err := newestIn(t, "file://"+dir+from)
		require.ErrorAs(t, err, new(*backup.UnusableError), from)
	}
}

func TestWhatTalosBackupWritesIsFoundAndRead(t *testing.T) {
	public, private := newKey(t)
	whole := withHash(ourDatabase(t, 200_000))
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	packed := encoder.EncodeAll(whole, nil)
	seal := func(plain []byte) []byte {
		recipient, err := age.ParseX25519Recipient(public)
		require.NoError(t, err)
		var sealed bytes.Buffer
		writer, err := age.Encrypt(&sealed, recipient)
		require.NoError(t, err)
		_, err = writer.Write(plain)
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		return sealed.Bytes()
	}
	// Credentials for one folder may not ask whether that is a file.
	endpoint := startS3(t, func(w http.ResponseWriter, r *http.Request) bool { return r.URL.Path == "/vault/scoped" && deny(w) })

	for _, test := range []struct {
		folder, key string
		data        []byte
	}{
		{"/etcd", "etcd/home-2026-03-01T00:00:00Z.snap", whole},
		{"/etcd", "etcd/home-2026-03-02T00:00:00Z.snap.age", seal(whole)},
		{"/scoped", "scoped/home-2026-03-03T00:00:00Z.snap.zst", packed},
		{"", "home/home-2026-03-04T00:00:00Z.snap.zst.age", seal(packed)},
	} {
		put(t, endpoint+"/vault/"+test.key, test.data)
		from, err := newestIn(t, "s3://vault"+test.folder+"?endpoint="+endpoint)
		require.NoError(t, err)
		require.Equal(t, "s3://vault/"+test.key+"?endpoint="+endpoint, from)
		fetched, err := fetch(t, from, private)
		require.NoError(t, err)
		require.Equal(t, whole, fetched)
	}
	_, err = fetch(t, stored(t, packed[:len(packed)/2]), "")
	require.ErrorContains(t, err, "it is cut short or damaged")
}

func TestTheJobWritesWhereTheProviderReads(t *testing.T) {
	require.Equal(t, map[string]string{
		"BUCKET": "vault", "S3_PREFIX": "etcd/prod", "CLUSTER_NAME": "my-home", "AWS_REGION": "us-east-1", "DISABLE_ENCRYPTION": "false", "AGE_X25519_PUBLIC_KEY": "age1key",
		"CUSTOM_S3_ENDPOINT": "https://s3.example.com", "USE_PATH_STYLE": "false", "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
	}, backup.JobEnv(targetOf(t, "s3://vault/etcd?prefix=prod/&endpoint=s3.example.com").Folder, []string{"age1key"}, "my/home"))
	require.Equal(t, map[string]string{"BUCKET": "vault", "S3_PREFIX": "", "CLUSTER_NAME": "home", "AWS_REGION": "eu-central-1", "DISABLE_ENCRYPTION": "true"},
		backup.JobEnv(targetOf(t, "s3://vault?region=eu-central-1").Folder, nil, "home"))
}
