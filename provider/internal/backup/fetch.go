package backup

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/klauspost/compress/zstd"
	"gocloud.dev/gcerrors"
)

// Origin is a stored snapshot or a folder of them, and the keys that may open it.
type Origin struct {
	File       Location
	Identities []age.Identity
}

// ParseOrigin reads the URL of a snapshot and its key, which may be empty.
func ParseOrigin(from, ageIdentity string) (origin Origin, err error) {
	if origin.File, err = ParseLocation(from); err == nil && ageIdentity != "" {
		origin.Identities, err = ParseIdentities(ageIdentity)
	}
	return origin, err
}

// Verified is a snapshot that was found whole and of the right cluster. It lies
// decrypted in a private temporary file until Close.
type Verified struct {
	file *os.File
	size int64
}

// Reader yields the snapshot from its start, with its hash at the end.
func (v *Verified) Reader() io.Reader { return io.NewSectionReader(v.file, 0, v.size) }

// Close removes the temporary file.
func (v *Verified) Close() {
	v.file.Close()
	os.Remove(v.file.Name())
}

// Fetch downloads a snapshot, or a copy of a database, and verifies it. What is
// wrong with the snapshot or its key comes as an *UnusableError.
func (s Store) Fetch(ctx context.Context, origin Origin, owner Owner) (*Verified, error) {
	file, err := os.CreateTemp("", "etcd-*.snapshot")
	if err != nil {
		return nil, fmt.Errorf("make room for the snapshot; TMPDIR says where: %w", err)
	}
	snapshot := &Verified{file: file}
	// bbolt closes the handle that it is given, so it gets its own.
	database, err := os.Open(file.Name())
	if err == nil {
		defer database.Close()
		// Without a name it is gone even after a kill. Windows waits for Close.
		os.Remove(file.Name())
		snapshot.size, err = s.download(ctx, origin, file)
	}
	if err == nil {
		err = inspect(database, owner)
	}
	if err != nil {
		snapshot.Close()
		return nil, err
	}
	return snapshot, nil
}

func (s Store) download(ctx context.Context, origin Origin, to io.Writer) (size int64, err error) {
	ctx, dog := s.watch(ctx)
	defer dog.stop()
	file, err := s.read(ctx, origin.File)
	if err != nil {
		return 0, dog.withCause(err)
	}
	defer file.Close()

	stored, check := dog.reader(file), newChecker()
	decrypted, err := decrypt(bufio.NewReader(stored), origin.Identities)
	var unpacked io.ReadCloser
	if err == nil {
		unpacked, err = decompress(bufio.NewReader(decrypted))
	}
	if err == nil {
		defer unpacked.Close()
		plain := dog.reader(unpacked)
		if _, err = io.Copy(io.MultiWriter(to, check), plain); plain.err != nil {
			err = unusable("it is cut short or damaged: %v", plain.err)
		} else if err != nil {
			err = fmt.Errorf("make room for the snapshot; TMPDIR says where: %w", err)
		}
	}
	if stored.err != nil {
		return 0, dog.withCause(stored.err)
	}
	if err != nil {
		return 0, err
	}
	missing, err := check.finish()
	if err == nil {
		_, err = to.Write(missing)
	}
	return check.size + int64(len(missing)), err
}

func (s Store) read(ctx context.Context, location Location) (io.ReadCloser, error) {
	folder, name := location.split()
	bucket, err := s.open(ctx, folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, unusable("there is no such folder")
	} else if err != nil {
		return nil, err
	}
	// A reader outlives its bucket.
	defer bucket.Close()
	file, err := bucket.NewReader(ctx, name, nil)
	if err == nil {
		return file, nil
	}
	if gcerrors.Code(err) == gcerrors.NotFound {
		return nil, unusable("there is no such file")
	}
	return nil, err
}

// decompress undoes the zstd that talos-backup can be told to apply before it encrypts.
func decompress(plain *bufio.Reader) (io.ReadCloser, error) {
	const magic = "\x28\xb5\x2f\xfd"
	// A failed read shows again in the copy.
	if head, _ := plain.Peek(len(magic)); string(head) != magic {
		return io.NopCloser(plain), nil
	}
	decoder, err := zstd.NewReader(plain, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

func decrypt(stored *bufio.Reader, identities []age.Identity) (io.Reader, error) {
	var encrypted io.Reader
	// A failed read shows again in the copy.
	switch head, _ := stored.Peek(len(armor.Header)); {
	case bytes.HasPrefix(head, []byte("age-encryption.org/")):
		encrypted = stored
	case string(head) == armor.Header:
		encrypted = armor.NewReader(stored)
	default:
		return stored, nil
	}
	if len(identities) == 0 {
		return nil, unusable("it is encrypted, and no ageIdentity is given")
	}
	plain, err := age.Decrypt(encrypted, identities...)
	var mismatch *age.NoIdentityMatchError
	switch {
	case errors.As(err, &mismatch):
		return nil, unusable("it is encrypted to another key than ageIdentity")
	case err != nil:
		return nil, unusable("it is cut short or damaged: %v", err)
	}
	return plain, nil
}
