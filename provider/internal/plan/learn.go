package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

// Observe returns the record with a snapshot's read-backs in it, and the
// cluster's health. It is all that a refresh may write: no machine ID, no pin,
// and never that a node or the cluster is gone.
func Observe(goal Goal, record cluster.Record, snapshot cluster.Snapshot) (cluster.Record, health.Report) {
	s := newState(goal, record, snapshot, Progress{})
	if record = s.readBack(record.Clone()); goal.Configs != nil {
		s.noteDrift(record)
	}
	return record, s.Health
}

// Learn is Observe for an update, which also comes to know machines by their
// IDs and pins what they run. It notes each node's health in progress.
func Learn(goal Goal, record cluster.Record, snapshot cluster.Snapshot, progress Progress) cluster.Record {
	s := newState(goal, record, snapshot, progress)
	record = record.Clone()
	record.Bootstrapped = record.EtcdHasRun()
	record.Defragmented = s.defragmented()
	s.noteOutage()
	for _, n := range s.nodes {
		if !s.Confirmed(n.Node) {
			continue
		}
		record.Bootstrapped = record.Bootstrapped || s.Bootstrapped
		s.noteLearner(n)
		if n.Machine.Config.Mark.Adopted != "" && !record.Adopted {
			record.Adopted, record.Adopting = true, true
		}
		record.Creating = record.Creating || !s.bootstrapped || n.Machine.Config.Mark.Creating != ""
		n.Record = s.identify(n)
		record.Nodes[n.Name] = n.Record
		if record.Manifests == "" && n.ControlPlane() {
			record.Manifests = s.firstManifests(n.Machine.Config)
		}
		progress.Peak[n.Name] = max(progress.Peak[n.Name], s.level(n))
		if n.Machine.Services["kubelet"].Healthy {
			delete(progress.KubeletDown, n.Name)
		} else if progress.KubeletDown[n.Name].IsZero() {
			progress.KubeletDown[n.Name] = snapshot.Now
		}
		if s.level(n) < n.Record.RequiredHealth {
			delete(progress.Recovered, n.Name)
		} else if progress.Recovered[n.Name].IsZero() {
			progress.Recovered[n.Name] = snapshot.Now
		}
	}
	for _, l := range s.Leavers {
		if l.Kube.Ready == cluster.Yes {
			progress.WasReady[leaverWho(l)] = true
		}
	}
	s.noteRemains()
	return s.readBack(record)
}

func (s *state) identify(n *node) cluster.NodeRecord {
	rec := n.Record
	rec.Role, rec.MachineID, rec.Address = n.Spec.Role, n.Machine.ID, n.Machine.Address
	if n.Machine.Address == n.Spec.Address && !n.Spec.Paused {
		rec.InstanceID, rec.MaintenanceAddress, rec.PrivateAddress = n.Spec.InstanceID, n.Spec.MaintenanceAddress, n.Spec.PrivateAddress
	}
	if s.inherits(n) {
		// What is wrong with the pins is for the plan to say.
		choosePins(s, &findings{})
		rec.Inherited = s.inherited(n)
	}
	rec.InstallDisk, rec.Reinstalled = pinnedDisk(n), s.reinstalled(n)
	rec.EphemeralSize = cmp.Or(n.Machine.Partitions[cluster.Ephemeral].Size, rec.EphemeralSize)
	// The pin follows an input once the machine runs it, so that leaving the
	// input out again changes nothing.
	if installer := s.installer(n); installer.Schematic == n.Machine.Installer.Schematic || installer.Repository != "" {
		rec.Installer = installer
	} else if rec.Installer == (cluster.Installer{}) {
		rec.Installer = s.runningInstaller(n.Machine)
	}
	return rec
}

func (s *state) readBack(record cluster.Record) cluster.Record {
	for _, n := range s.nodes {
		rec, recorded := record.Nodes[n.Name]
		switch {
		case !recorded:
			continue
		case n.Predecessor != nil:
			rec.Seen.Blank = n.Predecessor.Machine == nil || n.NewInstance
		case s.Confirmed(n.Node):
			rec = s.readNode(n, rec)
		}
		record.Nodes[n.Name] = rec
	}
	record.Strays = nil
	for _, l := range s.Leavers {
		if !l.Recorded {
			record.Strays = append(record.Strays, l.Stray)
		}
	}
	if synced := s.Snapshot.Kubernetes.Manifests; synced != "" {
		record.Manifests = synced
	}
	record.BackupJob = s.backupJobID()
	return record
}

func (s *state) readNode(n *node, rec cluster.NodeRecord) cluster.NodeRecord {
	machine, before := n.Machine, rec.Seen
	seen := cluster.Seen{
		NodeName: machine.NodeName, Talos: machine.Talos, Components: machine.Config.Components,
		ConfigHash: machine.Config.Hash, StagedHash: machine.StagedHash, Unmarked: !sameMark(machine.Config.Mark, s.markFor(n, s.Record.Pins)),
		MemberID: cmp.Or(machine.Etcd.MemberID, before.MemberID), Extras: before.Extras, Cordoned: before.Cordoned, Level: s.level(n),
	}
	seen.Founder = !s.Bootstrapped && markedFounder(n)
	seen.Size = cmp.Or(s.instance(n).Size, before.Size)
	seen.Deviation = settings.Deviation(machine, rec.InstallDisk)
	if settled := s.goal.Lineage.Settled(); settled != (cluster.Credentials{}) && settled != machine.Config.Credentials {
		seen.Credentials = machine.Config.Credentials
	}
	if len(machine.MACs) > 0 {
		seen.MAC = slices.Min(machine.MACs)
	}
	if machine.Installer.Schematic != rec.Installer.Schematic {
		seen.Schematic = machine.Installer.Schematic
	}
	if s.Snapshot.Kubernetes.Listed {
		seen.Extras, seen.Cordoned = n.Kube.Extras, n.cordoned()
	}

	// A change that the record missed, as after a kill, requires what any other would.
	if before.ConfigHash != "" && (before.ConfigHash != seen.ConfigHash || before.Talos != seen.Talos || seen.Cordoned) {
		rec.RequiredHealth = max(rec.RequiredHealth, before.Level)
	}
	if seen.Level >= rec.RequiredHealth && !seen.Cordoned && !s.progress.busy(n.who()) {
		rec.RequiredHealth, rec.ChangeID, rec.Wiped = cluster.LevelNone, "", false
	}
	rec.Seen = seen
	return rec
}

// mostDriftPaths bounds what state keeps of one node's drift.
const mostDriftPaths = 8

// noteDrift records how each config that has changed since the last look differs
// from the program's. A preview cannot read the node, and state holds no config.
func (s *state) noteDrift(record cluster.Record) {
	for _, n := range s.nodes {
		rec, have := record.Nodes[n.Name], n.Machine.Config
		if !n.Recorded || !s.Confirmed(n.Node) || have.Hash == n.Record.Seen.ConfigHash && n.Record.Seen.Drift == nil {
			continue
		}
		want, err := s.renderRecorded(n, have.Components)
		if err != nil || want.Hash == have.Hash || want.Interim != nil && want.Interim.Hash == have.Hash {
			continue
		}
		change := settings.Reboots(s.settingsCase(n, have, want), s.goal.Configs.Diff(have, want))
		drift := &cluster.Drift{From: want.Hash, Reboot: change.Reboot[:min(len(change.Reboot), mostDriftPaths)], Network: change.Network}
		for i, line := range change.Lines {
			if i == mostDriftPaths {
				drift.Paths = append(drift.Paths, fmt.Sprintf("and %d more", len(change.Lines)-i))
				break
			}
			path, _, _ := strings.Cut(line, ": ")
			drift.Paths = append(drift.Paths, path)
		}
		rec.Seen.Drift = drift
		record.Nodes[n.Name] = rec
	}
}

// Conclude returns the record of an update that has reached its goal.
func Conclude(goal Goal, record cluster.Record) cluster.Record {
	record = atRest(record)
	for _, former := range goal.Former {
		record.Swept = max(record.Swept, former.DroppedIn)
	}
	for name, rec := range record.Nodes {
		// The newest are the settled ones from now on.
		if rec.Seen.Credentials == goal.Lineage.Newest() {
			rec.Seen.Credentials = cluster.Credentials{}
			record.Nodes[name] = rec
		}
	}
	record.Unfinished, record.Adopting, record.UpgradingFrom = false, false, cluster.Version{}
	record.Pins.Fallback, record.Creating = cluster.Fallback{}, false
	record.Reinstalled = cmp.Or(goal.Spec.ReinstallsOf("").Cluster, record.Reinstalled)
	return record
}

// atRest is a copy of the record in which no node has a change to recover from.
func atRest(record cluster.Record) cluster.Record {
	record = record.Clone()
	for name, rec := range record.Nodes {
		rec.RequiredHealth, rec.ChangeID, rec.Wiped = cluster.LevelNone, "", false
		record.Nodes[name] = rec
	}
	return record
}
