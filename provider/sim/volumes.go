package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

// A partition is STATE or EPHEMERAL. The zero value is empty.
type partition struct {
	formatted bool
	slots     keySlots // none unless it is encrypted
	size      uint64
}

// keySlots holds the keys of a LUKS header, or those that a config lists.
type keySlots map[int]key

type key struct {
	kind   block.EncryptionKeyType
	secret string
	salted bool
}

// keysFor prefers a VolumeConfig to machine.systemDiskEncryption, as Talos does.
func (c *machineConfig) keysFor(label string) keySlots {
	volume, _ := c.Volumes().ByName(label)
	encryption := volume.Encryption()
	if encryption == nil {
		encryption = c.Machine().SystemDiskEncryption().Get(label)
	}
	if encryption == nil {
		return nil
	}
	slots := keySlots{}
	for _, listed := range encryption.Keys() {
		k := key{kind: block.EncryptionKeyTPM, salted: listed.LockToSTATE()}
		switch {
		case listed.Static() != nil:
			k.kind, k.secret = block.EncryptionKeyStatic, string(listed.Static().Key())
		case listed.NodeID() != nil:
			k.kind = block.EncryptionKeyNodeID
		case listed.KMS() != nil:
			k.kind, k.secret = block.EncryptionKeyKMS, listed.KMS().Endpoint()
		}
		slots[listed.Slot()] = k
	}
	return slots
}

// refuses gives Talos's error for a partition that these keys do not open.
func (p partition) refuses(keys keySlots) error {
	switch {
	case !p.formatted, len(p.slots) == 0 && len(keys) == 0:
		return nil
	case len(p.slots) == 0:
		return errors.New("block dev type mismatch: xfs != luks")
	case len(keys) == 0:
		return errors.New("filesystem type mismatch: luks != xfs")
	}
	for slot, k := range keys {
		if held, ok := p.slots[slot]; ok && held == k {
			return nil
		}
	}
	return errors.New("error opening encrypted volume: no handlers available to get encryption keys from")
}

// open formats an empty partition. Of any other it rewrites the slots, if a key fits.
func (p *partition) open(keys keySlots) error {
	err := p.refuses(keys)
	if err == nil {
		p.formatted, p.slots = true, keys
	}
	return err
}

// openState begins a boot. The config is on STATE, so the keys come from META.
// Without them Talos loads no config, and opens no API.
func (b *boot) openState() {
	d := &b.m.disk
	if d.state.formatted {
		b.locked = d.state.open(d.metaKeys)
	}
	if b.locked != nil {
		b.failBoot(fmt.Errorf("STATE: %w", b.locked))
		return
	}
	if b.locked = d.config.unreadableBy(b.image); b.locked != nil {
		b.failBoot(b.locked)
		return
	}
	b.setConfig(d.config)
}

// mountVolumes waits for as long as it takes: the config may yet be mended.
func (b *boot) mountVolumes(ctx context.Context) bool {
	d := &b.m.disk
	b.update(func() {
		if !d.state.formatted {
			d.state = partition{formatted: true, slots: b.config.keysFor(constants.StatePartitionLabel)}
		}
		b.mountState()
		if b.unopened = d.ephemeral.refuses(b.config.keysFor(constants.EphemeralPartitionLabel)); b.unopened != nil {
			b.failBoot(fmt.Errorf("EPHEMERAL: %w", b.unopened))
		}
	})
	for opened := false; !opened; {
		if !b.m.await(ctx, func() bool { return d.ephemeral.refuses(b.config.keysFor(constants.EphemeralPartitionLabel)) == nil }) {
			return false
		}
		b.update(func() {
			fresh := !d.ephemeral.formatted
			if b.unopened = d.ephemeral.open(b.config.keysFor(constants.EphemeralPartitionLabel)); b.unopened == nil {
				opened, b.stuck, b.booted = true, false, b.config
				b.growEphemeral(fresh)
				b.provisionParts()
			}
		})
	}
	return true
}

// growEphemeral never shrinks it.
func (b *boot) growEphemeral(fresh bool) {
	volume, _ := b.config.Volumes().ByName(constants.EphemeralPartitionLabel)
	disk := b.hardware.Disks[max(0, slices.IndexFunc(b.hardware.Disks, func(d Disk) bool { return d.path() == b.m.disk.device }))]
	size := disk.Size - min(disk.Size, 2<<30)
	if limit := volume.Provisioning().MaxSize().ValueOrZero(); limit > 0 && !volume.Provisioning().MaxSizeNegative() {
		size = min(size, limit)
	}
	if ephemeral := &b.m.disk.ephemeral; fresh || volume.Provisioning().Grow().ValueOr(true) {
		ephemeral.size = max(ephemeral.size, size)
	}
}

func (b *boot) listVolumes(list *resourceList, disk Disk) {
	b.listParts(list, disk)
	for i, label := range systemVolumes {
		status := block.VolumeStatusSpec{
			Phase: block.VolumePhaseReady, Type: block.VolumeTypePartition,
			ParentLocation: disk.path(), Location: disk.path() + strconv.Itoa(i+2),
		}
		status.SetSize(100 << 20)
		var slots keySlots
		switch {
		case label == constants.MetaPartitionLabel:
		case label == constants.StatePartitionLabel && b.identified:
			slots = b.m.disk.state.slots
		case label == constants.EphemeralPartitionLabel && b.unopened != nil:
			status.Phase, status.ErrorMessage = block.VolumePhaseFailed, b.unopened.Error()
		case label == constants.EphemeralPartitionLabel && b.booted != nil:
			slots = b.m.disk.ephemeral.slots
			status.SetSize(b.m.disk.ephemeral.size)
		default:
			continue
		}
		for k := range maps.Values(slots) {
			status.EncryptionProvider, status.ConfiguredEncryptionKeys = block.EncryptionProviderLUKS2, append(status.ConfiguredEncryptionKeys, k.kind.String())
		}
		slices.Sort(status.ConfiguredEncryptionKeys)
		status.ConfiguredEncryptionKeys = slices.Compact(status.ConfiguredEncryptionKeys)
		add(list, block.NewVolumeStatus(block.NamespaceName, label), status)
	}
}

// encrypted lists the labels of the partitions that are.
func (d *systemDisk) encrypted() (labels []string) {
	if len(d.state.slots) > 0 {
		labels = append(labels, constants.StatePartitionLabel)
	}
	if len(d.ephemeral.slots) > 0 {
		labels = append(labels, constants.EphemeralPartitionLabel)
	}
	return labels
}
