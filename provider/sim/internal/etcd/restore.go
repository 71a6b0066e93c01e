package etcd

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/schema"
)

// Restore turns a snapshot file into a data directory from which Start makes a
// new cluster of one. A snapshot from the API ends in its SHA-256. A copied
// database does not, and needs skipHashCheck. The file is consumed.
func Restore(snapshot, dir string, skipHashCheck bool) error {
	if err := stripHash(snapshot, skipHashCheck); err != nil {
		return err
	}
	if err := forgetCluster(snapshot); err != nil {
		return err
	}

	database := filepath.Join(dir, "member", "snap", "db")
	if err := os.MkdirAll(filepath.Dir(database), 0o700); err != nil {
		return err
	}
	return os.Rename(snapshot, database)
}

func stripHash(path string, skipCheck bool) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size()%512 != sha256.Size {
		if skipCheck && info.Size() > 0 {
			return nil
		}
		return errors.New("snapshot missing hash but --skip-hash-check=false")
	}

	size, hash := info.Size()-sha256.Size, sha256.New()
	if _, err := io.CopyN(hash, file, size); err != nil {
		return err
	}
	stated, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if !skipCheck && !bytes.Equal(stated, hash.Sum(nil)) {
		return fmt.Errorf("expected sha256 %x, got %x", stated, hash.Sum(nil))
	}
	return file.Truncate(size)
}

// forgetCluster drops the old members and the old position in the raft log.
func forgetCluster(path string) (err error) {
	// bbolt trusts its file, and a cut one makes it read past its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the snapshot is damaged: %v", cause)
		}
	}()

	if err := checkLength(path); err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, NoSync: true})
	if err != nil {
		return err
	}
	defer db.Close()

	return db.Update(func(tx *bbolt.Tx) error {
		meta := tx.Bucket(schema.Meta.Name())
		if meta == nil {
			return errors.New("the snapshot is not an etcd database")
		}
		zero := make([]byte, 8)
		return errors.Join(
			tx.DeleteBucket(schema.Members.Name()), tx.DeleteBucket(schema.MembersRemoved.Name()),
			meta.Put(schema.MetaConsistentIndexKeyName, zero), meta.Put(schema.MetaTermKeyName, zero),
		)
	})
}

func checkLength(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()

	return db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("the snapshot is cut short: %d of %d bytes", info.Size(), tx.Size())
		}
		return nil
	})
}
