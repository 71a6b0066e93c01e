package etcd

import (
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
)

// Restore turns a snapshot file into the data directory of a new cluster of one,
// with the library that Talos uses. A snapshot from the API ends in its SHA-256.
// A copied database does not, and needs skipHashCheck. The file is consumed.
func Restore(file string, config Config, skipHashCheck bool) (err error) {
	// bbolt trusts its file, and a cut one makes it read past its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the snapshot is damaged: %v", cause)
		}
	}()

	if err := checkLength(file); err != nil {
		return err
	}
	manager, peerURL := snapshot.NewV3(lastWords()), PeerURL(config.PeerAddress)
	if _, err := manager.Status(file); err != nil {
		return err
	}
	err = manager.Restore(snapshot.RestoreConfig{
		SnapshotPath: file, SkipHashCheck: skipHashCheck, OutputDataDir: config.Dir,
		Name: config.Name, PeerURLs: []string{peerURL}, InitialCluster: config.Name + "=" + peerURL,
	})
	if err != nil {
		return err
	}
	return os.Remove(file)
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
