package backup_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

// TestMain gives the AWS SDK fixed credentials, so that it looks for none.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_MAX_ATTEMPTS": "1",
	} {
		os.Setenv(name, value)
	}
	m.Run()
}

var (
	owner = backup.Owner{KubernetesCA: []byte("our CA\n"), BootstrapToken: "abcdef.0123456789abcdef"}
	store = backup.Store{Dial: loopbackOnly}
)

func loopbackOnly(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, "127.") {
		return nil, fmt.Errorf("%s is not on loopback", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

const (
	ourToken = "/registry/secrets/kube-system/bootstrap-token-abcdef"
	rootCA   = "/registry/configmaps/kube-system/kube-root-ca.crt"
)

// database makes etcd's file from pairs of key and value, one revision each.
func database(t testing.TB, pairs ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
	require.NoError(t, err)
	var size int64
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		_, _ = tx.CreateBucket([]byte("meta"))
		history, err := tx.CreateBucket([]byte("key"))
		for i := 0; err == nil && i < len(pairs); i += 2 {
			entry, _ := proto.Marshal(&mvccpb.KeyValue{Key: []byte(pairs[i]), Value: []byte(pairs[i+1])})
			err = history.Put(append(binary.BigEndian.AppendUint64(nil, uint64(i/2+1)), "_00000000"...), entry)
		}
		return err
	}))
	require.NoError(t, db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }))
	require.NoError(t, db.Close())
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data[:size:size]
}

func withHash(database []byte) []byte {
	sum := sha256.Sum256(database)
	return append(bytes.Clone(database), sum[:]...)
}

func ourDatabase(t testing.TB, padding int) []byte {
	return database(t, ourToken, "sealed", "/registry/configmaps/default/note", "in the clear"+strings.Repeat("x", padding))
}

func sourceOf(kind backup.Kind, data []byte) backup.Source {
	return backup.Source{Kind: kind, Cluster: "home", Open: func(context.Context) (io.Reader, error) { return bytes.NewReader(data), nil }}
}

func targetOf(t testing.TB, to string, recipients ...string) backup.Target {
	t.Helper()
	target, err := backup.ParseTarget(to, recipients)
	require.NoError(t, err)
	return target
}

func fetch(t testing.TB, from, key string) ([]byte, error) {
	t.Helper()
	origin, err := backup.ParseOrigin(from, key)
	require.NoError(t, err)
	verified, err := store.Fetch(t.Context(), origin, owner)
	if err != nil {
		return nil, err
	}
	defer verified.Close()
	return io.ReadAll(verified.Reader())
}

func newKey(t testing.TB) (public, private string) {
	t.Helper()
	identity, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	return identity.Recipient().String(), identity.String()
}

// startS3 serves the bucket "vault". front may answer a request in its place.
func startS3(t testing.TB, front func(http.ResponseWriter, *http.Request) bool) (endpoint string) {
	t.Helper()
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("vault"))
	fake := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			assert.Contains(t, r.UserAgent(), version.UserAgent())
		}
		if front == nil || !front(w, r) {
			fake.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func get(t testing.TB, url string) string {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func deny(w http.ResponseWriter) bool {
	http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
	return true
}
