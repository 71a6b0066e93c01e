package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
)

func poolOf(count int, serverType string, resize bool) fleet.Pool {
	return fleet.Pool{Name: "a", Count: count, ServerType: serverType, Locations: []string{"fsn1"}, Resize: resize}
}

func after(last fleet.Roster, p fleet.Pool, existing []fleet.Existing) fleet.Roster {
	return last.Next("k8s", []fleet.Pool{p}, existing)
}

func TestAPoolThatWasNeverResizedHasItsUsualNames(t *testing.T) {
	var roster fleet.Roster
	for _, p := range []fleet.Pool{poolOf(2, "cx23", false), poolOf(12, "cx23", true), poolOf(13, "cx33", false), poolOf(1, "cx23", false)} {
		roster = after(roster, p, roster.Assumed())
		require.Equal(t, p.Servers("k8s"), roster.Servers(p, "k8s"))
	}
}

func TestAResizedPoolKeepsItsNamesAndGrowsIntoItsPlacementGroup(t *testing.T) {
	first := after(nil, poolOf(2, "cx23", false), nil)
	grown := poolOf(3, "cx33", true)
	want := poolOf(3, "cx23", false).Servers("k8s")
	require.Equal(t, want, after(first, grown, first.Assumed()).Servers(grown, "k8s"))
	require.Equal(t, want, after(nil, grown, first.Assumed()).Servers(grown, "k8s"), "a state without a roster")

	private := grown
	private.Private = true
	require.Equal(t, private.Servers("k8s"), after(first, private, first.Assumed()).Servers(private, "k8s"), "no server loses its public address")

	grown.Locations = []string{"nbg1"}
	require.Equal(t, grown.Servers("k8s"), after(first, grown, first.Assumed()).Servers(grown, "k8s"), "no server can move")
}

func TestAResizedServerCanBeReplacedByOneOfItsFirstType(t *testing.T) {
	first := after(nil, poolOf(1, "cx23", true), nil)
	resized := after(first, poolOf(1, "cx33", true), first.Assumed())
	require.Equal(t, resized, after(resized, poolOf(1, "cx33", false), resized.Assumed()), "the setting alone changes nothing")

	replaced := after(resized, poolOf(1, "cx23", false), resized.Assumed())
	require.NotEqual(t, resized[0].Name, replaced[0].Name)
	both := append(resized.Assumed(), replaced.Assumed()...)
	require.Equal(t, resized, after(replaced, poolOf(1, "cx33", false), both), "a roll that failed can be reverted")
}

func TestAServerOfAnotherTypeIsKeptUntilTheProgramAsksForAThird(t *testing.T) {
	first := after(nil, poolOf(1, "cx23", false), nil)
	rescaled := []fleet.Existing{{Name: first[0].Name, Location: "fsn1", Type: "cx33"}}
	refreshed := first.Seen(rescaled)
	for serverType, kept := range map[string]bool{"cx23": true, "cx33": true, "cx43": false} {
		p := poolOf(1, serverType, false)
		require.Equal(t, kept, after(first, p, rescaled)[0].Name == first[0].Name, "the update to %s", serverType)
		require.Equal(t, kept, after(refreshed, p, refreshed.Assumed())[0].Name == first[0].Name, "the preview of %s", serverType)
	}
	require.Equal(t, first[0].Name, after(refreshed, poolOf(1, "cx33", false), first.Assumed())[0].Name, "the update deletes nothing that its preview kept")
}

func TestAStateWithoutARosterKeepsAServerWhoseAddressWasUnassigned(t *testing.T) {
	p := poolOf(1, "cx23", false)
	existing := []fleet.Existing{{Name: p.Servers("k8s")[0].Name, Location: "fsn1", Type: "cx23", Private: true}}
	require.Equal(t, p.Servers("k8s"), after(nil, p, existing).Servers(p, "k8s"))
}
