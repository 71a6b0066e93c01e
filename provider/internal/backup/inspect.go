package backup

import (
	"bytes"
	"os"
	"runtime/debug"
	"strings"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// Owner is what a cluster's own snapshots are known by. Any one sign will do:
// the Kubernetes CA and the token may have been rotated since.
type Owner struct {
	// KubernetesCA, in PEM, is published by the API server in a ConfigMap.
	KubernetesCA []byte
	// AggregatorCA is published too, and no rotation replaces it.
	AggregatorCA []byte
	// BootstrapToken gives its name to a Secret that Talos creates.
	BootstrapToken string
}

func (o Owner) wrote(entry *mvccpb.KeyValue) bool {
	switch key := string(entry.Key); key {
	case "/registry/configmaps/kube-system/extension-apiserver-authentication", "/registry/configmaps/kube-system/kube-root-ca.crt":
		holds := func(ca []byte) bool { return len(ca) > 0 && bytes.Contains(entry.Value, bytes.TrimSpace(ca)) }
		return holds(o.KubernetesCA) || holds(o.AggregatorCA)
	default:
		id, _, _ := strings.Cut(o.BootstrapToken, ".")
		return key == "/registry/secrets/kube-system/bootstrap-token-"+id
	}
}

// inspect makes the checks that Talos will make once it is too late to go back,
// and finds out whose the database is.
func inspect(file *os.File, owner Owner) (err error) {
	// bbolt trusts its file, and a damaged one can lead it outside its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = unusable("it is damaged: its pages cannot be read")
		}
	}()
	database, err := bbolt.Open(file.Name(), 0, &bbolt.Options{
		ReadOnly: true, OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return unusable("it is damaged: %v", err)
	}
	consistent := true
	defer func() {
		// A check that has failed may still be reading, so the mapping must stay.
		if consistent {
			database.Close()
		}
	}()
	return database.View(func(tx *bbolt.Tx) error {
		// Check reads on goroutines whose faults cannot be caught, so it goes last.
		if err := readHistory(tx, owner); err != nil {
			return err
		}
		for range tx.Check() {
			consistent = false
		}
		if !consistent {
			return unusable("it is damaged: its pages do not fit together")
		}
		return nil
	})
}

func readHistory(tx *bbolt.Tx, owner Owner) (err error) {
	if tx.Bucket([]byte("key")) == nil || tx.Bucket([]byte("meta")) == nil {
		return unusable("it is not an etcd snapshot")
	}
	var ours, kubernetes bool
	var entry mvccpb.KeyValue
	err = tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		var previous []byte
		return bucket.ForEach(func(key, value []byte) error {
			history := string(name) == "key"
			if bytes.Compare(key, previous) <= 0 || history && proto.Unmarshal(value, &entry) != nil {
				return unusable("it is damaged: an entry cannot be read")
			}
			if previous = key; history {
				ours, kubernetes = ours || owner.wrote(&entry), kubernetes || bytes.HasPrefix(entry.Key, []byte("/registry/"))
			}
			return nil
		})
	})
	switch {
	case err != nil:
		return err
	case !kubernetes:
		return unusable("it holds no Kubernetes objects")
	case !ours:
		return unusable("it is of another cluster: it holds neither this cluster's CA nor its bootstrap token")
	}
	return nil
}
