package sim

import "strconv"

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
