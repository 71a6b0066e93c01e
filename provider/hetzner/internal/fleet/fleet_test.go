package fleet_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// A change of any of these names would roll the servers of every cluster.
func TestNamesStayTheSame(t *testing.T) {
	pool := fleet.Pool{Name: "agent", ServerType: "cx23", Locations: []string{"fsn1"}, Count: 11, Exclude: []int{2, 3, 4, 5, 6, 7, 8, 9, 10}, FloatingIP: true}
	require.Equal(t, []fleet.Server{
		{Name: "my-k8s-012345-agent-1-f6f694", Location: "fsn1", Index: 1, PlacementGroup: "my-k8s-012345-agent-f6f694-1", FloatingIP: "my-k8s-012345-agent-1"},
		{Name: "my-k8s-012345-agent-11-f6f694", Location: "fsn1", Index: 11, PlacementGroup: "my-k8s-012345-agent-f6f694-2", FloatingIP: "my-k8s-012345-agent-11"},
	}, pool.Servers(fleet.Prefix("My K8s!", "0123456789abcdef")))
}

func TestOnlyAServerWhoseLocationChangesGetsANewName(t *testing.T) {
	pool := fleet.Pool{Name: "a", ServerType: "cx23", Locations: []string{"fsn1"}, Count: 3}
	before := pool.Servers("k")
	pool.Locations = []string{"fsn1", "nbg1"}
	after := pool.Servers("k")
	require.Equal(t, []fleet.Server{before[0], before[2]}, []fleet.Server{after[0], after[2]})
	require.NotEqual(t, before[1].Name, after[1].Name)
}

func TestGroupsShareThePoolsBounds(t *testing.T) {
	for least := range 8 {
		for most := least; most < 8; most++ {
			var mins, maxes int
			for _, group := range (fleet.Pool{Name: "a", Autoscaled: true, Min: least, Max: most, Locations: []string{"fsn1", "nbg1", "hel1"}}).Groups("k") {
				require.LessOrEqual(t, group.Min, group.Max)
				mins, maxes = mins+group.Min, maxes+group.Max
			}
			require.Equal(t, [2]int{least, most}, [2]int{mins, maxes})
		}
	}
}

func TestAnyNamesGiveDistinctHostnames(t *testing.T) {
	seen := map[string]bool{}
	for _, component := range []string{"", "___", "ÄÖÜ", strings.Repeat("long-", 20)} {
		clear(seen)
		for _, name := range []string{"a", strings.Repeat("a", 62) + "1", strings.Repeat("a", 62) + "2"} {
			prefix := fleet.Prefix(component, "0123456789abcdef")
			pool := fleet.Pool{Name: name, Count: 100, Autoscaled: true, Locations: []string{"fsn1"}}
			for _, hostname := range []string{pool.Servers(prefix)[99].Name, pool.Groups(prefix)[0].Name + "-0123456789abcdef"} {
				require.Empty(t, validation.IsDNS1123Label(hostname), hostname)
				require.False(t, seen[hostname], hostname)
				seen[hostname] = true
			}
		}
	}
}

func TestAServerIsRecalledFromItsNameAlone(t *testing.T) {
	pool := fleet.Pool{Name: "db-2", ServerType: "cx23", Locations: []string{"fsn1"}, Count: 12, FloatingIP: true}
	for _, server := range pool.Servers("k-1") {
		recalled, ok := fleet.Recall(server.Name)
		require.True(t, ok)
		recalled.Location = server.Location
		require.Equal(t, server, recalled)
		require.True(t, pool.Named("k-1", server.Name))
		require.False(t, fleet.Pool{Name: "db"}.Named("k-1", server.Name))
	}
}

func TestAServerGoesOnlyIfItIsBlankOrItsNodeWasRetired(t *testing.T) {
	for deletion, want := range map[fleet.Deletion]fleet.Verdict{
		{Presence: cluster.Blank}:                                  fleet.Delete,
		{Presence: cluster.Blank, InUpdate: true}:                  fleet.Delete,
		{Presence: cluster.Silent, InUpdate: true, Retired: true}:  fleet.Delete,
		{Presence: cluster.Silent, InUpdate: true}:                 fleet.Refuse,
		{Presence: cluster.Ours, InUpdate: true, Retired: true}:    fleet.Refuse,
		{Presence: cluster.Foreign, InUpdate: true, Retired: true}: fleet.Refuse,
		{Presence: cluster.Silent}:                                 fleet.LeaveToSweep,
		{Presence: cluster.Ours}:                                   fleet.LeaveToSweep,
	} {
		require.Equal(t, want, deletion.Judge(), "%+v", deletion)
	}
}
