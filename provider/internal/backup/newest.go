package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"time"

	"gocloud.dev/blob"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// remainsInName marks what a restore saved before its wipe. That is newer than any
// snapshot and may be damaged, so it is restored from only by its full name.
const remainsInName = "-before-restore-"

// Beside is the file with a key that Newest gave for this location.
func (l Location) Beside(key string) Location {
	parent, _ := l.split()
	return parent.child(key)
}

// Newest finds the latest snapshot in a folder, or else among the files whose names
// begin as the location's does. It gives a key for Beside, which is empty if the
// location is itself a file. If there is nothing, the error is an *UnusableError.
func (s Store) Newest(ctx context.Context, from Location, clusterName string) (key string, err error) {
	ctx, dog := s.watch(ctx)
	defer dog.stop()
	parent, name := from.split()
	bucket, err := s.open(ctx, parent)
	if errors.Is(err, fs.ErrNotExist) {
		return "", unusable("there is no such folder")
	} else if err != nil {
		return "", dog.withCause(err)
	}
	defer bucket.Close()

	// Credentials that cover only a folder may not ask whether it is a file, so a
	// failure counts only if no snapshot is found.
	var failure error
	folder := ""
	if name != "" {
		var isFile bool
		if isFile, failure = bucket.Exists(ctx, name); isFile {
			return "", nil
		}
		folder = name + "/"
	}
	prefixes := []string{folder}
	if name == "" && from.url.Scheme == schemeS3 {
		prefixes = append(prefixes, tidy(clusterName)+"/")
	}
	newest, err := newestUnder(ctx, bucket, prefixes...)
	if newest == "" && name != "" && !cluster.NamedLikeSnapshot(name) && cmp.Or(failure, err) == nil {
		newest, err = newestUnder(ctx, bucket, name)
	}
	switch {
	case newest != "":
		return newest, nil
	case cmp.Or(failure, err) != nil:
		return "", dog.withCause(cmp.Or(failure, err))
	}
	return "", unusable("there is no such file, and no file in such a folder has a name that ends in .snapshot, .snap or .db, with or without .zst and .age")
}

// newestUnder gives nothing if a list fails: the newest may be in what was not read.
func newestUnder(ctx context.Context, bucket *blob.Bucket, prefixes ...string) (key string, err error) {
	var latest, written time.Time
	for _, prefix := range prefixes {
		for files := bucket.List(&blob.ListOptions{Prefix: prefix, Delimiter: "/"}); ; {
			file, err := files.Next(ctx)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return "", err
			}
			name := path.Base(file.Key)
			if file.IsDir || !cluster.NamedLikeSnapshot(name) || strings.Contains(name, remainsInName) {
				continue
			}
			if taken := takenAt(name, file.ModTime); cmp.Or(taken.Compare(latest), file.ModTime.Compare(written)) >= 0 {
				key, latest, written = file.Key, taken, file.ModTime
			}
		}
	}
	return key, nil
}

var timeInName = regexp.MustCompile(`\d{8}T\d{6}Z|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)`)

// takenAt prefers the time in a name, since a copy of an old file is a new file.
func takenAt(name string, written time.Time) time.Time {
	for _, layout := range []string{compactTime, time.RFC3339} {
		if taken, err := time.Parse(layout, timeInName.FindString(name)); err == nil {
			return taken
		}
	}
	return written
}
