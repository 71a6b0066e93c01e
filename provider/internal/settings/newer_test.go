package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

func TestAPartitionForEtcdKeepsItsKeyAndItsPlace(t *testing.T) {
	etcd := func(size, keys string) string {
		return document("VolumeConfig", "name: ETCD, provisioning: {maxSize: "+size+"}, encryption: {provider: luks2, keys: ["+keys+"]}")
	}
	const first, second = "{slot: 0, static: {passphrase: one}}", "{slot: 1, static: {passphrase: two}}"
	for _, c := range []struct{ to, refused, notice string }{
		{to: etcd("8GiB", first+", "+second)},
		{to: etcd("8GiB", second), refused: "ETCD would not open with the config's encryption"},
		{to: document("VolumeConfig", "name: ETCD, provisioning: {maxSize: 8GiB}"), refused: "ETCD would not open with the config's encryption"},
		{to: etcd("4GiB", first), notice: "ETCD stays on its disk and never shrinks"},
	} {
		verdict := settings.Judge(changing(t, etcd("8GiB", first), c.to))
		requireSays(t, verdict.Refusals, c.refused)
		requireSays(t, verdict.Notices, c.notice)
	}
}

func TestAnUnattendedInstallMustMatchADiskOfABlankMachine(t *testing.T) {
	for transport, refused := range map[string]string{"sata": "", "nvme": "matches no disk of the machine"} {
		c := changing(t, "", document("UnattendedInstallConfig", `provisioning: {diskSelector: {match: 'disk.transport == "`+transport+`"'}}`))
		c.Have, c.Machine.Config, c.Machine.SystemDisk = nil, nil, ""
		requireSays(t, settings.Judge(c).Refusals, refused)
	}
}

// requireSays requires silence if want is empty.
func requireSays(t *testing.T, lines []string, want string) {
	t.Helper()
	require.Contains(t, strings.Join(lines, "\n"), want)
	require.Equal(t, want == "", len(lines) == 0, lines)
}
