package removed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestTheTableReachesTheNewestKubernetesThatIsSupported(t *testing.T) {
	for talos := (cluster.Version{Major: 1, Minor: 12}); ; talos.Minor++ {
		oldest, newest, err := cluster.KubernetesRange(talos)
		if err != nil {
			require.Greater(t, talos.Minor, 14)
			return
		}
		for version := oldest; version.Minor <= newest.Minor; version.Minor++ {
			require.Contains(t, table, "\n"+version.Short()+" gate ", "add %s to ./generate, and run it", version.Short())
		}
	}
}

func TestAnArgumentIsRefusedFromTheVersionThatRemovedOrLockedIt(t *testing.T) {
	gate := func(enabled bool) cluster.Argument {
		return cluster.Argument{Component: cluster.Kubelet, Kind: cluster.FeatureGate, Name: "SidecarContainers", Enabled: enabled}
	}
	flag := func(component cluster.Component, name string) cluster.Argument {
		return cluster.Argument{Component: component, Kind: cluster.Flag, Name: name}
	}
	for name, c := range map[string]struct {
		argument cluster.Argument
		minor    int
		want     Removal
	}{
		"a gate before its lock":       {gate(false), 32, Removal{}},
		"a gate against its lock":      {gate(false), 36, Removal{Minor: 33, Locked: true}},
		"a gate with its lock":         {gate(true), 36, Removal{}},
		"a gate that is gone":          {gate(true), 37, Removal{Minor: 37}},
		"a flag before its removal":    {flag(cluster.APIServer, "cloud-provider"), 32, Removal{}},
		"a flag that is gone":          {flag(cluster.APIServer, "cloud-provider"), 35, Removal{Minor: 33}},
		"another component's namesake": {flag(cluster.ControllerManager, "cloud-provider"), 37, Removal{}},
		"a flag of cAdvisor":           {flag(cluster.Kubelet, "containerd-namespace"), 37, Removal{Minor: 37}},
		"a name that never was":        {flag(cluster.Kubelet, "made-up"), 37, Removal{}},
		"a plugin that is gone":        {cluster.Argument{Kind: cluster.AdmissionPlugin, Name: "SecurityContextDeny"}, 30, Removal{Minor: 30}},
	} {
		removal, gone := Argument(c.argument, cluster.Version{Major: 1, Minor: c.minor})
		if require.Equal(t, c.want != Removal{}, gone, name); gone {
			require.Equal(t, c.want, removal, name)
		}
	}
}
