package resources

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

func TestAFailedUpdateThatChangedNothingSavesTheTalosconfigOfAKilledRotation(t *testing.T) {
	first := pki.Placeholder()
	rotations, err := pki.Rotations{}.Draw(first, pki.Triggers{TalosCA: "1"}, time.Now())
	require.NoError(t, err)
	newest, err := first.Follow(rotations)
	require.NoError(t, err)
	job := reconcile.Job{Secrets: newest}
	job.Spec.Nodes = map[string]cluster.Node{"cp": {Role: cluster.ControlPlane, Address: cluster.Address{Host: "192.0.2.1"}}}
	job.Record.Pins.ClusterName = "home"
	var req nodesRequest
	req.State.SecretsYAML, req.State.Talosconfig = first.YAML(), "as it was"

	state, err := afterUpdate(req, job, reconcile.Result{}, true)
	require.NoError(t, err)
	require.Equal(t, "as it was", state.Talosconfig, "no control plane was seen to have switched")

	var switched cluster.NodeRecord
	switched.Seen.Credentials = newest.Lineage().Newest()
	state, err = afterUpdate(req, job, reconcile.Result{Record: cluster.Record{Nodes: map[string]cluster.NodeRecord{"cp": switched}}}, true)
	require.NoError(t, err)
	saved, err := pki.ParseTalosconfig(state.Talosconfig)
	require.NoError(t, err)
	require.Equal(t, newest.Lineage().Newest().Talos.Issuer, pki.CAID(saved.Client.CA))
	require.Equal(t, first.YAML(), state.SecretsYAML)
}
