package cluster

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	blockpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/block"
	networkpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/network"
)

// Settings are the parts of a config that Talos accepts without asking whether
// the machine can follow them. Every Title is safe to show.
type Settings struct {
	Files []File
	// DoubleHostname is set if the config that a user gave names the machine in both forms.
	DoubleHostname bool

	Volumes [2]Volume
	// Parts holds those of the PartsOfEphemeral that have a partition of their own.
	Parts map[string]Volume
	// UserVolumes holds, by title, a digest of what is fixed when each is formatted.
	UserVolumes map[string]string
	// Disks are those of machine.disks.
	Disks []Named

	// Install is a digest of the disk or selector, and InstallsOn that selector, if there is one.
	Install    string
	InstallsOn func(Disk) bool
	// WaitsForDisk is set if Talos accepts a selector that matches no disk, and then never installs.
	WaitsForDisk bool
	// KernelArgs is a digest of the extraKernelArgs that an upgrade does not carry over, if there are any.
	KernelArgs string
	// Extensions is set if machine.install lists any.
	Extensions bool
	// ImageCmdline is set if GRUB takes the kernel arguments from the image, and so from its schematic.
	ImageCmdline bool

	// Links are those that the config uses and does not create.
	Links []LinkUse
	// EndsDHCP is set if the config turns the default DHCP off and gives no link another way to an address.
	EndsDHCP bool
	// Network is a digest of all that can give the machine an address, and Addresses are the static ones.
	Network   string
	Addresses []netip.Addr
	// KubernetesSubnets are those of pods and services.
	KubernetesSubnets []netip.Prefix
	// EtcdAdvertises, EtcdListens and KubeletUses filter the machine's addresses. Empty leaves the choice to Talos.
	EtcdAdvertises, EtcdListens, KubeletUses []string
}

// Named is a name that a config gives, with the setting that gives it.
type Named struct{ Name, Title string }

// File is an entry of machine.files. Its Name is its path.
type File struct {
	Named
	Op string
}

// LinkUse is a link that a config sets up, or builds on.
type LinkUse struct {
	Named
	// Selects is set if a selector finds the link, and not its name.
	Selects func(Link) bool
	// Alias is set if that selector is a LinkAliasConfig's.
	Alias bool
}

// Link is a network link of a machine.
type Link struct {
	Name string
	// AltNames are the kernel's other names for it. An alias is left out, as it lasts only as long as its config.
	AltNames []string
	Physical bool
	// Status is what a selector is evaluated on.
	Status *networkpb.LinkStatusSpec
}

// DiskStatus is what a disk selector is evaluated on.
type DiskStatus = blockpb.DiskSpec

// SystemVolume is a partition that a reinstall wipes.
type SystemVolume int

// The system volumes.
const (
	State SystemVolume = iota
	Ephemeral
)

func (v SystemVolume) String() string { return [...]string{"STATE", "EPHEMERAL"}[v] }

// Volume is what a config says of a system volume.
type Volume struct {
	// Keys is keyed by slot, and empty if the volume is not to be encrypted.
	Keys map[string]Key
	// Cipher and Mount are digests.
	Cipher, Mount string
	// MaxSize is in bytes, and zero if there is none or it depends on the disk. Share holds such a one.
	MaxSize uint64
	Share   string
	Fixed   bool
	// Selector is a digest of the disk selector, and Selects evaluates it.
	Selector string
	Selects  func(disk Disk, system bool) bool
}

// Key is one key of an encrypted volume.
type Key struct {
	// Kind is static, nodeID, kms or tpm.
	Kind string
	// Secret is equal for keys that open the same slot. It must not be shown or stored.
	Secret string
}

// Encryption is the kinds of a volume's keys, sorted and parted by commas, or
// one of the values below. It is empty if it is not known.
type Encryption string

// The values of an Encryption that name no key.
const (
	Unencrypted Encryption = "none"
	// Unopened is that of a volume which Talos failed to open.
	Unopened Encryption = "unopened"
)

// EncryptionOf is that of a volume with these kinds of key.
func EncryptionOf(kinds ...string) Encryption {
	return Encryption(strings.Join(slices.Compact(slices.Sorted(slices.Values(kinds))), ","))
}

// Encryption is what the volume has once it was formatted under this config.
func (v Volume) Encryption() Encryption {
	if len(v.Keys) == 0 {
		return Unencrypted
	}
	var kinds []string
	for key := range maps.Values(v.Keys) {
		kinds = append(kinds, key.Kind)
	}
	return EncryptionOf(kinds...)
}

// Partition is a system volume as Talos found it at its boot.
type Partition struct {
	Encryption Encryption
	Size       uint64
	// Disk is the path of the disk that holds it.
	Disk string
}

// Deviation is where a machine was seen to differ from the config that it would
// boot. It lets a preview, which reads no machine, tell a change that breaks a
// node from one that mends it. It is zero for most.
type Deviation struct {
	State     Encryption `json:"state,omitempty"`
	Ephemeral Encryption `json:"ephemeral,omitempty"`
	// EphemeralElsewhere is set if EPHEMERAL is not on a disk that the config selects.
	EphemeralElsewhere bool `json:"ephemeralElsewhere,omitempty"`
	// SystemDisk is set if it is not the recorded install disk.
	SystemDisk string `json:"systemDisk,omitempty"`
	EtcdMoved  bool   `json:"etcdMoved,omitempty"`
	OwesReboot bool   `json:"owesReboot,omitempty"`
}

// OwesReboot reports whether the machine took a config in this boot that is not
// in force until the next.
func (m *Machine) OwesReboot() bool {
	return m.Config != nil && m.Config.Mark.Reboot != "" && m.Config.Mark.Reboot == Digest(m.BootID)
}

// Disk finds a disk by any of its names.
func (h Hardware) Disk(name string) (Disk, bool) {
	for _, disk := range h.Disks {
		if disk.Path == name || slices.Contains(disk.Links, name) {
			return disk, true
		}
	}
	return Disk{}, false
}
