package sim

import (
	"fmt"
	"time"
)

// PowerOff pulls the plug. Connections are reset and new ones refused.
func (m *Machine) PowerOff() {
	m.power.Lock()
	defer m.power.Unlock()
	m.halt(powerCut)
}

// PowerOn boots a machine that is off or hung, and does nothing to one that
// runs. The machine answers after Delays.Boot.
func (m *Machine) PowerOn() {
	m.power.Lock()
	defer m.power.Unlock()

	if !read(m.sim, func() bool { return m.powered }) {
		m.halt(powerCycle)
		m.start(m.sim.delays.Boot)
	}
}

// Reboot presses the reset button. Not being a client's doing, it is never a
// violation.
func (m *Machine) Reboot() {
	m.power.Lock()
	defer m.power.Unlock()
	m.halt(powerCycle)
	m.start(m.sim.delays.Boot)
}

// Hang freezes the machine. Its ports accept connections and never answer, and
// open connections go silent. PowerOn revives it.
func (m *Machine) Hang() {
	m.power.Lock()
	defer m.power.Unlock()
	m.halt(freeze)
}

// Wipe erases STATE and EPHEMERAL behind the cluster's back and boots the
// machine, which keeps its hardware and installed version. It returns once the
// machine is up again.
func (m *Machine) Wipe() {
	m.power.Lock()
	defer m.power.Unlock()

	m.halt(powerCycle)
	m.erase(func() { m.disk.parts = nil; m.wipeState(); m.wipeEphemeral() })
	m.startAndWait()
}

// Swap replaces the machine by a blank one of the same make, with a new UUID
// and MAC and no faults. It returns once that one is up.
func (m *Machine) Swap() {
	options := m.Options()
	options.UUID, options.MAC, options.Faults = "", "", nil
	if err := m.SwapFor(options); err != nil {
		panic(fmt.Sprintf("options that were valid no longer are: %v", err))
	}
}

// SwapFor is Swap with other hardware. The address defaults to the old one.
func (m *Machine) SwapFor(options MachineOptions) error {
	if options.Address == "" {
		options.Address = m.Options().Address
	}
	hardware, err := newHardware(options)
	if err != nil {
		return fmt.Errorf("swap %s: %w", m.Address(), err)
	}

	m.power.Lock()
	defer m.power.Unlock()

	m.halt(powerCycle)
	m.erase(func() { m.forgetEverything(); m.fit(hardware) })
	m.startAndWait()
	return nil
}

// The functions below expect m.power held, and the simulator's lock not.

type haltKind int

const (
	powerCut haltKind = iota
	powerCycle
	freeze
)

// halt ends the current boot, and returns when all its goroutines have.
func (m *Machine) halt(kind haltKind) {
	var ending *boot

	m.update(func() {
		if kind == freeze {
			m.host.Silence()
		} else {
			m.host.Reset()
		}
		m.hung = kind == freeze && (m.powered || m.hung)
		m.powered = kind == powerCycle
		m.starts++

		if ending, m.boot = m.boot, nil; ending != nil {
			ending.cancel()
		}
	})
	if ending != nil {
		ending.tasks.Wait()
	}
}

// start powers the machine, and boots it after the firmware's delay.
func (m *Machine) start(delay time.Duration) {
	s := m.sim

	m.update(func() {
		if m.removed || s.ctx.Err() != nil {
			return
		}
		m.powered = true
		m.starts++
		if delay == 0 && !m.faults[NeverBoots] {
			m.bootTalos()
			return
		}

		start := m.starts
		s.tasks.Go(func() {
			if sleep(s.ctx, delay) && m.await(s.ctx, func() bool { return m.starts != start || !m.faults[NeverBoots] }) {
				m.update(func() {
					if m.starts == start {
						m.bootTalos()
					}
				})
			}
		})
	})
}

func (m *Machine) startAndWait() {
	m.start(0)
	m.await(m.sim.ctx, func() bool { return m.boot == nil || m.boot.apid != nil || m.boot.config != nil })
}
