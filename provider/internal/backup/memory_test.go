//go:build slow

package backup_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// peakHeap samples the heap while work runs, and gives its greatest growth in MiB.
func peakHeap(work func()) uint64 {
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	before, peak := stats.HeapInuse, stats.HeapInuse
	done := make(chan struct{})
	go func() { defer close(done); work() }()
	for {
		select {
		case <-done:
			return (peak - before) >> 20
		case <-time.After(10 * time.Millisecond):
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapInuse)
		}
	}
}

func TestMemoryStaysFlatOnAGibibyte(t *testing.T) {
	const size, limit = 1 << 30, 128
	public, private := newKey(t)
	start := ourDatabase(t, 0)
	source := backup.Source{Kind: backup.Database, Open: func(context.Context) (io.Reader, error) {
		return io.LimitReader(io.MultiReader(bytes.NewReader(start), zeros{}), size), nil
	}}
	// The server shares this process, so it must not keep the parts.
	sink := startS3(t, func(w http.ResponseWriter, r *http.Request) bool {
		switch query := r.URL.Query(); {
		case r.Method == http.MethodGet:
			return deny(w)
		case query.Has("partNumber"):
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("ETag", `"part"`)
		case query.Has("uploadId"):
			_, _ = io.WriteString(w, "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>")
		default:
			return false
		}
		return true
	})
	measure := func(what string, work func() error) {
		var err error
		grown := peakHeap(func() { err = work() })
		require.NoError(t, err, what)
		t.Logf("%s: the heap grew by %d MiB", what, grown)
		require.Less(t, grown, uint64(limit), what)
	}

	var saved backup.Saved
	for _, to := range []string{"s3://vault?endpoint=" + sink, "file://" + t.TempDir()} {
		target := targetOf(t, to, public)
		measure("save to "+to, func() (err error) {
			saved, err = store.Save(t.Context(), target, source)
			return err
		})
		require.Greater(t, saved.Size, int64(size))
	}
	origin, err := backup.ParseOrigin(saved.URL, private)
	require.NoError(t, err)
	measure("fetch", func() error {
		verified, err := store.Fetch(t.Context(), origin, owner)
		if err == nil {
			verified.Close()
		}
		return err
	})
}
