package health_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

func TestAMemberNearItsQuotaIsAWarningAndFailsNoLevel(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		size, inUse, quota int64
		want               string
	}{
		"below the default": {size: 1638 * mib, inUse: mib},
		"at the default":    {size: 1639 * mib, inUse: mib, want: "cp-2 has 1639.0 MiB (1.0 MiB in use). Set defragment"},
		"below its own":     {size: 80*mib - 1, inUse: mib, quota: 100 * mib},
		"at its own":        {size: 80 * mib, inUse: 80 * mib, quota: 100 * mib, want: "cp-2 has 80.0 MiB (80.0 MiB in use). Delete Kubernetes objects"},
		"with none":         {size: 9000 * mib, inUse: mib, quota: -1},
	} {
		s := healthy()
		machine := s.machine("cp-2")
		machine.Etcd.Size, machine.Etcd.InUse, machine.Config.EtcdQuota = c.size, c.inUse, c.quota
		report := s.at(cluster.LevelReady)
		require.Equal(t, health.True, report.Status, name)
		if c.want == "" {
			require.Empty(t, report.Warnings(), name)
			continue
		}
		require.Len(t, report.Warnings(), 1, name)
		require.Contains(t, report.Warnings()[0], c.want, name)
	}
}
