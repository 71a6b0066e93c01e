package hetzner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// patchesOf gives the patches of a pool's first node, as one text.
func patchesOf(t *testing.T, e *engine, pool string) string {
	t.Helper()
	for name, node := range e.all("ClusterNodes")[0].inputs.Get("nodes").AsMap().All {
		if strings.Contains(name, "-"+pool+"-1-") {
			return fmt.Sprintf("%#v", node.AsMap().Get("patches"))
		}
	}
	require.Fail(t, "no node of the pool "+pool)
	return ""
}

func TestSchedulableControlPlanesBecomeTargetsOfLoadBalancers(t *testing.T) {
	t.Parallel()
	const (
		label       = "node.kubernetes.io/exclude-from-external-load-balancers"
		schedulable = `patches: [{cluster: {allowSchedulingOnControlPlanes: true}}]`
	)
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	for text, lifted := range map[string]bool{
		``:          false,
		schedulable: true,
		schedulable + "\ncontrolPlane: {count: 1, serverType: cx23, labels: {" + label + `: ""}}`:                              false,
		schedulable + "\ncontrolPlanePatches: [{machine: {nodeLabels: {" + label + `: "true"}}}]`:                              false,
		schedulable + "\ncontrolPlanePatches: [{machine: {nodeLabels: {" + label + `: {$patch: delete}}}}]`:                    false,
		"talosVersion: v1.14.0\ncontrolPlanePatches: [{apiVersion: v1alpha1, kind: KubeNodeConfig, taints: {$patch: delete}}]": true,
	} {
		require.NoError(t, e.up(snapshot, text), text)
		require.Equal(t, lifted, strings.Contains(patchesOf(t, e, "cp"), label+": {$patch: delete}"), text)
	}
}

func TestKubeletsWaitForAManagerOfTheUsersOwnUnlessAPatchSaysThereIsNone(t *testing.T) {
	t.Parallel()
	const external = "externalCloudProvider: {enabled: true}"
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	program := []string{withSnapshot(cloud), `cloudControllerManager: {enabled: false}`, `workerPools: {a: {count: 1, serverType: cx23}, b: {autoscale: {min: 0, max: 1}, serverType: cx23}}`}
	told := func() []bool {
		return []bool{
			strings.Contains(patchesOf(t, e, "cp"), external), strings.Contains(patchesOf(t, e, "a"), external),
			strings.Contains(fmt.Sprintf("%#v", e.all("Autoscaler")[0].inputs.Get("workerPools")), external),
		}
	}
	require.NoError(t, e.up(program...))
	require.Equal(t, []bool{true, true, true}, told())
	require.NoError(t, e.up(append(program, `patches: [{cluster: {externalCloudProvider: {enabled: false}}}]`)...))
	require.Equal(t, []bool{false, false, false}, told())
}

func TestANodeWithAHostnameOfItsOwnIsGivenItsServersID(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	named := func(count string) string {
		return `workerPools: {db: {count: ` + count + `, serverType: cx23, patches: [{apiVersion: v1alpha1, kind: HostnameConfig, hostname: db}]}}`
	}
	require.ErrorContains(t, e.up(snapshot, named("2")), "workerPools.db: a patch would give all its servers one hostname")
	require.Zero(t, cloud.RequestCount())

	require.NoError(t, e.up(snapshot, named("1")))
	require.Contains(t, patchesOf(t, e, "db"), fmt.Sprint("hcloud://", serverIDs(t, cloud)["db-1"]))
	require.NotContains(t, patchesOf(t, e, "cp"), "provider-id")
}
