package settings

import (
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// partFaults finds what a part of EPHEMERAL can take only on empty disks. Talos
// refuses to move its data, but only once it runs 1.14, and does not check the keys.
func (c Case) partFaults(config *cluster.Config) (faults []fault) {
	if c.Have == nil || c.Have.Settings == nil {
		return nil
	}
	for _, name := range cluster.PartsOfEphemeral {
		before, had := c.Have.Settings.Parts[name]
		after, has := config.Settings.Parts[name]
		add := func(severity severity, text string) {
			faults = append(faults, fault{key: name + text, severity: severity, text: fmt.Sprintf("%s %s; or %s.", name, text, c.Wipe)})
		}
		switch {
		case has && !had:
			add(harmful, "is a directory on EPHEMERAL, and Talos never moves it to a partition of its own. Take the provisioning out of its VolumeConfig")
		case had && !has:
			add(harmful, "has a partition of its own, and Talos never moves it back. Keep its VolumeConfig, and so Talos 1.14")
		case !sharesKey(before, after):
			add(stopsBoot, "would not open with the config's encryption, so the node would not boot again. Set that back, or keep a present key while you add a new one")
		case before.Selector != after.Selector || before.MaxSize != after.MaxSize || before.Share != after.Share:
			add(doubtful, "stays on its disk and never shrinks, whatever its new provisioning says. Leave it there")
		}
	}
	return faults
}

// sharesKey also holds for two volumes that have none.
func sharesKey(before, after cluster.Volume) bool {
	for slot, key := range after.Keys {
		if before.Keys[slot] == key {
			return true
		}
	}
	return len(before.Keys)+len(after.Keys) == 0
}

// selectorFaults finds an UnattendedInstallConfig that would leave a blank machine waiting for ever.
func (c Case) selectorFaults(config *cluster.Config) []fault {
	if !config.Settings.WaitsForDisk || c.Have != nil || c.Machine.SystemDisk != "" || len(c.Machine.Disks) == 0 ||
		slices.ContainsFunc(c.Machine.Disks, config.Settings.InstallsOn) {
		return nil
	}
	return []fault{{key: "install selector", severity: harmful,
		text: "UnattendedInstallConfig.provisioning.diskSelector matches no disk of the machine, so Talos would never be installed. Correct it; `talosctl get disks --insecure` lists them."}}
}
