package plan_test

import (
	"cmp"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// byID is where each disk has a second name.
const byID = "/dev/disk/by-id/"

// storage is what a machine has beside STATE and EPHEMERAL.
type storage struct {
	database
	// systemDisk is empty until Talos is installed, and wipesDisk empties it at the next boot.
	systemDisk string
	wipesDisk  bool
	// staysOff is set if the reset ends with the power off.
	staysOff bool
	// userData is the config that the machine takes whenever it boots with none.
	userData *cluster.Config
	// laterLink is made by an extension, and so is missing in maintenance mode.
	laterLink string
	// joinedWith holds the triggers that the program had when the machine got its first config.
	joinedWith cluster.Reinstalls
}

// install acts on a first config. Talos that is installed ignores what that says of disk and image.
func (m *machine) install(config *cluster.Config) {
	if m.systemDisk == "" {
		m.systemDisk, m.nextTalos = strings.Replace(config.InstallDisk, byID, "/dev/", 1), tagOf(config.InstallerImage)
	}
}

// erase is the end of a reset. It reports whether the machine is left blank.
func (m *machine) erase() (blank bool) {
	if m.wipesDisk {
		m.systemDisk, m.nextTalos = "", cluster.Version{}
	}
	m.talos, m.nextTalos = cmp.Or(m.nextTalos, m.talos), cluster.Version{}
	m.wipes, m.wipesDisk, m.config, m.staged, m.id = false, false, m.userData, nil, ""
	return m.config == nil
}

// keepAsUserData makes a machine's present config, without the mark, its user data.
func (m *machine) keepAsUserData() {
	m.userData = new(*m.config)
	m.userData.Mark = cluster.Mark{}
}

// noteTriggers has a machine that is wiped or configured carry out the program's triggers.
func (r *run) noteTriggers(step plan.Step) {
	before := r.record.Nodes[step.Who.Name].Reinstalled
	r.target(step).joinedWith = r.spec.ReinstallsOf(step.Who.Name).Over(before).Over(cluster.Reinstalls{Cluster: r.record.Reinstalled})
}

// asked reports whether the program asks for a machine to be reinstalled.
func (s *stack) asked(m *machine) bool {
	return s.wanted(m) && s.spec.ReinstallsOf(m.config.Mark.Node).Beyond(m.joinedWith)
}

// harmOfReinstall judges the wipe of a declared node.
func (r *run) harmOfReinstall(step plan.Step, m *machine) string {
	switch {
	case m.wipes:
		return ""
	case !r.asked(m):
		return "it wipes a machine whose reinstall is not asked for, or is done"
	case !r.spec.Rollout.AllowReboot:
		return "it reboots a node, which is not allowed"
	case step.WholeDisk && r.spec.Nodes[step.Who.Name].InstallDisk == "":
		return "it wipes Talos itself for no reason"
	case m.member != 0 && !slices.ContainsFunc(r.machines, func(other *machine) bool { return other != m && r.votes(other) }):
		return "it wipes the last of etcd's data"
	}
	return r.harmOfStop(step, m)
}
