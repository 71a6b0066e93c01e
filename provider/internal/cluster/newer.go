package cluster

import (
	"slices"
	"strings"
)

// PartsOfEphemeral are directories on EPHEMERAL, which can have partitions of their own from Talos 1.14 on.
var PartsOfEphemeral = []string{"ETCD", "CRI", "KUBELET", "LOG"}

// NewerTalos is the release whose documents are newer than our machinery.
var NewerTalos = Version{Major: 1, Minor: 14}

// ReadsNewer reports whether a Talos version reads what Config.Newer names.
func ReadsNewer(talos Version) bool { return talos.Series().Compare(NewerTalos) >= 0 }

// TooNewFor reports whether a Talos version is known to be unable to read the
// config, which may be nil. Such a Talos refuses it, and opens no API if it boots with it.
func (c *Config) TooNewFor(talos Version) bool {
	return c != nil && len(c.Newer) > 0 && !talos.IsZero() && !ReadsNewer(talos)
}

// On gives the config for a node that runs a Talos version: itself, or its Interim.
func (c *Config) On(talos Version) *Config {
	if c.TooNewFor(talos) && c.Interim != nil {
		return c.Interim
	}
	return c
}

// NewerAtFirstBoot is the part of Newer that counts only in a machine's first
// config, as it decides about disks or about the subnet of its pods.
func (c *Config) NewerAtFirstBoot() []string {
	return slices.DeleteFunc(slices.Clone(c.Newer), func(name string) bool {
		return !slices.Contains([]string{"UnattendedInstallConfig", "RAIDArrayConfig", "KubeNetworkConfig"}, name) &&
			!strings.HasPrefix(name, "VolumeConfig ") && !strings.Contains(name, ".filesystem")
	})
}
