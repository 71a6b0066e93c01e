package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/siderolabs/talos/pkg/machinery/cel"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/types/block/blockhelpers"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/documents"
)

// This file holds what Talos 1.14 does with the documents that came with it.

// provider decodes a config with the library, having read for it what a Talos 1.14 knows besides.
func (v talosVersion) provider(text []byte) (config.Provider, documents.Config, error) {
	modern := documents.Config{Legacy: text}
	if v.minor >= 14 {
		var err error
		if modern, err = documents.Read(text); err != nil {
			return nil, modern, err
		}
	}
	provider, err := configloader.NewFromBytes(modern.Legacy)
	if err == nil && modern.Modern {
		provider = asSubmitted{provider, slices.Clone(text)}
	}
	return provider, modern, err
}

// asSubmitted shows clients the config that they sent, and not the one that the library was given.
type asSubmitted struct {
	config.Provider
	text []byte
}

func (a asSubmitted) Bytes() ([]byte, error)                         { return a.text, nil }
func (a asSubmitted) EncodeBytes(...encoder.Option) ([]byte, error)  { return a.text, nil }
func (a asSubmitted) EncodeString(...encoder.Option) (string, error) { return string(a.text), nil }

// unreadableBy gives the error of a Talos that finds this config on STATE, if it cannot load it.
func (c *machineConfig) unreadableBy(talos image) error {
	if c == nil || !c.modern.Modern || talos.version.minor >= 14 {
		return nil
	}
	return fmt.Errorf("failed to load config from STATE: it has documents of Talos 1.14, and this is %s", talos.version.tag)
}

// validateModern also refuses to move a volume that is in use to or from a partition of its own.
func (b *boot) validateModern(cfg *machineConfig) error {
	err := cfg.modern.Invalid
	b.update(func() {
		for _, name := range documents.Movable {
			if b.booted != nil && slices.Contains(b.m.disk.parts, name) != slices.Contains(cfg.modern.Partitions, name) {
				err = errors.Join(err, fmt.Errorf("the backing of the %q system volume cannot be changed after creation", name))
			}
		}
	})
	return err
}

// awaitDisk is the choice of an unattended install, which waits for as long as no disk matches.
func (b *boot) awaitDisk(ctx context.Context, match string) (string, error) {
	selector, err := cel.ParseBooleanExpression(match, celenv.DiskLocator())
	if err != nil {
		return "", err
	}
	disks, err := blockhelpers.MatchDisks(ctx, b.store.State(), &selector)
	if err != nil {
		return "", err
	}
	if len(disks) == 0 {
		<-ctx.Done()
		return "", ctx.Err()
	}
	return disks[0].TypedSpec().DevPath, nil
}

// provisionParts makes the partitions that the config asks for. One that it does
// not ask for is not mounted, so its data is out of sight.
func (b *boot) provisionParts() {
	for _, name := range slices.Clone(b.m.disk.parts) {
		if !slices.Contains(b.config.modern.Partitions, name) {
			b.m.wipePart(name)
		}
	}
	b.m.disk.parts = slices.Clone(b.config.modern.Partitions)
}

func (b *boot) listParts(list *resourceList, disk Disk) {
	for i, name := range documents.Movable {
		status := block.VolumeStatusSpec{Phase: block.VolumePhaseReady, Type: block.VolumeTypeDirectory}
		if slices.Contains(b.m.disk.parts, name) {
			status.Type, status.ParentLocation, status.Location = block.VolumeTypePartition, disk.path(), disk.path()+strconv.Itoa(i+5)
		}
		if b.image.version.minor >= 14 && b.booted != nil {
			add(list, block.NewVolumeStatus(block.NamespaceName, name), status)
		}
	}
}

// canWipe reports whether a reset may name a volume that is not one of every Talos.
func (b *boot) canWipe(label string, listed []string) bool {
	return b.image.version.minor >= 14 && slices.Contains(documents.Movable, label) &&
		(slices.Contains(listed, constants.EphemeralPartitionLabel) || read(b.m.sim, func() bool { return slices.Contains(b.m.disk.parts, label) }))
}

// wipePart erases what one of the movable volumes holds, wherever that is.
func (m *Machine) wipePart(name string) {
	m.disk.parts = slices.DeleteFunc(slices.Clone(m.disk.parts), func(part string) bool { return part == name })
	switch name {
	case "CRI":
		m.disk.images = nil
	case "KUBELET":
		m.disk.kubeletCertificate = nil
	case "ETCD":
		m.disk.etcd = nil
		if err := os.RemoveAll(m.path(constants.EtcdDataPath)); err != nil {
			m.sim.addProblem(err)
		}
	}
}

// wipeVar erases /var, but for the partitions that are mounted below it.
func (m *Machine) wipeVar() {
	for _, name := range documents.Movable {
		if !slices.Contains(m.disk.parts, name) {
			m.wipePart(name)
		}
	}
	doomed := []string{m.path("/var")}
	if slices.Contains(m.disk.parts, "ETCD") {
		// The pattern is well formed, and a failed read leaves nothing to erase.
		found, _ := filepath.Glob(m.path("/var/*"))
		inLib, _ := filepath.Glob(m.path("/var/lib/*"))
		doomed = slices.DeleteFunc(append(found, inLib...), func(path string) bool { return path == m.path("/var/lib") || path == m.path(constants.EtcdDataPath) })
	}
	for _, path := range doomed {
		if err := os.RemoveAll(path); err != nil {
			m.sim.addProblem(err)
		}
	}
}
