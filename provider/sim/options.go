package sim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"
)

// DefaultTalosVersion is what a machine boots unless told otherwise.
const DefaultTalosVersion = "v1.13.9"

// Options describes a simulator. Only Dir and FirstAddress are required.
type Options struct {
	// Dir holds the machines' disks and the Kubernetes programs' logs.
	Dir string
	// FirstAddress is the first machine's IPv4 loopback address. The others
	// count up from it. The simulator's own listeners (etcd, kube-apiserver,
	// the proxy, the Image Factory) take high ports on this address.
	FirstAddress string
	// Machines are up, in maintenance mode, when Start returns.
	Machines []MachineOptions
	// Delays defaults to Fast().
	Delays Delays

	// KubeAPIServer and KubeControllerManager are paths to the real programs.
	// FindProgram supplies the defaults.
	KubeAPIServer, KubeControllerManager string
	// NoKubernetes never starts them, which saves several CPU seconds. Talos
	// and etcd work as usual, port 6443 stays closed and no Node registers.
	NoKubernetes bool

	// ProxyOnly makes machines drop connections that did not come through the
	// simulator's proxy.
	ProxyOnly bool
	// EtcdQuota is each member's database limit in bytes, unless its config sets
	// quota-backend-bytes. Default: 256 MiB.
	EtcdQuota int64
}

// MachineOptions describes one machine. The zero value is a bare metal
// machine with one empty disk, booted from an ISO.
type MachineOptions struct {
	// Address is the loopback address that DHCP gives the machine's first link:
	// enp0s3 on metal, and eth0 in a cloud.
	// Default: the next free one.
	Address string
	// ExtraAddresses are further addresses, of either family. The machine
	// listens on the loopback ones. The rest are only advertised: peers and the
	// proxy reach them inside the simulator.
	ExtraAddresses []string
	// BehindNAT hides Address from the machine itself, so that its certificates
	// cover it only if the config says so. It needs ExtraAddresses.
	BehindNAT bool
	// PrivateNetwork names the network that ExtraAddresses belong to. They then
	// come by DHCP on a second link, enp0s8 or eth1. Two networks may use the same range.
	PrivateNetwork string

	// TalosVersion is the booted version: v1.10.x to v1.14.x.
	TalosVersion string
	// Schematic is the Image Factory ID of the booted image, if it has one.
	Schematic string
	// Platform defaults to "metal". Any other is a cloud, and implies Installed.
	Platform string
	// Arch is "amd64", the default, or "arm64".
	Arch string
	// Cores and MemoryGiB are what its Node offers to pods. Default: 4 and 8.
	Cores, MemoryGiB int
	// SecureBoot makes the firmware refuse images that are not signed.
	SecureBoot bool
	// Installed means that Talos came as a disk image, on the first writable
	// disk, so the first config causes no install and no reboot.
	Installed bool
	// Disks defaults to one 20 GiB disk, sda.
	Disks []Disk

	// UUID and MAC default to random ones. Machines may share them.
	UUID, MAC string
	// ClockSkew is added to the machine's clock. It affects certificate checks
	// and node leases.
	ClockSkew time.Duration

	// Hostname is the name that DHCP or the platform offers.
	Hostname string
	// ProviderID is the platform's name for the machine, such as "hcloud://7".
	ProviderID string
	// UserData is a machine config that the platform supplies whenever the
	// machine boots without one.
	UserData []byte

	// Faults are in force from the start.
	Faults []Fault
}

// Disk is a block device.
type Disk struct {
	// Name is the kernel's, such as "sda" or "nvme0n1".
	Name string
	// Size is in bytes. Default: 20 GiB.
	Size uint64
	// Transport is such as "sata", "nvme" or "usb". Default: "virtio".
	Transport       string
	Model, Serial   string
	ReadOnly, CDROM bool
	// HoldsData marks a disk with the user's data on it. It turns false when an
	// install or a reset overwrites the disk: see Machine.Disks.
	HoldsData bool
}

func (d Disk) path() string   { return "/dev/" + d.Name }
func (d Disk) writable() bool { return !d.ReadOnly && !d.CDROM }

// hardware is a machine's options, parsed and with defaults filled in.
type hardware struct {
	MachineOptions

	lease netip.Addr
	extra []netip.Addr
	mac   net.HardwareAddr
	media image
}

func newHardware(o MachineOptions) (hardware, error) {
	o.Platform = cmp.Or(o.Platform, platformMetal)
	o.Installed = o.Installed || o.Platform != platformMetal
	o.Arch = cmp.Or(o.Arch, "amd64")
	o.Cores, o.MemoryGiB = cmp.Or(o.Cores, 4), cmp.Or(o.MemoryGiB, 8)
	o.UUID = cmp.Or(o.UUID, uuid.NewString())
	o.MAC = cmp.Or(o.MAC, randomMAC())
	o.Disks = withDiskDefaults(o.Disks)

	h := hardware{MachineOptions: o, media: image{schematic: o.Schematic, platform: o.Platform, signed: o.SecureBoot}}

	var err error
	if h.media.version, err = parseTalosVersion(cmp.Or(o.TalosVersion, DefaultTalosVersion)); err != nil {
		return h, err
	}
	if h.lease, err = parseLoopback(o.Address); err != nil {
		return h, err
	}
	if h.mac, err = net.ParseMAC(o.MAC); err != nil {
		return h, err
	}
	for _, text := range o.ExtraAddresses {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return h, err
		}
		h.extra = append(h.extra, address)
	}
	if o.BehindNAT && len(h.extra) == 0 {
		return h, fmt.Errorf("%s is behind NAT, so it needs an extra address of its own", o.Address)
	}
	if o.Installed && !slices.ContainsFunc(o.Disks, Disk.writable) {
		return h, fmt.Errorf("%s is installed, so it needs a writable disk", o.Address)
	}
	return h, nil
}

func withDiskDefaults(disks []Disk) []Disk {
	if len(disks) == 0 {
		disks = []Disk{{Name: "sda"}}
	}
	disks = slices.Clone(disks)
	for i := range disks {
		disks[i].Size = cmp.Or(disks[i].Size, 20<<30)
		disks[i].Transport = cmp.Or(disks[i].Transport, "virtio")
	}
	return disks
}

func randomMAC() string {
	mac := make(net.HardwareAddr, 6)
	_, _ = rand.Read(mac)
	mac[0] = 0x02 // locally administered
	return mac.String()
}

func parseLoopback(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || !address.IsLoopback() {
		return address, fmt.Errorf("%q is not a loopback address: use one in 127.0.0.0/8", text)
	}
	return address, nil
}
