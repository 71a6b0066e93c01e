package backup

import (
	"bytes"
	"encoding/binary"
	"os"
	"runtime/debug"
	"strings"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// Owner is what a cluster's own snapshots are known by. Either sign will do:
// the CA may have been rotated since, and the token's Secret deleted.
type Owner struct {
	// KubernetesCA, in PEM, is published by the API server in a ConfigMap.
	KubernetesCA []byte
	// BootstrapToken gives its name to a Secret that Talos creates.
	BootstrapToken string
}

func (o Owner) wrote(entry *mvccpb.KeyValue) bool {
	switch key := string(entry.Key); key {
	case "/registry/configmaps/kube-system/extension-apiserver-authentication", "/registry/configmaps/kube-system/kube-root-ca.crt":
		return len(o.KubernetesCA) > 0 && bytes.Contains(entry.Value, bytes.TrimSpace(o.KubernetesCA))
	default:
		id, _, _ := strings.Cut(o.BootstrapToken, ".")
		return key == "/registry/secrets/kube-system/bootstrap-token-"+id
	}
}

// inspect reads every entry of a database, so that etcd will be able to as well.
func inspect(file *os.File, owner Owner) (revision int64, err error) {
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
		return 0, unusable("it is damaged: %v", err)
	}
	defer database.Close()

	var ours, kubernetes bool
	err = database.View(func(tx *bbolt.Tx) error {
		history := tx.Bucket([]byte("key"))
		if history == nil || tx.Bucket([]byte("meta")) == nil {
			return unusable("it is not an etcd snapshot")
		}
		var entry mvccpb.KeyValue
		var previous []byte
		return history.ForEach(func(key, value []byte) error {
			if err := proto.Unmarshal(value, &entry); err != nil || bytes.Compare(key, previous) <= 0 {
				return unusable("it is damaged: an entry cannot be read")
			}
			previous, revision = key, int64(binary.BigEndian.Uint64(key))
			ours, kubernetes = ours || owner.wrote(&entry), kubernetes || bytes.HasPrefix(entry.Key, []byte("/registry/"))
			return nil
		})
	})
	switch {
	case err != nil:
		return 0, err
	case !kubernetes:
		return 0, unusable("it holds no Kubernetes objects")
	case !ours:
		return 0, unusable("it is of another cluster: it holds neither this cluster's CA nor its bootstrap token")
	}
	return revision, nil
}
