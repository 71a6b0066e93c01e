package hetzner

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/internal/rescue"
)

// computer is the part of a server that runs.
type computer struct {
	status string
	starts int
	// disk is nil unless it holds Talos. No other system answers on any port.
	disk *rescue.Image
	// machine exists from the first boot of that disk until it is overwritten.
	machine *sim.Machine

	rescueArmed    bool // for the next boot
	rescueKeys     []ssh.PublicKey
	rescuePassword string
	rescue         *rescueBoot
}

var goArch = map[string]string{x86: "amd64", arm: "arm64"}

// Machine returns the machine behind the server of that name. It is nil if
// there is no such server, or it has not booted Talos.
func (c *Cloud) Machine(server string) *sim.Machine {
	c.mu.Lock()
	defer c.mu.Unlock()

	if s, ok := c.servers.named(server); ok {
		return s.machine
	}
	return nil
}

// runs reports whether the server of that name runs Talos with a config.
func (c *Cloud) runs(server string) bool {
	m := c.Machine(server)
	if m == nil {
		return false
	}
	status := m.Status()
	return status.Stage != sim.StageOff && status.Role != ""
}

// UserData returns a server's, which the API never shows.
func (c *Cloud) UserData(server string) string {
	c.mu.Lock()
	defer c.mu.Unlock()

	if s, ok := c.servers.named(server); ok {
		return s.userData
	}
	return ""
}

// currentStatus allows for a machine that Talos or a test turned off or on.
func (s *server) currentStatus() string {
	if s.machine == nil || s.rescue != nil || (s.status != statusRunning && s.status != statusOff) {
		return s.status
	}
	if status := s.machine.Status(); status.Stage == sim.StageOff && !status.Hung {
		return statusOff
	}
	return statusRunning
}

func (c *Cloud) powerOn(s *server) {
	if s.currentStatus() == statusRunning {
		return
	}
	s.status = statusRunning
	s.starts++

	switch {
	case s.rescueArmed:
		s.rescueArmed = false
		c.note(c.enterRescue(s))
	case s.machine != nil:
		s.machine.PowerOn()
	case s.disk != nil && s.disk.Arch == goArch[s.kind.arch] && !c.options.RecordsOnly:
		c.note(c.buildMachine(s))
	}
}

func (c *Cloud) powerOff(s *server) {
	s.status = statusOff
	c.leaveRescue(s)
	if s.machine != nil {
		s.machine.PowerOff()
	}
}

func (c *Cloud) restart(s *server) {
	c.powerOff(s)
	c.powerOn(s)
}

// soon does what the operating system was asked to, unless that boot ends first.
func (c *Cloud) soon(s *server, work func(*server)) {
	boot := s.starts
	time.AfterFunc(2*c.options.ActionTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()

		if c.ctx.Err() == nil && s.starts == boot && s.status == statusRunning && slices.Contains(c.servers.rows, s) {
			work(s)
		}
	})
}

func (c *Cloud) buildMachine(s *server) (err error) {
	network, private := s.privateAddresses()
	options := sim.MachineOptions{
		TalosVersion: s.disk.Version, Schematic: s.disk.Schematic, Platform: s.disk.Platform, Arch: s.disk.Arch, Installed: true,
		Disks: []sim.Disk{{Name: "sda", Size: uint64(s.diskSize) * 1e9, Model: "QEMU HARDDISK"}},
		Cores: s.kind.cores, MemoryGiB: s.kind.memory,
		Hostname: s.name, ProviderID: fmt.Sprintf("hcloud://%d", s.id), UserData: unwrap(s.userData),
		PrivateNetwork: network, ExtraAddresses: texts(private),
	}
	if s.disk.Platform != "hcloud" { // only that platform asks the metadata service
		options.Hostname, options.ProviderID, options.UserData = "", "", nil
	}
	if s.ipv4 != nil {
		options.Address = s.ipv4.address
	} else {
		options.BehindNAT = len(private) > 0
	}

	if s.machine, err = c.sim.AddMachine(options); err == nil {
		c.shield(s)
		c.connect(s)
	}
	return err
}

func (c *Cloud) scrapMachine(s *server) {
	if s.machine != nil {
		c.sim.RemoveMachine(s.machine)
		s.machine = nil
	}
}

func (s *server) privateAddresses() (network string, addresses []netip.Addr) {
	if len(s.links) > 0 {
		network = fmt.Sprint(s.links[0].network.id)
	}
	return network, each(s.links, func(l *link) netip.Addr { return l.address })
}

func (s *server) plug() {
	if s.machine != nil {
		network, addresses := s.privateAddresses()
		s.machine.Plug(network, addresses...)
	}
}

func (c *Cloud) shield(s *server) {
	if s.machine != nil {
		s.machine.Shield(c.admission(s))
	}
}

// unwrap reads user data as Talos does: plain, base64, or base64 of gzip.
func unwrap(userData string) []byte {
	decoded, err := base64.StdEncoding.DecodeString(userData)
	if err != nil {
		return []byte(userData)
	}
	if reader, err := gzip.NewReader(bytes.NewReader(decoded)); err == nil {
		if plain, err := io.ReadAll(io.LimitReader(reader, 16<<20)); err == nil {
			return plain
		}
	}
	return decoded
}

func texts(addresses []netip.Addr) []string { return each(addresses, netip.Addr.String) }
