package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/factory"
)

var errBootloader = errors.New("failed to install bootloader: input/output error")

// installToDisk is the task of a first install. It tells how it goes only on the console.
func (b *boot) installToDisk(ctx context.Context, cfg *machineConfig) (device string, installed image, err error) {
	b.console("task install (1/1): starting")
	defer func() {
		if err != nil {
			b.console("task install (1/1): failed: %s", err)
			err = fmt.Errorf("task install: failed: %w", err)
		}
	}()

	if device, err = b.selectDisk(ctx, cfg); err != nil {
		return device, installed, err
	}
	if !slices.ContainsFunc(b.hardware.Disks, func(d Disk) bool { return d.path() == device && d.writable() }) {
		return device, installed, fmt.Errorf("lstat %s: no such file or directory", device)
	}

	reference := cmp.Or(cfg.Machine().Install().Image(), "ghcr.io/siderolabs/installer:"+b.image.version.tag)
	b.console("pulling %q", reference)
	if err = b.pullUnattended(ctx, inSystemContainerd(reference)); err == nil {
		installed, err = b.installedBy(reference)
	}
	if err != nil {
		return device, installed, err
	}

	b.kmsg("running Talos installer " + installed.version.tag)
	if !sleep(ctx, b.delays.Install) {
		return device, installed, ctx.Err()
	}
	if read(b.m.sim, func() bool { return b.m.faults[InstallFails] }) {
		b.kmsg("Error: " + errBootloader.Error())
		return device, installed, errors.New(`task "upgrade" failed: exit code 1`)
	}
	b.console("task install (1/1): install successful")
	return device, installed, nil
}

// runInstaller upgrades. It writes the boot slot that is not the default, whichever
// is running, so its second run in one boot overwrites the running version.
func (b *boot) runInstaller(ctx context.Context, next image) error {
	if !sleep(ctx, b.delays.Install) {
		return ctx.Err()
	}
	if host := b.image.version; host.minor > next.version.minor+1 {
		return fmt.Errorf("host version %s is too new to downgrade to Talos %s", host.tag[1:], next.version.tag[1:])
	}
	if host := b.image.version; host.minor < next.version.minor-2 {
		return fmt.Errorf("host version %s is too old to upgrade to Talos %s", host.tag[1:], next.version.tag[1:])
	}
	if err := next.version.decodes(read(b.m.sim, func() []byte { return b.config.text() })); err != nil {
		return fmt.Errorf("error loading machine configuration: %w", err)
	}
	if err := b.validateForInstaller(next.version); err != nil {
		return fmt.Errorf("machine configuration is invalid: %w", err)
	}
	if read(b.m.sim, func() bool { return b.m.faults[UpgradeFails] }) {
		return errBootloader
	}

	b.update(func() {
		kept := b.m.disk.image
		b.m.disk.upgradeTo(next)
		if b.upgraded && !sameBuild(kept, b.image) && !sameBuild(next, b.image) {
			b.m.sim.violate(nil, "%s ran the installer again before its reboot, which overwrote Talos %s, the version to fall back on", b.m.label(), b.image.version.tag)
		}
		b.upgraded = true
	})
	return nil
}

func sameBuild(a, b image) bool {
	return a.version == b.version && cmp.Or(a.schematic, factory.VanillaID) == cmp.Or(b.schematic, factory.VanillaID)
}

func (b *boot) installUpgradeAndReboot(ctx context.Context, next image, kexec bool) error {
	if err := b.runInstaller(ctx, next); err != nil {
		return err
	}
	b.update(func() { b.setStage(runtime.MachineStageRebooting) })
	return b.shutDown(ctx, ending{reboot: true, kexec: kexec})
}

// logUpgradeStart and logUpgradeEnd write what Talos does around the installer of
// the lifecycle API. From 1.14 on the lines are structured, and stay off the console.
func (b *boot) logUpgradeStart(reference, disk string) {
	if b.image.version.minor < 14 {
		b.console("starting upgrade: installer_image=%s, disk=%s", reference, disk)
		return
	}
	b.logLifecycle("starting upgrade", fmt.Sprintf(`"installer_image": %q, "disk": %q`, reference, disk))
}

func (b *boot) logUpgradeEnd(exitCode int32) {
	switch structured := b.image.version.minor >= 14; {
	case structured && exitCode == 0:
		b.logLifecycle("upgrade completed", `"exit_code": 0`)
	case structured:
		b.logLifecycle("upgrade failed", fmt.Sprintf(`"exit_code": %d`, exitCode))
	case exitCode == 0:
		b.console("upgrade completed successfully: exit_code=0")
	default:
		b.console("upgrade failed: exit_code=%d", exitCode)
	}
}

func (b *boot) logLifecycle(message, fields string) {
	b.log(machinedLog, `%s %s %s {"component": "machined", "service": "lifecycle", %s}`,
		b.hardware.now().UTC().Format(time.RFC3339), "\x1b[34mINFO\x1b[0m", message, fields)
}
