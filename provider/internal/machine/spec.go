// Package machine keeps one config on one machine, for programs that order the
// work on a cluster themselves. It checks who answers before it writes, and
// reads back what it wrote. It neither drains nor guards etcd's quorum: it sees
// one machine, and cannot know what happens to the others.
//
// As in package plan, a pure function picks the next move from what was just
// observed, so a run that was killed is finished by the next.
package machine

import (
	"cmp"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

// Mode says when a changed config takes effect. A blank machine takes its first
// config at once in every mode.
type Mode string

// The choices of Mode.
const (
	Auto     Mode = "auto"
	NoReboot Mode = "no-reboot"
	Reboot   Mode = "reboot"
	Staged   Mode = "staged"
	Try      Mode = "try"
)

// Spec is what is declared for one machine.
type Spec struct {
	Client pki.Client
	Config *cluster.Config
	Mode   Mode

	Address            cluster.Address
	MaintenanceAddress cluster.Address
	MAC                string
	InstanceID         string

	// Endpoints are those of the talosconfig, and so control planes.
	Endpoints []cluster.Address
	// ControlPlanes lists all of them, sorted, if etcd is to be bootstrapped.
	ControlPlanes []cluster.Address
	// Timeout bounds a whole run.
	Timeout time.Duration
}

// Record is what state keeps of the machine between runs.
type Record struct {
	// MachineID is empty until the machine has answered as configured.
	MachineID  string
	Address    cluster.Address
	InstanceID string

	Hostname string
	Talos    cluster.Version
	// ConfigHash is empty if the machine was last found blank, or not to be there.
	ConfigHash string
	// StagedHash is the config for the next boot, if that is another.
	StagedHash string
	Deviation  cluster.Deviation
	// Silent is set if the last look found nobody, so the hashes are older.
	Silent bool

	// Bootstrapped is set once etcd was seen to have run, and never cleared.
	Bootstrapped bool
	// OwesEtcd is set from a change to a voter of etcd until it votes again.
	OwesEtcd bool
	// Unfinished is set while the last run has not reached its goal.
	Unfinished bool
}

// Status is where the declared config stands on the machine.
type Status string

// The values of a Status.
const (
	Applied Status = "applied"
	Pending Status = "pending"
	Differs Status = "differs"
	Unknown Status = "unknown"
)

// Status compares the last read-back with a config.
func (r Record) Status(config *cluster.Config) Status {
	switch {
	case r.Silent || config == nil:
		return Unknown
	case r.ConfigHash == config.Hash && r.StagedHash == "":
		return Applied
	case r.StagedHash == config.Hash:
		return Pending
	}
	return Differs
}

// Satisfies reports whether the last read-back leaves a run nothing to do.
func (r Record) Satisfies(spec Spec) bool {
	return !r.Unfinished && r.holds(spec) && r.Address == spec.Address && r.InstanceID == spec.InstanceID &&
		(r.Bootstrapped || len(spec.ControlPlanes) == 0)
}

func (r Record) holds(spec Spec) bool {
	return r.ConfigHash == spec.Config.Hash && r.StagedHash == "" || spec.Mode == Staged && r.StagedHash == spec.Config.Hash
}

// reading returns the record with what a configured machine shows of its config.
func (r Record) reading(machine *cluster.Machine) Record {
	r.Hostname, r.Talos, r.Silent = machine.Hostname, machine.Talos, false
	r.ConfigHash, r.StagedHash = machine.Config.Hash, machine.StagedHash
	// A machine that boots from a disk image need not name its disk.
	r.Deviation = settings.Deviation(machine, cmp.Or(machine.Config.InstallDisk, machine.SystemDisk))
	return r
}
