package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// slack is how far a partition's size may differ from the one that was asked for.
const slack = 4 << 20

// onDisk is a volume's encryption as it was read, as it was recorded, or else as
// the machine's config says.
func (c Case) onDisk(volume cluster.SystemVolume) cluster.Encryption {
	recorded := [...]cluster.Encryption{c.Recorded.State, c.Recorded.Ephemeral}[volume]
	return cmp.Or(c.Machine.Partitions[volume].Encryption, recorded, c.Have.Settings.Volumes[volume].Encryption())
}

// shareKind reports whether two volumes are both plain, or have a kind of key in common.
func shareKind(a, b cluster.Encryption) bool {
	kinds := strings.Split(string(b), ",")
	return slices.ContainsFunc(strings.Split(string(a), ","), func(kind string) bool { return slices.Contains(kinds, kind) })
}

// opens reports whether a config has a key that the volume has too. Talos shows
// only the kinds of key that opened a volume, so the present config stands for the
// keys themselves, unless those kinds prove it wrong.
func (c Case) opens(volume cluster.SystemVolume, config *cluster.Config) bool {
	disk, have, next := c.onDisk(volume), c.Have.Settings.Volumes[volume], config.Settings.Volumes[volume]
	if c.Have.Pending || !shareKind(have.Encryption(), disk) {
		return shareKind(next.Encryption(), disk)
	}
	// The next boot opens STATE with the present config's keys, and so writes them all to its slots.
	for slot, key := range next.Keys {
		if have.Keys[slot] == key && (volume == cluster.State || shareKind(cluster.EncryptionOf(key.Kind), disk)) {
			return true
		}
	}
	return false
}

// volumeFaults finds what only an empty partition can take: Talos encrypts, places
// and limits a volume when it formats it, and checks nothing until the next boot.
func (c Case) volumeFaults(config *cluster.Config) (faults []fault) {
	if c.Have == nil || c.Have.Settings == nil {
		return nil
	}
	for volume, severity := range []severity{cluster.State: locksState, cluster.Ephemeral: stopsBoot} {
		volume := cluster.SystemVolume(volume)
		disk, wanted := c.onDisk(volume), config.Settings.Volumes[volume].Encryption()
		var cause, remedy string
		switch {
		case disk == cluster.Unopened, disk == cluster.Unencrypted && wanted == cluster.Unencrypted:
			continue
		case disk == cluster.Unencrypted:
			cause, remedy = "is not encrypted, and the config encrypts it", "Take the encryption out"
		case wanted == cluster.Unencrypted:
			cause, remedy = "is encrypted, and the config has no key for it", "Put the encryption back (if it was added after the install and never took effect, run `pulumi refresh`)"
		case !c.opens(volume, config):
			cause, remedy = "has none of the config's keys", "Keep a present key in its slot while you add the new one, and drop it in a later update"
		default:
			continue
		}
		faults = append(faults, fault{key: volume.String() + cause, severity: severity,
			text: fmt.Sprintf("%s %s, so the node would not boot again. %s; or %s.", volume, cause, remedy, c.Wipe)})
	}

	ephemeral, size := config.Settings.Volumes[cluster.Ephemeral], c.Machine.Partitions[cluster.Ephemeral].Size
	if ephemeral.MaxSize > 0 && size > ephemeral.MaxSize+slack {
		faults = append(faults, fault{key: fmt.Sprint("size ", ephemeral.MaxSize), severity: harmful,
			text: fmt.Sprintf("EPHEMERAL is larger than its provisioning.maxSize, and Talos never shrinks a volume. Raise it to %dMiB or leave it out; or %s.", (size+1<<20-1)>>20, c.Wipe)})
	}
	if c.elsewhere(config) == cluster.Yes {
		faults = append(faults, fault{key: "selector " + ephemeral.Selector, severity: harmful,
			text: fmt.Sprintf("EPHEMERAL is not on the disk that its provisioning.diskSelector asks for, and Talos never moves a volume. Set that back; or %s.", c.Wipe)})
	}
	return faults
}

// elsewhere says whether EPHEMERAL is on a disk that a config does not select.
func (c Case) elsewhere(config *cluster.Config) cluster.Fact {
	volume := config.Settings.Volumes[cluster.Ephemeral]
	disk, known := c.Machine.Disk(c.Machine.Partitions[cluster.Ephemeral].Disk)
	var misplaced bool
	switch {
	case known && c.Machine.SystemDisk != "":
		misplaced = !volume.Selects(disk, disk.Path == c.Machine.SystemDisk)
	case c.Have == nil:
		return cluster.Unknown
	case volume.Selector == c.Have.Settings.Volumes[cluster.Ephemeral].Selector:
		misplaced = c.Recorded.EphemeralElsewhere
	default:
		// A preview cannot evaluate a new selector. It may well mend one that was wrong.
		misplaced = !c.Recorded.EphemeralElsewhere && len(c.Machine.Disks) == 0
	}
	if misplaced {
		return cluster.Yes
	}
	return cluster.No
}

// diskFaults finds the disks that the machine lacks, and the install settings
// that an installed machine ignores.
func (c Case) diskFaults(config *cluster.Config) (faults []fault) {
	for _, wanted := range config.Settings.Disks {
		if _, found := c.Machine.Disk(wanted.Name); !found && len(c.Machine.Disks) > 0 && c.settled() {
			faults = append(faults, fault{key: "disk " + wanted.Name, severity: harmful,
				text: fmt.Sprintf("%s is not a disk of the machine, so %s. Correct it, or move the patch to the nodes that have that disk.", wanted.Title, bootStops)})
		}
	}
	if system := c.Machine.SystemDisk; c.installsElsewhere(config) {
		faults = append(faults, fault{key: "install disk", severity: inert,
			text: fmt.Sprintf("Talos is installed on %s, and the config names another install disk, which is not in force. Name %[1]s; or %s.", system, c.Move)})
	}
	if config.Settings.Extensions {
		faults = append(faults, fault{key: "extensions", severity: inert, text: "machine.install.extensions is not in force: Talos no longer reads it. List them in a Schematic."})
	}
	if config.Settings.KernelArgs != "" {
		faults = append(faults, fault{key: "kernel arguments", severity: inert,
			text: "machine.install.extraKernelArgs count only for a first install under GRUB, and an upgrade from Talos 1.13 on would drop them, so it is refused. " + UseSchematic})
	}
	return faults
}

// UseSchematic is the way to kernel arguments that last.
const UseSchematic = "Put them in the extraKernelArgs of a Schematic, take them out of the patch, and set machine.install.grubUseUKICmdline to true."

func (c Case) installsElsewhere(config *cluster.Config) bool {
	system := c.Machine.SystemDisk
	disk, read := c.Machine.Disk(system)
	switch {
	case system == "" || config.NeedsDisk:
		return false
	case config.Settings.InstallsOn != nil:
		return read && !config.Settings.InstallsOn(disk)
	case config.InstallDisk == "" || config.InstallDisk == system:
		return false
	case read:
		return !slices.Contains(disk.Links, config.InstallDisk)
	}
	return isKernelName(system) && isKernelName(config.InstallDisk)
}

// isKernelName tells /dev/sda from /dev/disk/by-id/…, which may be another name of any disk.
func isKernelName(disk string) bool { return strings.Count(disk, "/") == 2 }

// settled reports whether the machine has had the time to find its disks and links.
func (c Case) settled() bool {
	return c.Machine.Stage != "booting" || c.Machine.Services["cri"].Running()
}

// volumeNotices warns of changes whose effect cannot be told beforehand, or comes late.
func (c Case) volumeNotices() (notices []string) {
	have, want := c.Have.Settings, c.Want.Settings
	note := func(applies bool, format string, args ...any) {
		if applies {
			notices = append(notices, fmt.Sprintf(format, args...))
		}
	}
	for volume := range want.Volumes {
		before, after := have.Volumes[volume], want.Volumes[volume]
		note(len(before.Keys) > 0 && len(after.Keys) > 0 && before.Cipher != after.Cipher,
			"%s keeps the cipher, key size and block size with which it was formatted. To change them, %s.", cluster.SystemVolume(volume), c.Wipe)
	}
	note(c.changesKeys(cluster.State), "Talos opens STATE before it reads the new config, so the key slots of STATE change only at the second boot from now. Until then the old keys open it.")

	before, after := have.Volumes[cluster.Ephemeral], want.Volumes[cluster.Ephemeral]
	unmeasured := after.MaxSize > 0 && after.MaxSize != before.MaxSize && c.Machine.Partitions[cluster.Ephemeral].Size == 0
	note(unmeasured || after.Share != "" && after.Share != before.Share,
		"Talos never shrinks a volume. If EPHEMERAL is larger than its new provisioning.maxSize, %s.", c.Wipe)

	for _, title := range slices.Sorted(maps.Keys(want.UserVolumes)) {
		note(have.UserVolumes[title] != "" && have.UserVolumes[title] != want.UserVolumes[title],
			"%s gets another encryption, filesystem or disk, which a volume that exists cannot take: it stays where it is, and may not open at the next boot. "+
				"Give the new volume another name, or wipe the old one with `talosctl wipe disk`.", title)
	}
	note(have.Install != want.Install && !c.Want.NeedsDisk && len(c.Machine.Disks) == 0 && c.Machine.SystemDisk != c.Want.InstallDisk && !c.installsElsewhere(c.Want),
		"Talos stays on the disk on which it is installed. If the new install disk is another, %s.", c.Move)
	return notices
}

// changesKeys reports whether a volume that opens now is to get other keys.
func (c Case) changesKeys(volume cluster.SystemVolume) bool {
	before, after := c.Have.Settings.Volumes[volume], c.Want.Settings.Volumes[volume]
	return len(before.Keys) > 0 && len(after.Keys) > 0 && !maps.Equal(before.Keys, after.Keys) && shareKind(before.Encryption(), c.onDisk(volume))
}

// grows reports whether EPHEMERAL has been held back by a limit that the config lifts.
func (c Case) grows() bool {
	before, after := c.Have.Settings.Volumes[cluster.Ephemeral], c.Want.Settings.Volumes[cluster.Ephemeral]
	size := c.Machine.Partitions[cluster.Ephemeral].Size
	switch {
	case after.Fixed || after.MaxSize > 0 && after.MaxSize <= size+slack:
		return false
	case before.Fixed:
		return true
	case before.Share != "":
		return before.Share != after.Share
	}
	raised := after.MaxSize == 0 || after.MaxSize > before.MaxSize
	return before.MaxSize > 0 && raised && (size == 0 || size+slack >= before.MaxSize)
}
