package sim

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// systemDisk is what survives a reboot.
type systemDisk struct {
	device string // empty until Talos is installed

	// The boot partitions and META.
	image    image
	previous *image
	onTrial  bool   // image has not been up and ready yet, so a failure reverts it
	staged   *image // to install during the next boot

	metaKeys keySlots // what opens STATE

	// STATE.
	state    partition
	config   *machineConfig
	identity string

	// EPHEMERAL, besides the files in Machine.dir.
	etcd   *etcdData
	hasCNI bool
	images map[storedImage]bool

	kubeletCertificate *kubeletCertificate

	ephemeral partition
	files     []string // that machine.files has created
	parts     []string // of EPHEMERAL, that have partitions of their own
}

// A Wipe is what one Reset call erased.
type Wipe struct {
	Time time.Time
	// Partitions are labels, such as "STATE" and "EPHEMERAL".
	Partitions []string
	// SystemDisk means the whole of it, Talos included.
	SystemDisk bool
	// UserDisks are device paths.
	UserDisks []string
}

// Wipes returns what resets have erased on this machine, oldest first.
func (m *Machine) Wipes() []Wipe {
	return read(m.sim, func() []Wipe { return slices.Clone(m.wipes) })
}

// erase runs a wipe on a halted machine. It takes the lock.
func (m *Machine) erase(wipe func()) {
	m.sim.update(func() {
		wipe()
		m.sim.afterWipe()
	})
}

func (s *Simulator) afterWipe() {
	s.retireClusters()
	s.excuseViolations()
}

func (m *Machine) apply(wipe Wipe) {
	if wipe.SystemDisk {
		m.forgetEverything()
	}
	if slices.Contains(wipe.Partitions, constants.StatePartitionLabel) {
		m.wipeState()
	}
	if slices.Contains(wipe.Partitions, constants.EphemeralPartitionLabel) {
		m.wipeEphemeral()
	}
	for _, label := range wipe.Partitions {
		m.wipePart(label)
	}
	for _, device := range wipe.UserDisks {
		m.overwrite(device)
	}

	wipe.Time = time.Now()
	m.wipes = append(m.wipes, wipe)
}

func (m *Machine) wipeState() { m.disk.config, m.disk.identity, m.disk.state = nil, "", partition{} }

func (m *Machine) wipeEphemeral() {
	m.disk.hasCNI, m.disk.ephemeral, m.disk.files = false, partition{}, nil
	m.wipeVar()
}

func (m *Machine) forgetEverything() {
	m.disk.parts = nil
	m.wipeEphemeral()
	m.disk = systemDisk{}
}

func (m *Machine) overwrite(device string) {
	m.hardware.Disks = slices.Clone(m.hardware.Disks) // running boots share the old slice
	for i, disk := range m.hardware.Disks {
		if disk.path() == device {
			m.hardware.Disks[i].HoldsData = false
		}
	}
}

// upgradeTo installs beside the running version.
func (d *systemDisk) upgradeTo(next image) {
	d.previous, d.image, d.onTrial = new(d.image), next, true
}

func (d *systemDisk) revert() {
	d.image, d.previous, d.onTrial = *d.previous, nil, false
}

// path maps a path on the machine to the file that stands for it. It cannot
// lead out of the machine's directory.
func (m *Machine) path(onMachine string) string {
	return filepath.Join(m.dir, filepath.Clean("/"+onMachine))
}
