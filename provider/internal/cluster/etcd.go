package cluster

// The alarms of etcd, as Talos names them.
const (
	NoSpace = "NOSPACE"
	Corrupt = "CORRUPT"
)

// DefaultEtcdQuota is etcd's own limit on a member's database, in bytes. Talos sets none.
const DefaultEtcdQuota = 2 << 30

// Database is the file in which an etcd member keeps its data. All are in bytes.
type Database struct {
	// Size is what counts against the quota. It is zero if it was not read.
	Size int64
	// InUse is what a defragmentation would leave.
	InUse int64
	// Quota is negative if there is none.
	Quota int64
}

// Database is that of the machine's etcd member, or zero if it was not read.
func (m *Machine) Database() Database {
	if m.Etcd.Size == 0 || m.Config == nil {
		return Database{}
	}
	database := Database{Size: m.Etcd.Size, InUse: m.Etcd.InUse, Quota: m.Config.EtcdQuota}
	if database.Quota == 0 {
		database.Quota = DefaultEtcdQuota
	}
	return database
}

// HalfInUse reports whether a defragmentation would leave half of the quota taken, or more.
func (d Database) HalfInUse() bool { return d.Quota > 0 && d.InUse >= d.Quota/2 }

// Full reports whether the member would raise NOSPACE at the next write.
func (d Database) Full() bool { return d.Quota > 0 && d.Size >= d.Quota }

// NearlyFull holds from 80% of the quota.
func (d Database) NearlyFull() bool { return d.Quota > 0 && d.Size >= d.Quota-d.Quota/5 }

// OwesDefragment reports whether the trigger defragment has a value that has yet to
// be carried out. The first value of a cluster that is new to the record asks for nothing.
func (r Record) OwesDefragment(spec Spec) bool {
	return spec.Defragment != "" && Digest(spec.Defragment) != r.Defragmented && r.EtcdHasRun()
}
