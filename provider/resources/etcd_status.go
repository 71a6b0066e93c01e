package resources

import (
	"maps"
	"reflect"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// EtcdStatus is the size of a control plane's etcd database.
type EtcdStatus struct {
	Size       float64 `pulumi:"size"`
	SizeInUse  float64 `pulumi:"sizeInUse"`
	NearlyFull bool    `pulumi:"nearlyFull"`
}

// Annotate describes the status.
func (e *EtcdStatus) Annotate(a infer.Annotator) {
	a.Describe(&e, "The database of an etcd member. A refresh that finds nothing new but the sizes keeps the earlier ones, so that they cause no diff.")
	a.Describe(&e.Size, "The size of its file in bytes, which is what counts against the quota.")
	a.Describe(&e.SizeInUse, "The bytes of it that are in use. `defragment` frees the rest.")
	a.Describe(&e.NearlyFull, "True from 80% of the quota, which is 2 GiB unless `quota-backend-bytes` is set.")
}

func etcdStatusOf(database cluster.Database) *EtcdStatus {
	if database.Size == 0 {
		return nil
	}
	return &EtcdStatus{Size: float64(database.Size), SizeInUse: float64(database.InUse), NearlyFull: database.NearlyFull()}
}

// refreshed gives the outputs that a refresh saves. etcd's sizes move all the time, and
// would make every preview after a refresh show a change in whatever uses nodeStatus.
func refreshed(saved, found HealthOutputs) HealthOutputs {
	sameButForSizes := func(a, b NodeStatus) bool {
		if a.Etcd != nil && b.Etcd != nil && a.Etcd.NearlyFull == b.Etcd.NearlyFull {
			b.Etcd = a.Etcd
		}
		return reflect.DeepEqual(a, b)
	}
	if maps.Equal(saved.Conditions, found.Conditions) && maps.EqualFunc(saved.NodeStatus, found.NodeStatus, sameButForSizes) {
		found.NodeStatus = saved.NodeStatus
	}
	return found
}
