package backup_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
)

// severalParts makes an upload to S3 a multipart one.
const severalParts = 17 << 20

func TestWhatIsSavedCanBeFetchedByItsURL(t *testing.T) {
	public, private := newKey(t)
	other, _ := newKey(t)
	small, large := withHash(ourDatabase(t, 0)), withHash(ourDatabase(t, severalParts))
	endpoint := startS3(t, nil)
	for name, test := range map[string]struct {
		to, key    string
		recipients []string
		data       []byte
	}{
		"a folder that does not exist yet": {to: "file://" + t.TempDir() + "/new/with space/", data: small},
		"a folder, encrypted":              {to: "file://" + t.TempDir(), recipients: []string{other, public}, key: "# a key file\n" + private + "\n", data: small},
		"the root of a bucket":             {to: "s3://vault?endpoint=" + endpoint, data: small},
		"gocloud's spelling of a prefix":   {to: "s3://vault?prefix=a/b/&use_path_style=true&disable_https=true&endpoint=" + endpoint[len("http://"):], data: small},
		"a bucket, encrypted, in parts":    {to: "s3://vault/etcd?region=auto&endpoint=" + endpoint, recipients: []string{public}, key: private, data: large},
	} {
		t.Run(name, func(t *testing.T) {
			saved, err := store.Save(t.Context(), targetOf(t, test.to, test.recipients...), sourceOf(backup.Snapshot, test.data))
			require.NoError(t, err)
			fetched, err := fetch(t, saved.URL, test.key)
			require.NoError(t, err)
			require.True(t, bytes.Equal(test.data, fetched))
		})
	}
}

func TestAnEncryptedFileIsPrivateAndOpensWithAgeAlone(t *testing.T) {
	public, private := newKey(t)
	dir, snapshot := t.TempDir(), withHash(ourDatabase(t, 0))
	source := sourceOf(backup.Snapshot, snapshot)
	source.Cluster, source.Occasion = "../my home", "before the Talos upgrade"
	saved, err := store.Save(t.Context(), targetOf(t, "file://"+dir, public), source)
	require.NoError(t, err)

	files, _ := filepath.Glob(dir + "/*")
	require.Equal(t, []string{strings.TrimPrefix(saved.URL, "file://")}, files)
	require.Regexp(t, `^my-home-\d{8}T\d{6}Z-before-the-Talos-upgrade-\w{6}\.snapshot\.age$`, filepath.Base(files[0]))
	info, _ := os.Stat(files[0])
	require.Equal(t, os.FileMode(0o600), info.Mode())
	stored, _ := os.ReadFile(files[0])
	require.NotContains(t, string(stored), "in the clear")
	require.Equal(t, fmt.Sprintf("%x %d", sha256.Sum256(stored), len(stored)), fmt.Sprint(saved.SHA256, " ", saved.Size))

	identity, _ := age.ParseX25519Identity(private)
	opened, err := age.Decrypt(bytes.NewReader(stored), identity)
	require.NoError(t, err)
	plain, _ := io.ReadAll(opened)
	require.Equal(t, snapshot, plain)
}

func TestABrokenStreamLeavesNothingBehind(t *testing.T) {
	whole := withHash(ourDatabase(t, severalParts))
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	endpoint := startS3(t, nil)
	for reason, stream := range map[string]func() io.Reader{
		"its header calls for":       func() io.Reader { return bytes.NewReader(whole[:9<<20+32]) },
		"does not end in its SHA":    func() io.Reader { return bytes.NewReader(whole[:len(whole)-32]) },
		"does not match its SHA-256": func() io.Reader { return bytes.NewReader(flipped) },
		"it is empty":                func() io.Reader { return bytes.NewReader(nil) },
		"unexpected EOF":             func() io.Reader { return io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(io.ErrUnexpectedEOF)) },
	} {
		t.Run(reason, func(t *testing.T) {
			dir := t.TempDir()
			for _, to := range []string{"file://" + dir, "s3://vault?endpoint=" + endpoint} {
				_, err := store.Save(t.Context(), targetOf(t, to), backup.Source{Open: func(context.Context) (io.Reader, error) { return stream(), nil }})
				require.ErrorContains(t, err, reason)
				require.ErrorAs(t, err, new(*backup.SourceError))
			}
			left, _ := os.ReadDir(dir)
			require.Empty(t, left)
			require.NotContains(t, get(t, endpoint+"/vault"), "<Key>")
			require.NotContains(t, get(t, endpoint+"/vault?uploads"), "<UploadId>")
		})
	}
}

func TestACopiedDatabaseBecomesASnapshot(t *testing.T) {
	copied := append(ourDatabase(t, 0), make([]byte, 8192)...)
	saved, err := store.Save(t.Context(), targetOf(t, "file://"+t.TempDir()), sourceOf(backup.Database, copied))
	require.NoError(t, err)
	stored, _ := os.ReadFile(strings.TrimPrefix(saved.URL, "file://"))
	require.Equal(t, withHash(copied), stored)
}

func TestADamagedDatabaseIsKeptOnlyIfItIsAboutToBeWiped(t *testing.T) {
	target, cut := targetOf(t, "file://"+t.TempDir()), ourDatabase(t, 0)[:8192]
	_, err := store.Save(t.Context(), target, sourceOf(backup.Database, cut))
	require.ErrorContains(t, err, "it is cut short")

	saved, err := store.Save(t.Context(), target, sourceOf(backup.Remains, cut))
	require.NoError(t, err)
	require.Contains(t, saved.Damage, "it is cut short")
	require.EqualValues(t, len(cut), saved.Size)
}

func TestAStalledStreamEnds(t *testing.T) {
	impatient := backup.Store{Stall: 50 * time.Millisecond}
	_, err := impatient.Save(t.Context(), targetOf(t, "file://"+t.TempDir()), backup.Source{Open: func(ctx context.Context) (io.Reader, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}})
	require.ErrorContains(t, err, "no data moved for 50ms")
}

func TestStorageIsJudgedByWhatItGivesBack(t *testing.T) {
	source := sourceOf(backup.Snapshot, withHash(ourDatabase(t, 0)))
	save := func(front func(http.ResponseWriter, *http.Request) bool) (listing string, err error) {
		endpoint := startS3(t, front)
		_, err = store.Save(t.Context(), targetOf(t, "s3://vault?endpoint="+endpoint), source)
		return get(t, endpoint+"/vault"), err
	}
	reads := func(r *http.Request) bool {
		return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".snapshot")
	}

	listing, err := save(func(w http.ResponseWriter, r *http.Request) bool { return reads(r) && deny(w) })
	require.NoError(t, err, "credentials that may only write are enough")
	require.Contains(t, listing, ".snapshot</Key>")

	listing, err = save(func(w http.ResponseWriter, r *http.Request) bool {
		if reads(r) {
			_, _ = io.WriteString(w, "something else")
		}
		return reads(r)
	})
	require.ErrorContains(t, err, "came back changed")
	require.NotContains(t, listing, "<Key>")

	_, err = save(func(w http.ResponseWriter, r *http.Request) bool { return r.Method == http.MethodPut && deny(w) })
	require.ErrorContains(t, err, "AccessDenied")
	require.NotErrorAs(t, err, new(*backup.SourceError))
}

func TestS3IsReachedOnlyThroughTheDialer(t *testing.T) {
	blocked := backup.Store{Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("the proxy said no") }}
	_, err := blocked.Save(t.Context(), targetOf(t, "s3://vault?endpoint="+startS3(t, nil)), sourceOf(backup.Snapshot, withHash(ourDatabase(t, 0))))
	require.ErrorContains(t, err, "the proxy said no")
}
