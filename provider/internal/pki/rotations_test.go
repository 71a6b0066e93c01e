package pki_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

var allTriggers = pki.Triggers{TalosCA: "1", KubernetesCA: "1", Tokens: "1"}

// rotated passes the rotations through their stored form.
func rotated(t *testing.T, settled *pki.Secrets, before pki.Rotations, triggers pki.Triggers) (*pki.Secrets, pki.Rotations) {
	t.Helper()
	drawn, err := before.Draw(settled, triggers, time.Now())
	require.NoError(t, err)
	stored, err := pki.ParseRotations(drawn.Encode())
	require.NoError(t, err)
	newest, err := settled.Follow(stored)
	require.NoError(t, err)
	return newest, stored
}

func TestARotationReplacesWhatItsTriggerNamesAndNothingElse(t *testing.T) {
	first := pki.Placeholder()
	newest, rotations := rotated(t, first, pki.Rotations{}, pki.Triggers{KubernetesCA: "1"})
	was, is := first.Lineage().Newest(), newest.Lineage().Newest()
	require.NotEqual(t, was.Kubernetes, is.Kubernetes)
	is.Kubernetes = was.Kubernetes
	require.Equal(t, was, is)

	for _, same := range []pki.Triggers{{}, {KubernetesCA: "1"}} {
		_, again := rotated(t, first, rotations, same)
		require.Equal(t, rotations.Encode(), again.Encode())
	}

	all, _ := rotated(t, first, pki.Rotations{}, allTriggers)
	read, err := pki.Parse(all.YAML())
	require.NoError(t, err)
	require.True(t, read.Equal(all))
	require.True(t, read.SameCluster(first))
	require.Equal(t, "rotated secrets", fmt.Sprint(rotations))
}

func TestAnOldCAIsTrustedOnlyUntilItsRotationHasEnded(t *testing.T) {
	first := pki.Placeholder()
	during, rotations := rotated(t, first, pki.Rotations{}, allTriggers)
	client, err := during.TalosClient("", time.Now(), time.Hour)
	require.NoError(t, err)
	require.Contains(t, string(client.Roots()), string(first.Bundle().Certs.OS.Crt))
	retired, retiring := during.FormerTokens()
	require.Empty(t, retired)
	require.Equal(t, []string{first.Bundle().Secrets.BootstrapToken[:6]}, retiring)

	after, err := during.Follow(rotations)
	require.NoError(t, err)
	require.False(t, after.Lineage().Rotating())
	client, err = after.TalosClient("", time.Now(), time.Hour)
	require.NoError(t, err)
	require.Empty(t, client.Former)
	retired, _ = after.FormerTokens()
	require.Equal(t, retiring, retired)
}

func TestAGivenBundleNeverTakesARotationBack(t *testing.T) {
	first := pki.Placeholder()
	second, rotations := rotated(t, first, pki.Rotations{}, allTriggers)
	for _, given := range []*pki.Secrets{first, second} {
		taken, err := rotations.Take(first, given)
		require.NoError(t, err)
		require.Equal(t, rotations.Encode(), taken.Encode())
	}

	t.Log("A stack that began with the second has never heard of the first.")
	_, err := pki.Rotations{}.Take(second, first)
	require.ErrorContains(t, err, "its Talos CA is older than the cluster's")

	t.Log("Only what is new in a bundle is taken.")
	third, _ := rotated(t, second, pki.Rotations{}, pki.Triggers{TalosCA: "by hand"})
	taken, err := rotations.Take(first, third)
	require.NoError(t, err)
	newest, err := first.Follow(taken)
	require.NoError(t, err)
	require.True(t, newest.Equal(third))
}

func TestACAFromTalosctlIsTakenAheadOfOneThatATriggerDrewSince(t *testing.T) {
	first, now := pki.Placeholder(), time.Now()
	elsewhere, err := pki.Rotations{}.Draw(first, pki.Triggers{TalosCA: "by hand"}, now.Add(time.Hour))
	require.NoError(t, err)
	given, err := first.Follow(elsewhere)
	require.NoError(t, err)
	drawn, err := pki.Rotations{}.Draw(first, pki.Triggers{TalosCA: "1"}, now.Add(2*time.Hour))
	require.NoError(t, err)
	wanted, err := first.Follow(drawn)
	require.NoError(t, err)

	taken, err := drawn.Take(first, given)
	require.NoError(t, err)
	// The update that was refused has saved the rotations without it.
	newest, err := first.Follow(drawn.Then(taken))
	require.NoError(t, err)
	issuer := func(s *pki.Secrets) string { return s.Lineage().Newest().Talos.Issuer }
	require.Equal(t, []string{issuer(first), issuer(given), issuer(wanted)}, newest.Lineage().Talos.Live)
}
