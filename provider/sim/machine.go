package sim

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// Machine is a place for one computer. The handle stays valid across Swap.
type Machine struct {
	sim  *Simulator
	dir  string // stands for the EPHEMERAL partition
	host *wire.Host

	// power serialises starting, stopping and wiping, which cannot be done
	// under the simulator's lock because they wait for goroutines.
	power sync.Mutex

	hardware hardware
	disk     systemDisk
	faults   map[Fault]bool
	// router is nil unless a cloud has said that the way out leads through one.
	router    *netip.Addr
	badConfig func([]byte) bool
	wipes     []Wipe

	powered, hung, removed bool
	boot                   *boot // nil unless Talos runs
	boots                  int
	starts                 int   // tells a pending boot that it was overtaken
	image                  image // what runs, or last ran
	address                netip.Addr
	hostname               string
	changed                chan struct{}
}

func (s *Simulator) addMachine(options MachineOptions, bootDelay time.Duration) (*Machine, error) {
	if options.Address == "" {
		options.Address = s.SpareAddress()
	}
	hardware, err := newHardware(options)
	if err != nil {
		return nil, fmt.Errorf("add a machine: %w", err)
	}
	dir, err := os.MkdirTemp(s.dir, "machine-")
	if err != nil {
		return nil, err
	}

	m := &Machine{sim: s, dir: dir, host: s.network.NewHost(), changed: make(chan struct{})}
	m.update(func() {
		if s.leased(hardware.lease) {
			err = fmt.Errorf("add a machine: %s is taken", hardware.lease)
			return
		}
		m.fit(hardware)
		s.machines = append(s.machines, m)
	})
	if err != nil {
		return nil, err
	}

	m.power.Lock()
	defer m.power.Unlock()
	m.start(bootDelay)
	return m, nil
}

// fit puts new hardware in this place.
func (m *Machine) fit(h hardware) {
	m.hardware, m.image, m.address, m.hostname = h, h.media, h.lease, ""
	m.disk, m.boots, m.wipes, m.badConfig = systemDisk{}, 0, nil, nil
	if h.Installed {
		m.disk.device, m.disk.image = find(h.Disks, Disk.writable).path(), h.media
	}
	m.faults = map[Fault]bool{}
	for _, fault := range h.Faults {
		m.faults[fault] = true
	}
}

// Address is where the machine answers now, or last did.
func (m *Machine) Address() string {
	return read(m.sim, func() string { return m.address.String() })
}

// Options returns the machine's options with the defaults filled in, such as
// its UUID and MAC.
func (m *Machine) Options() MachineOptions {
	return read(m.sim, func() MachineOptions {
		options := m.hardware.MachineOptions
		options.Disks = slices.Clone(options.Disks)
		return options
	})
}

// SetUserData replaces what the platform, or talos.config=, supplies from the next boot on.
func (m *Machine) SetUserData(config []byte) {
	m.update(func() { m.hardware.UserData = slices.Clone(config) })
}

// KeepConfig makes the saved config the user data, so that it outlasts a reset.
func (m *Machine) KeepConfig() { m.SetUserData(m.PersistedConfig()) }

// Disks returns the disks as they are now.
func (m *Machine) Disks() []Disk { return m.Options().Disks }

// ActiveConfig returns the config in force, as it was submitted, or nil.
func (m *Machine) ActiveConfig() []byte {
	return read(m.sim, func() []byte {
		if m.boot == nil {
			return nil
		}
		return m.boot.config.text()
	})
}

// PersistedConfig returns the config that the next boot will use, or nil.
func (m *Machine) PersistedConfig() []byte {
	return read(m.sim, func() []byte { return m.disk.config.text() })
}

// config returns the active config, or the saved one while Talos is not running.
func (m *Machine) config() *machineConfig {
	if m.boot != nil && m.boot.config != nil {
		return m.boot.config
	}
	return m.disk.config
}

// now is the time on the machine's own clock.
func (h *hardware) now() time.Time { return time.Now().Add(h.ClockSkew) }
