package backup_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
)

func stored(t *testing.T, data []byte) (url string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "etcd.snapshot")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return "file://" + path
}

func TestAnUnusableSnapshotIsRefusedWithTheReason(t *testing.T) {
	public, private := newKey(t)
	_, wrong := newKey(t)
	raw := ourDatabase(t, 200_000)
	whole := withHash(raw)
	dir := t.TempDir()
	saved, err := store.Save(t.Context(), targetOf(t, "file://"+dir, public), sourceOf(backup.Snapshot, whole))
	require.NoError(t, err)
	sealed, _ := os.ReadFile(strings.TrimPrefix(saved.URL, "file://"))
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	metaPages := 2 * os.Getpagesize()
	scrambled := append(bytes.Clone(raw[:metaPages]), bytes.Repeat([]byte{0xAB}, len(raw)-metaPages)...)
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)

	for name, test := range map[string]struct{ from, key, reason string }{
		"cut anywhere":           {from: stored(t, whole[:100_001]), reason: "it is cut short"},
		"cut at a page":          {from: stored(t, whole[:16*4096]), reason: "it is cut short"},
		"cut within the hash":    {from: stored(t, whole[:len(whole)-1]), reason: "it is cut short"},
		"one bit changed":        {from: stored(t, flipped), reason: "does not match its SHA-256"},
		"scrambled, then hashed": {from: stored(t, withHash(scrambled)), reason: "it is damaged"},
		"empty":                  {from: stored(t, nil), reason: "it is empty"},
		"another kind of file":   {from: stored(t, bytes.Repeat([]byte("text"), 4096)), reason: "it is not an etcd snapshot"},
		"encrypted and cut":      {from: stored(t, sealed[:len(sealed)-70_000]), key: private, reason: "it is cut short or damaged"},
		"no key":                 {from: saved.URL, reason: "no ageIdentity is given"},
		"a wrong key":            {from: saved.URL, key: wrong, reason: "encrypted to another key"},
		"no Kubernetes":          {from: stored(t, withHash(database(t, "/other", "x"))), reason: "it holds no Kubernetes objects"},
		"another cluster, which keeps our CA in a ConfigMap": {
			from: stored(t, withHash(database(t, rootCA, "their CA", "/registry/configmaps/fleet/home", "our CA\n"))), reason: "it is of another cluster",
		},
		"no such file":   {from: "file://" + dir + "/x", reason: "there is no such file"},
		"no such folder": {from: "file://" + dir + "/x/y", reason: "there is no such folder"},
		"no such object": {from: "s3://vault/x?endpoint=" + startS3(t, nil), reason: "there is no such file"},
	} {
		_, err := fetch(t, test.from, test.key)
		require.ErrorContains(t, err, test.reason, name)
		require.ErrorAs(t, err, new(*backup.UnusableError), name)
	}
	left, _ := os.ReadDir(scratch)
	require.Empty(t, left, "temporary files")
}

func TestASnapshotIsKnownByTheCAOrTheBootstrapToken(t *testing.T) {
	for _, raw := range [][]byte{database(t, rootCA, "before our CA\n after"), database(t, rootCA, "a rotated CA", ourToken, "sealed")} {
		_, err := fetch(t, stored(t, withHash(raw)), "")
		require.NoError(t, err)
	}
}

func TestADatabaseCopiedByHandIsGivenItsHash(t *testing.T) {
	raw := ourDatabase(t, 0)
	fetched, err := fetch(t, stored(t, raw), "")
	require.NoError(t, err)
	require.Equal(t, withHash(raw), fetched)
}
