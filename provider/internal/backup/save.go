package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"filippo.io/age"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// Target is where snapshots go, and who can read them. With no Recipients they
// are not encrypted.
type Target struct {
	Folder     Location
	Recipients []age.Recipient
}

// ParseTarget reads the URL of a folder and the recipients for it.
func ParseTarget(to string, ageRecipients []string) (target Target, err error) {
	if target.Folder, err = ParseLocation(to); err == nil {
		target.Recipients, err = ParseRecipients(ageRecipients)
	}
	return target, err
}

// Kind says what a Source yields.
type Kind int

// The kinds of Source.
const (
	// Snapshot comes from etcd, and must end in its hash.
	Snapshot Kind = iota
	// Database is a copy of a member's file. It is given the hash that it lacks.
	Database
	// Remains is a Database that is about to be wiped, and is kept even if damaged.
	Remains
)

// Source is etcd's data on one member.
type Source struct {
	Kind Kind
	// Cluster and Occasion go into the file's name. Occasion may be empty.
	Cluster, Occasion string
	// Open starts the stream, which must end with its context.
	Open func(context.Context) (io.Reader, error)
}

// SourceError is a failure of the member, so another might serve.
type SourceError struct{ Err error }

func (e *SourceError) Error() string { return e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

// Saved describes a stored snapshot.
type Saved struct {
	URL string
	// Size and SHA256 are those of the file as it is stored.
	Size   int64
	SHA256 string
	Time   time.Time
	// Damage says what is wrong with Remains, if anything is.
	Damage string
}

// Save streams a source into a new file, which appears only once it is whole and
// verified. It then reads the file back, unless the credentials may only write.
func (s Store) Save(ctx context.Context, target Target, source Source) (Saved, error) {
	ctx, dog := s.watch(ctx)
	defer dog.stop()
	saved, err := s.save(ctx, dog, target, source)
	var ofSource *SourceError
	switch {
	case errors.As(err, &ofSource):
		return Saved{}, &SourceError{dog.withCause(ofSource.Err)}
	case err != nil:
		return Saved{}, fmt.Errorf("write to %s: %w", target.Folder, dog.withCause(err))
	}
	return saved, nil
}

func (s Store) save(ctx context.Context, dog *watchdog, target Target, source Source) (Saved, error) {
	if target.Folder.url.Scheme == schemeFile {
		if err := os.MkdirAll(target.Folder.directory(), 0o700); err != nil {
			return Saved{}, err
		}
		defer syncFolder(target.Folder)
	}
	bucket, err := s.open(ctx, target.Folder)
	if err != nil {
		return Saved{}, err
	}
	defer bucket.Close()

	saved := Saved{Time: time.Now().UTC().Truncate(time.Second)}
	name := fileName(source, saved.Time, len(target.Recipients) > 0)
	stored := sha256.New()
	err = commit(ctx, bucket, name, func(file io.Writer) error {
		return encrypt(io.MultiWriter(file, stored, counter{&saved.Size}), target.Recipients, func(plain io.Writer) (err error) {
			saved.Damage, err = copyAndCheck(ctx, dog, plain, source)
			return err
		})
	})
	if err != nil {
		return Saved{}, err
	}
	saved.URL, saved.SHA256 = target.Folder.child(name).String(), hex.EncodeToString(stored.Sum(nil))
	return saved, readBack(ctx, dog, bucket, name, stored.Sum(nil))
}

// commit keeps what fill writes only if fill succeeds.
func commit(ctx context.Context, bucket *blob.Bucket, name string, fill func(io.Writer) error) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	var local *os.File
	file, err := bucket.NewWriter(ctx, name, &blob.WriterOptions{
		ContentType: "application/octet-stream",
		BeforeWrite: func(as func(any) bool) error {
			if as(&local) {
				_ = local.Chmod(0o600) // Some network file systems have no modes.
			}
			tuneUpload(bucket, as)
			return nil
		},
	})
	if err != nil {
		return err
	}
	if err = fill(file); err == nil && local != nil {
		err = local.Sync()
	}
	if err != nil {
		abandon()
		file.Close()
		return err
	}
	return file.Close()
}

func encrypt(file io.Writer, recipients []age.Recipient, fill func(io.Writer) error) error {
	if len(recipients) == 0 {
		return fill(file)
	}
	plain, err := age.Encrypt(file, recipients...)
	if err == nil {
		err = fill(plain)
	}
	if err != nil {
		return err
	}
	return plain.Close()
}

// copyAndCheck copies a source and judges it. Talos ends a stream as if all were well
// when etcd breaks off, so only the content tells.
func copyAndCheck(ctx context.Context, dog *watchdog, file io.Writer, source Source) (damage string, err error) {
	opened, err := source.Open(ctx)
	if err != nil {
		return "", &SourceError{err}
	}
	stream, check := dog.reader(opened), newChecker()
	if _, err := io.Copy(file, io.TeeReader(stream, check)); stream.err != nil {
		return "", &SourceError{stream.err}
	} else if err != nil {
		return "", err
	}
	missing, err := check.finish()
	switch {
	case err != nil && source.Kind == Remains:
		return err.Error(), nil
	case err != nil:
		return "", &SourceError{err}
	case missing != nil && source.Kind == Snapshot:
		return "", &SourceError{unusable("it is cut short: it does not end in its SHA-256")}
	}
	_, err = file.Write(missing)
	return "", err
}

func readBack(ctx context.Context, dog *watchdog, bucket *blob.Bucket, name string, want []byte) error {
	file, err := bucket.NewReader(ctx, name, nil)
	if gcerrors.Code(err) == gcerrors.PermissionDenied {
		return nil
	}
	found := sha256.New()
	if err == nil {
		_, err = io.Copy(found, dog.reader(file))
		file.Close()
	}
	switch {
	case err != nil:
		return fmt.Errorf("read %s back: %w", name, err)
	case !bytes.Equal(found.Sum(nil), want):
		return errors.Join(fmt.Errorf("%s came back changed, so the storage cannot be trusted", name), bucket.Delete(ctx, name))
	}
	return nil
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

const compactTime = "20060102T150405Z"

func tidy(text string) string {
	return fmt.Sprintf("%.63s", strings.Trim(unsafeInName.ReplaceAllString(text, "-"), "-"))
}

// fileName sorts by time within a cluster, and is never used twice.
func fileName(source Source, at time.Time, encrypted bool) string {
	name := strings.Join([]string{tidy(source.Cluster), at.Format(compactTime), tidy(source.Occasion), strings.ToLower(rand.Text()[:6])}, "-")
	name = strings.TrimPrefix(strings.ReplaceAll(name, "--", "-"), "-") + ".snapshot"
	if encrypted {
		name += ".age"
	}
	return name
}

type counter struct{ total *int64 }

func (c counter) Write(p []byte) (int, error) {
	*c.total += int64(len(p))
	return len(p), nil
}
