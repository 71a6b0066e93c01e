package sim

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
)

// This file holds what Talos does with a config only when it boots.

// bootSettings is the part of a boot that its config fixed.
type bootSettings struct {
	// locked and unopened say why STATE and EPHEMERAL did not open.
	locked, unopened error
	stuck            bool
	identified       bool           // STATE is mounted
	booted           *machineConfig // what the volumes and services started with
	etcdStarted      *machineConfig
	etcdListeners    []netip.Addr // nil means every address
}

// imageFiles are those of Talos's image that configs are known to overwrite.
var imageFiles = []string{
	"/etc/hosts", "/etc/resolv.conf", "/etc/os-release", "/etc/nfsmount.conf", "/etc/lvm/lvm.conf", "/etc/containerd/config.toml", "/etc/cri/containerd.toml",
	"/etc/ssl/certs/ca-certificates.crt", "/etc/" + constants.CRIConfig, "/etc/" + constants.CRICustomizationConfigPart,
}

func (b *boot) mountState() {
	if b.m.disk.identity == "" {
		b.m.disk.identity = rand.Text() + rand.Text()[:17]
	}
	b.identified = true
}

// writeFiles gives the files that a disk has after Talos's writeUserFiles task, and that task's error.
func writeFiles(cfg *machineConfig, before []string) (after []string, err error) {
	files, err := cfg.Machine().Files()
	after = slices.Clone(before)
	for _, file := range files {
		name, op := file.Path(), file.Op()
		lasts := strings.HasPrefix(strings.TrimLeft(name, "/"), "var/") || path.Dir(name) == constants.ManifestsDirectory
		switch {
		case op != "create" && op != "overwrite" && op != "append":
			err = errors.Join(err, fmt.Errorf("unknown operation for file %q: %q", name, op))
		case op != "create" && !slices.Contains(after, name) && !slices.Contains(imageFiles, name):
			err = errors.Join(err, fmt.Errorf("file must exist: %q", name))
		case op == "create" && !lasts && name != "/etc/"+constants.CRICustomizationConfigPart:
			return after, fmt.Errorf("create operation not allowed outside of /var: %q", name)
		case lasts && !slices.Contains(after, name):
			after = append(after, name)
		}
	}
	return after, err
}

// prepareDisks is the boot up to the start of its services. After a failed task
// Talos waits with its API open, and then reboots.
func (b *boot) prepareDisks(ctx context.Context) (err error) {
	if !b.mountVolumes(ctx) {
		return ctx.Err()
	}
	b.update(func() {
		if b.m.disk.files, err = writeFiles(b.config, b.m.disk.files); err != nil {
			causes, noun := strings.Split(err.Error(), "\n"), "errors"
			if len(causes) == 1 {
				noun = "error"
			}
			b.console("task writeUserFiles (1/1): writeUserFiles failed, rebooting in %.0f minutes. You can use talosctl apply-config or talosctl edit mc to fix the issues, error:\n%d %s occurred:\n\t* %s",
				constants.FailurePauseTimeout.Minutes(), len(causes), noun, strings.Join(causes, "\n\t* "))
			err = fmt.Errorf("writeUserFiles failed: %w", err)
			b.failBoot(err)
		}
	})
	if err != nil {
		sleep(ctx, constants.FailurePauseTimeout)
	}
	return err
}

func (b *boot) failBoot(err error) {
	b.stuck = true
	b.m.sim.violate(nil, "%s could not boot: %v", b.m.label(), err)
}

// doomed describes the machines that run, and would not after their next boot.
func (s *Simulator) doomed() (texts []string) {
	for _, m := range s.machines {
		d := &m.disk
		if d.config == nil || m.boot == nil || m.boot.stuck || m.boot.stage == runtime.MachineStageResetting {
			continue
		}
		_, err := writeFiles(d.config, d.files)
		err = errors.Join(err, d.config.unreadableBy(d.image))
		if refused := d.ephemeral.refuses(d.config.keysFor(constants.EphemeralPartitionLabel)); refused != nil {
			err = fmt.Errorf("EPHEMERAL: %w", refused)
		}
		if refused := d.state.refuses(d.metaKeys); refused != nil {
			err = fmt.Errorf("STATE: %w", refused)
		}
		if err != nil {
			texts = append(texts, fmt.Sprintf("%s can no longer boot: %v", m.label(), err))
		}
	}
	return texts
}

// notInForce names what the active config says and the machine does not do yet.
func (b *boot) notInForce() (names []string) {
	if b.booted == nil || b.config == nil {
		return nil
	}
	note := func(name string, started *machineConfig, read func(*machineConfig) any) {
		if started != nil && started != b.config && !reflect.DeepEqual(read(started), read(b.config)) {
			names = append(names, name)
		}
	}
	note("etcd", b.etcdStarted, func(c *machineConfig) any {
		settings := c.Cluster().Etcd()
		return fmt.Sprint(settings.Image(), settings.ExtraArgs(), settings.AdvertisedSubnets(), settings.ListenSubnets())
	})
	note("environment", b.booted, func(c *machineConfig) any {
		if c.Environment() == nil {
			return "map[]"
		}
		return fmt.Sprint(c.Environment().Variables())
	})
	note("workload isolation", b.booted, func(c *machineConfig) any { return c.modern.Isolation })
	note("files", b.booted, func(c *machineConfig) any { return c.RawV1Alpha1().MachineConfig.MachineFiles })
	note("trusted roots", b.booted, func(c *machineConfig) any { return c.TrustedRoots().ExtraTrustedRootCertificates() })
	if b.image.version.minor < 14 { // 1.14 restarts the container runtime
		note("registry credentials", b.booted, func(c *machineConfig) any {
			logins := map[string]string{}
			for host, auth := range c.RegistryAuthConfigs() {
				logins[host] = fmt.Sprint(auth.Username(), auth.Password(), auth.Auth(), auth.IdentityToken())
			}
			return logins
		})
	}
	if slices.ContainsFunc(b.booted.Machine().Kernel().Modules(), func(loaded config.KernelModule) bool {
		return !slices.ContainsFunc(b.config.Machine().Kernel().Modules(), func(wanted config.KernelModule) bool {
			return wanted.Name() == loaded.Name() && slices.Equal(wanted.Parameters(), loaded.Parameters())
		})
	}) {
		names = append(names, "kernel modules")
	}
	if !maps.Equal(b.m.disk.state.slots, b.config.keysFor(constants.StatePartitionLabel)) {
		names = append(names, "keys of STATE")
	}
	if !maps.Equal(b.m.disk.ephemeral.slots, b.config.keysFor(constants.EphemeralPartitionLabel)) {
		names = append(names, "keys of EPHEMERAL")
	}
	if b.deaf() {
		names = append(names, "etcd's address")
	}
	return names
}

// extraKernelArgs go to the first install and the legacy upgrade. A signed image ignores them.
func (b *boot) extraKernelArgs() string {
	if b.config == nil || b.hardware.SecureBoot {
		return ""
	}
	return strings.Join(b.config.Machine().Install().ExtraKernelArgs(), " ")
}

// preservedKernelArgs are all that an upgrade through the lifecycle API keeps.
func (b *boot) preservedKernelArgs() string {
	return strings.Join(slices.DeleteFunc(strings.Fields(b.image.kernelArgs), func(argument string) bool {
		name, _, _ := strings.Cut(argument, "=")
		return argument != "console=ttyS0" && !slices.Contains([]string{
			constants.KernelParamConfig, constants.KernelParamSideroLink, constants.KernelParamEventsSink, constants.KernelParamLoggingKernel,
			constants.KernelParamEquinixMetalEvents, constants.KernelParamAuditdDisabled, constants.KernelParamDashboardDisabled,
			constants.KernelParamNetIfnames, constants.KernelParamEnforceModuleSigVerify,
		}, name)
	}), " ")
}

// bindEtcd fixes what a member keeps until it starts again: its listeners and its client URLs.
func (b *boot) bindEtcd() {
	b.etcdStarted, b.etcdListeners = b.config, nil
	if subnets := b.config.Cluster().Etcd().ListenSubnets(); len(subnets) > 0 {
		b.etcdListeners = append([]netip.Addr{}, within(b.network.own, subnets)...)
	}
	b.cluster().clients[etcd.PeerURL(b.m.disk.etcd.peer)] = b.etcdAddresses()
}

// deaf reports whether the member listens at none of the addresses that its peers are told.
func (b *boot) deaf() bool {
	if b.member == nil || b.cluster() == nil || b.etcdListeners == nil {
		return false
	}
	told := b.cluster().advertised[etcd.PeerURL(b.m.disk.etcd.peer)]
	return !slices.ContainsFunc(told, func(address netip.Addr) bool { return slices.Contains(b.etcdListeners, address) })
}

// judgePeers runs when a member has got a new peer URL. One direction is enough
// between two members, so it takes two that are deaf to part them.
func (b *boot) judgePeers() {
	other := find(b.m.sim.controlPlanes, func(other *boot) bool { return other != b && other.cluster() == b.cluster() && other.deaf() })
	if other != nil && b.deaf() {
		b.m.sim.violate(nil, "%s and %s both tell etcd an address at which they do not listen, so they cannot connect again", other.m.label(), b.m.label())
	}
}
