package sim

import (
	"context"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcdQuota is what the member is started with. A new value waits for its next start.
func (b *boot) etcdQuota() int64 {
	if values := b.config.Cluster().Etcd().ExtraArgs()["quota-backend-bytes"]; len(values) > 0 {
		if quota, err := strconv.ParseInt(values[len(values)-1], 0, 64); err == nil {
			return quota
		}
	}
	return b.m.sim.options.EtcdQuota
}

// beginDefragment counts the member as down until end is called. A database of a
// real size keeps it from serving for seconds or minutes.
func (b *boot) beginDefragment() (end func()) {
	b.update(func() {
		if b.defragmenting == 0 {
			b.judgeQuorum(disruption{verb: "defragmented"})
		}
		b.defragmenting++
	})
	return func() { b.update(func() { b.defragmenting-- }) }
}

// CompactEtcd drops the history of every key, as `etcdctl compact` does with the
// latest revision. Talos has no call for it.
func (m *Machine) CompactEtcd(ctx context.Context) error {
	member := read(m.sim, m.runningMember)
	if member == nil {
		return fmt.Errorf("compact etcd on %s: it is not running", m.Address())
	}
	latest, err := member.Client.Get(ctx, "health")
	if err == nil {
		_, err = member.Client.Compact(ctx, latest.Header.GetRevision(), clientv3.WithCompactPhysical())
	}
	return err
}
