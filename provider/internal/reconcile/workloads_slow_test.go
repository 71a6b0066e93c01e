//go:build slow

package reconcile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/sim"
)

func TestOneNodeWithABudgetIsUpgradedOnceItsChecksHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 1, 0, sim.Options{})
	check := func(apiVersion, kind, namespace, expr string) []cluster.Check {
		return []cluster.Check{{Path: "rollout.checks[0]", APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: "web", Expr: expr, Timeout: time.Second}}
	}
	w.spec.Patches = patches("cluster: {allowSchedulingOnControlPlanes: true}")
	w.spec.Rollout.Checks = check("ceph.rook.io/v1", "CephCluster", "", "true")
	w.mustUp()
	require.NotContains(t, w.said.String(), "rollout.checks", "a create asks no check")
	w.deploy(1, 1, "")

	w.spec.TalosVersion = version(t, "v1.13.10")
	w.upIsRefused("rollout.checks[0].apiVersion: the cluster does not serve ceph.rook.io/v1, so it has no kind CephCluster")
	w.spec.Rollout.Checks = check("apps/v1", "Scale", "", "true")
	w.upIsRefused("rollout.checks[0].kind: the cluster has no kind Scale to list in apps/v1")
	w.spec.Rollout.Checks = check("v1", "Node", "default", "true")
	w.upIsRefused("rollout.checks[0].namespace: a Node is in no namespace")
	w.spec.Rollout.Checks = check("apps/v1", "Deployment", "", "object.status.readyReplicas")
	w.upIsRefused("rollout.checks[0].expr: on Deployment default/web it gives a value of type int, not a boolean")

	const unmet = "rollout.checks[0]: Deployment default/web does not meet `object.status.readyReplicas > 1`"
	failing, holding := check("apps/v1", "Deployment", "", "object.status.readyReplicas > 1"), check("apps/v1", "Deployment", "default", "object.status.readyReplicas == 1")
	w.spec.Rollout.Checks = failing
	w.upFails("cannot mark cp-1 as out of service: " + unmet + ". Waited 1s (rollout.checks[0].timeout).")
	require.Contains(t, w.said.String(), ": mark cp-1 as out of service: "+unmet)
	require.Empty(t, w.Calls(upgrading))

	text, err := w.secrets.Talosconfig(pki.TalosconfigOptions{Endpoints: []string{w.Address(0)}}, time.Now())
	require.NoError(t, err)
	gate := reconcile.HealthCheck{Level: cluster.LevelReady, Timeout: time.Minute, Checks: failing}
	gate.Talosconfig, err = pki.ParseAdminTalosconfig(text)
	require.NoError(t, err)
	report, err := reconcile.AwaitHealth(w.Context(), w.env(), gate)
	require.EqualError(t, err, unmet+". Waited 1s (rollout.checks[0].timeout)")
	require.Equal(t, health.False, report.Status)
	require.Equal(t, unmet, reconcile.LookAtHealth(w.Context(), w.env(), gate).Conditions[health.ChecksHold].Message)
	gate.Checks = check("apps/v1", "Deployment", "", "object.status")
	_, err = reconcile.AwaitHealth(w.Context(), w.env(), gate)
	require.ErrorContains(t, err, "rollout.checks[0].expr: on Deployment default/web it gives a value of type map")
	require.NotContains(t, err.Error(), "Waited", "waiting cannot cure it")
	gate.Checks = holding
	report, err = reconcile.AwaitHealth(w.Context(), w.env(), gate)
	require.NoError(t, err)
	require.Equal(t, health.True, report.Conditions[health.ChecksHold].Status)

	w.spec.Rollout.Checks = holding
	w.mustUp()
	w.requireTalos("v1.13.10", "cp-1")
	require.Contains(t, w.said.String(), "warning: The pods of cp-1 are not evicted first, since it is the only node.")
	require.False(t, w.node("cp-1").Spec.Unschedulable)
}
