package oracle

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// Observe returns the record with a snapshot's read-backs in it, and the
// cluster's health. It is all that a refresh may write: no machine ID, no pin,
// and never that a node or the cluster is gone.
func Observe(goal Goal, record cluster.Record, snapshot cluster.Snapshot) (cluster.Record, health.Report) {
	s := newSurvey(goal, record, snapshot, Progress{})
	if record = s.readBack(record.Clone()); goal.Configs != nil {
		s.noteDrift(record)
	}
	return record, s.health
}

// Learn is Observe for an update, which also comes to know machines by their
// IDs and pins what they run. It notes each node's health in progress.
func Learn(goal Goal, record cluster.Record, snapshot cluster.Snapshot, progress Progress) cluster.Record {
	s := newSurvey(goal, record, snapshot, progress)
	record = record.Clone()
	for _, n := range s.nodes {
		if !s.confirmed(n) {
			continue
		}
		record.Bootstrapped = record.Bootstrapped || s.bootstrapped
		if n.machine.Config.Mark.Adopted != "" && !record.Adopted {
			record.Adopted, record.Adopting = true, true
		}
		n.rec = s.identify(n)
		record.Nodes[n.name] = n.rec
		if record.Manifests == "" && n.controlPlane() {
			record.Manifests = n.machine.Config.Manifests
		}
		progress.Peak[n.name] = max(progress.Peak[n.name], s.level(n))
		if n.machine.Services["kubelet"].Healthy {
			delete(progress.KubeletDown, n.name)
		} else if progress.KubeletDown[n.name].IsZero() {
			progress.KubeletDown[n.name] = snapshot.Now
		}
		if s.level(n) < n.rec.RequiredHealth {
			delete(progress.Recovered, n.name)
		} else if progress.Recovered[n.name].IsZero() {
			progress.Recovered[n.name] = snapshot.Now
		}
	}
	return s.readBack(record)
}

// confirmed reports whether the machine in a node's place is that node, beyond doubt.
func (s *survey) confirmed(n *node) bool {
	machine := n.machine
	if !machine.Up() || n.predecessor != nil || machine.Config.Role != n.spec.Role {
		return false
	}
	if n.rec.MachineID != "" {
		return n.rec.MachineID == machine.ID
	}
	return s.marked(machine.Config.Mark) && machine.Config.Mark.Node == n.name && s.recordedAs[machine.ID] == ""
}

func (s *survey) identify(n *node) cluster.NodeRecord {
	rec := n.rec
	rec.Role, rec.MachineID, rec.Address = n.spec.Role, n.machine.ID, n.machine.Address
	if n.machine.Address == n.spec.Address && !n.spec.Paused {
		rec.InstanceID, rec.MaintenanceAddress, rec.PrivateAddress = n.spec.InstanceID, n.spec.MaintenanceAddress, n.spec.PrivateAddress
	}
	rec.InstallDisk = s.pinnedDisk(n)
	// The pin follows an input once the machine runs it, so that leaving the
	// input out again changes nothing.
	if installer := s.installer(n); installer.Schematic == n.machine.Installer.Schematic || installer.Repository != "" {
		rec.Installer = installer
	} else if rec.Installer == (cluster.Installer{}) {
		rec.Installer = s.runningInstaller(n.machine)
	}
	return rec
}

func (s *survey) readBack(record cluster.Record) cluster.Record {
	for _, n := range s.nodes {
		rec, recorded := record.Nodes[n.name]
		switch {
		case !recorded:
			continue
		case n.predecessor != nil:
			rec.Seen.Blank = n.predecessor.machine == nil || n.newInstance
		case s.confirmed(n):
			rec = s.readNode(n, rec)
		}
		record.Nodes[n.name] = rec
	}
	record.Strays = nil
	for _, l := range s.leavers {
		if !l.recorded {
			record.Strays = append(record.Strays, l.Stray)
		}
	}
	if synced := s.snapshot.Kubernetes.Manifests; synced != "" {
		record.Manifests = synced
	}
	return record
}

func (s *survey) readNode(n *node, rec cluster.NodeRecord) cluster.NodeRecord {
	machine, before := n.machine, rec.Seen
	seen := cluster.Seen{
		NodeName: machine.NodeName, MemberID: machine.Etcd.MemberID, Talos: machine.Talos, Components: machine.Config.Components,
		ConfigHash: machine.Config.Hash, StagedHash: machine.StagedHash, Unmarked: !sameMark(machine.Config.Mark, s.markFor(n, s.record.Pins)),
		Extras: before.Extras, Cordoned: before.Cordoned, Level: s.level(n),
	}
	if seen.MemberID == 0 {
		seen.MemberID = before.MemberID
	}
	if len(machine.MACs) > 0 {
		seen.MAC = slices.Min(machine.MACs)
	}
	if machine.Installer.Schematic != rec.Installer.Schematic {
		seen.Schematic = machine.Installer.Schematic
	}
	if s.snapshot.Kubernetes.Listed {
		seen.Extras, seen.Cordoned = n.kube.Extras, n.kube.Cordon.State != ""
	}

	// A change that the record missed, as after a kill, owes what any other would.
	if before.ConfigHash != "" && (before.ConfigHash != seen.ConfigHash || before.Talos != seen.Talos || seen.Cordoned) {
		rec.RequiredHealth = max(rec.RequiredHealth, before.Level)
	}
	if seen.Level >= rec.RequiredHealth && !seen.Cordoned && !s.progress.busy(n.who()) {
		rec.RequiredHealth, rec.ChangeID = cluster.LevelNone, ""
	}
	rec.Seen = seen
	return rec
}

// Conclude returns the record of an update that has reached its goal.
func Conclude(goal Goal, record cluster.Record) cluster.Record {
	record = record.Clone()
	for _, former := range goal.Former {
		record.Swept = max(record.Swept, former.DroppedIn)
	}
	record.Unfinished, record.Adopting, record.UpgradingFrom = false, false, cluster.Version{}
	record.Pins.Fallback = cluster.Fallback{}
	for name, rec := range record.Nodes {
		rec.RequiredHealth, rec.ChangeID = cluster.LevelNone, ""
		record.Nodes[name] = rec
	}
	return record
}
