package plan_test

import (
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// ephemeralSize is that of an EPHEMERAL with no limit.
const ephemeralSize = 38 << 30

// format gives a machine the system volumes that its first config asks for.
func (m *machine) format() {
	settings := m.config.Settings
	if m.formatted || settings == nil {
		return
	}
	m.formatted = true
	for i, volume := range settings.Volumes {
		m.partitions[i].Encryption = volume.Encryption()
	}
	m.partitions[cluster.Ephemeral].Size = ephemeralSize
	if limit := settings.Volumes[cluster.Ephemeral].MaxSize; limit > 0 {
		m.partitions[cluster.Ephemeral].Size = min(limit, ephemeralSize)
	}
}

// takeUnchecked applies the program as a provider did that judged no setting and
// rebooted for none that Talos accepts at once.
func (s *stack) takeUnchecked() {
	goal := s.goal()
	for name, node := range s.spec.Nodes {
		m, pins, rec := s.at(node.Address.Host), s.record.Pins, s.record.Nodes[name]
		config, err := goal.Configs.Render(cluster.Rendering{
			Node: name, ClusterName: pins.ClusterName, Contract: pins.Contract, Endpoint: pins.Endpoint, Issuer: pins.Issuer,
			InstallDisk: rec.InstallDisk, Components: m.config.Components, InstallerImage: m.config.InstallerImage,
		})
		if err != nil {
			panic(err)
		}
		config.Mark, m.config = m.config.Mark, config
		rec.Seen.ConfigHash, rec.EphemeralSize = config.Hash, 0
		s.record.Nodes[name] = rec
	}
	s.last = &goal.Spec
}

// harmOfBoot says why a machine would not come back from a reboot into a config.
// Talos opens STATE as the active config said, and EPHEMERAL as the next one does.
func harmOfBoot(m *machine, next *cluster.Config) string {
	if !m.formatted || next.Settings == nil {
		return ""
	}
	for volume, config := range []*cluster.Config{cluster.State: m.config, cluster.Ephemeral: next} {
		plain := len(config.Settings.Volumes[volume].Keys) == 0
		if plain != (m.partitions[volume].Encryption == cluster.Unencrypted) {
			return "it reboots a machine that cannot open " + cluster.SystemVolume(volume).String()
		}
	}
	for _, file := range next.Settings.Files {
		if file.Op == "create" && !strings.HasPrefix(file.Name, "/var/") {
			return "it reboots a machine that cannot write its files"
		}
	}
	return ""
}
