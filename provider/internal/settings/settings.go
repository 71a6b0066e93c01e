// Package settings judges a config against the machine that is to run it. Talos
// validates a config by itself, so it accepts one that the machine cannot boot,
// or that never comes into force. The package is pure.
package settings

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Case is a config for one machine.
type Case struct {
	// Have is the active config. It is nil if the machine starts from empty disks.
	Have, Want *cluster.Config
	// Machine holds as much as is known of it, which may be nothing.
	Machine *cluster.Machine
	// Host is where the other nodes reach it, if that is known.
	Host string
	// Recorded stands in for what a preview cannot read.
	Recorded cluster.Deviation
	// Restarted is set if the machine has just been rebooted: etcd's member list lags behind that.
	Restarted bool
	// Wipe and Move word how STATE and EPHEMERAL are wiped, and how Talos gets to another disk.
	Wipe, Move string
}

// Verdict is what there is to say of a Case. Each entry is a few sentences
// without the node's name, so that nodes can share it.
type Verdict struct {
	// Refusals are faults that the config would bring.
	Refusals []string
	// Standing are faults that remain however often the config is applied. One that
	// the machine has already is no refusal, so that its node can still be updated.
	Standing []string
	// Notices are about the change itself.
	Notices []string
}

// severity is what a fault costs.
type severity int

const (
	// doubtful may be meant, or may be no fault on this machine.
	doubtful severity = iota
	// inert is never in force, and does no harm.
	inert
	// harmful is refused.
	harmful
	// stopsBoot is refused, and a node that has it is not rebooted.
	stopsBoot
	// locksState is stopsBoot, and a staged config cannot mend it: Talos opens STATE
	// as the last active config said, and only then reads the next.
	locksState
)

// fault is one thing that is wrong with a config on a machine.
type fault struct {
	// key is equal for the same fault in two configs.
	key      string
	severity severity
	text     string
}

func (c Case) faults(config *cluster.Config) []fault {
	if config == nil || config.Settings == nil {
		return nil
	}
	return slices.Concat(c.fileFaults(config), c.volumeFaults(config), c.partFaults(config), c.selectorFaults(config), c.diskFaults(config), c.linkFaults(config), c.addressFaults(config), c.hostnameFaults(config))
}

// Judge says what is wrong with the wanted config. It says nothing where only the
// hash of the machine's own is known, as it could not tell old faults from new.
func Judge(c Case) (verdict Verdict) {
	if c.Want.Settings == nil || c.Have != nil && c.Have.Settings == nil {
		return verdict
	}
	wanted := c.faults(c.Want)
	held := wanted
	if len(wanted) > 0 && (c.Have == nil || c.Have.Hash != c.Want.Hash) {
		held = append(c.faults(c.Have), c.faults(c.staged())...)
	}
	for _, f := range wanted {
		switch old := has(held, f); {
		case f.severity == doubtful && old:
		case f.severity == doubtful:
			verdict.Notices = append(verdict.Notices, f.text)
		case f.severity == inert || old:
			verdict.Standing = append(verdict.Standing, f.text)
		default:
			verdict.Refusals = append(verdict.Refusals, f.text)
		}
	}
	if c.Have != nil && c.Have.Hash != c.Want.Hash {
		verdict.Notices = append(verdict.Notices, c.changeNotices()...)
	}
	return verdict
}

func (c Case) staged() *cluster.Config {
	if c.Have == nil {
		return nil
	}
	return c.Machine.Staged
}

func has(faults []fault, f fault) bool {
	return slices.ContainsFunc(faults, func(other fault) bool { return other.key == f.key })
}

// Unbootable says why the machine would not come back from a boot into a config,
// or is empty.
func Unbootable(c Case, boots *cluster.Config) string {
	if locked := Locked(c); locked != "" {
		return locked
	}
	for _, f := range c.faults(boots) {
		if f.severity >= stopsBoot {
			return f.text
		}
	}
	return ""
}

// BootObstacle says what would stop a boot into the wanted config, or is empty. It
// names no remedy, as it is for a node that takes no config change before that boot.
// emptied is set if EPHEMERAL is wiped first.
func BootObstacle(c Case, emptied bool) string {
	locks := func(f fault) bool { return f.severity == locksState }
	stops := func(f fault) bool { return f.severity == stopsBoot }
	switch {
	case c.Want.Settings == nil:
	case slices.ContainsFunc(slices.Concat(c.faults(c.Have), c.faults(c.Want)), locks):
		return "its config does not open its STATE"
	case slices.ContainsFunc(c.fileFaults(c.Want), stops):
		return "Talos cannot write its machine.files"
	case !emptied && slices.ContainsFunc(c.faults(c.Want), stops):
		return "its config does not open its EPHEMERAL"
	}
	return ""
}

// Locked says why the machine could not open STATE at its next boot though the
// wanted config mends that, or is empty. Such a config has to be made active.
func Locked(c Case) string {
	// A preview knows only the staged config of a node that has one.
	if c.Have == nil || c.Have.Pending {
		return ""
	}
	for _, f := range c.faults(c.Have) {
		if f.severity == locksState && !has(c.faults(c.Want), f) {
			return "its present config does not open its STATE, and Talos reads the next one only from there, so the node would not boot again. " +
				"Take the encryption of STATE back in an update that needs no reboot, which takes a VolumeConfig or Talos 1.14; or " + c.Wipe + "."
		}
	}
	return ""
}

// Deviation is what a preview has to be told of a machine that was just read.
// installDisk is the one on record.
func Deviation(machine *cluster.Machine, installDisk string) cluster.Deviation {
	found := cluster.Deviation{OwesReboot: machine.OwesReboot(), EtcdMoved: machine.Etcd.Moved}
	if machine.SystemDisk != installDisk {
		found.SystemDisk = machine.SystemDisk
	}
	next := machine.Config
	if machine.Staged != nil {
		next = machine.Staged
	}
	if next.Settings == nil {
		return found
	}
	for volume, recorded := range []*cluster.Encryption{&found.State, &found.Ephemeral} {
		if seen := machine.Partitions[volume].Encryption; seen != next.Settings.Volumes[volume].Encryption() {
			*recorded = seen
		}
	}
	found.EphemeralElsewhere = Case{Machine: machine}.elsewhere(next) == cluster.Yes
	return found
}
