package settings

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Reboots corrects a change's reasons to reboot, which follow from its paths, by
// what is known of the machine.
func Reboots(c Case, change cluster.Change) cluster.Change {
	drop := func(match func(string) bool) {
		change.Reboot, change.Deferred = slices.DeleteFunc(slices.Clone(change.Reboot), match), slices.DeleteFunc(slices.Clone(change.Deferred), match)
	}
	add := func(deferred bool, reasons ...string) {
		if len(reasons) == 0 {
			return
		}
		change.Reboot, change.Harmless = slices.Concat(change.Reboot, reasons), false
		if deferred {
			change.Deferred = slices.Concat(change.Deferred, reasons)
		}
	}
	// Talos 1.14 restarts the container runtime by itself, and takes any config at once.
	modern := c.Machine.Talos.Series().Compare(cluster.Version{Major: 1, Minor: 14}) >= 0
	if modern {
		credentials := change.Credentials
		drop(func(reason string) bool { return slices.Contains(credentials, reason) })
	}
	if c.owesReboot() {
		add(true, "the config that it has taken")
	}
	if c.Have.Settings == nil || c.Want.Settings == nil {
		return change
	}
	// A reboot is what a node with a locked STATE must not have, until the mended config is active.
	oldField := func(reason string) bool { return strings.HasPrefix(reason, "machine.systemDiskEncryption") }
	if modern && Locked(c) != "" {
		drop(oldField)
	}
	add(true, c.etcdReasons()...)
	if !slices.ContainsFunc(change.Reboot, oldField) {
		// These are not tried first: the keys of STATE would be saved even by a trial.
		add(false, c.volumeReasons()...)
	}
	return change
}

func (c Case) owesReboot() bool {
	return c.Have != nil && c.Have == c.Machine.Config && c.Machine.OwesReboot()
}

// etcdReasons names what etcd reads only when it starts, beside cluster.etcd.
func (c Case) etcdReasons() (reasons []string) {
	if c.Have == nil || c.Have.Settings == nil || c.Want.Role != cluster.ControlPlane {
		return nil
	}
	have, want := c.Have.Settings, c.Want.Settings
	// Talos gives the peers a member's new address at once, but a member that is bound
	// to subnets goes on listening at the old one.
	listens := func(s *cluster.Settings) []netip.Addr {
		return slices.DeleteFunc(slices.Clone(s.Addresses), func(address netip.Addr) bool { return !holdsAny(s.EtcdListens, []netip.Addr{address}) })
	}
	gained := slices.ContainsFunc(listens(want), func(address netip.Addr) bool {
		return !slices.Contains(have.Addresses, address) && !slices.Contains(c.Machine.IPs, address.String())
	})
	if len(have.EtcdListens) > 0 && (gained || !slices.Equal(have.EtcdListens, want.EtcdListens) || !slices.Equal(have.EtcdAdvertises, want.EtcdAdvertises)) {
		reasons = append(reasons, "etcd's address")
	}
	// A control plane that joins evicts the member which bears its hostname, so the old name must go.
	short, _, _ := strings.Cut(c.Want.Hostname, ".")
	if c.Have.Hostname != c.Want.Hostname && c.Machine.Hostname != "" && !strings.EqualFold(short, strings.Split(c.Machine.Hostname, ".")[0]) {
		reasons = append(reasons, "the name of its etcd member")
	}
	return reasons
}

func (c Case) volumeReasons() (reasons []string) {
	for volume, want := range c.Want.Settings.Volumes {
		volume := cluster.SystemVolume(volume)
		have, disk := c.Have.Settings.Volumes[volume], c.onDisk(volume)
		switch {
		case c.changesKeys(volume), disk == cluster.Unopened && have.Encryption() != want.Encryption():
			reasons = append(reasons, "the keys of "+volume.String())
		case have.Mount != want.Mount && shareKind(have.Encryption(), disk):
			reasons = append(reasons, "the options of "+volume.String())
		}
	}
	if c.grows() {
		reasons = append(reasons, "the size of EPHEMERAL")
	}
	return reasons
}
