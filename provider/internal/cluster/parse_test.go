package cluster_test

import (
	"fmt"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

func TestSpellingsOfAnAddressAreEqual(t *testing.T) {
	for want, spellings := range map[string][]string{
		"192.0.2.1":          {" 192.0.2.1\n", "192.0.2.1:50000", "::ffff:192.0.2.1"},
		"2001:db8::1":        {"[2001:db8::1]", "2001:DB8:0::1", "[2001:db8::1]:50000"},
		"[2001:db8::1]:5001": {"[2001:db8:0:0::1]:5001"},
		"node.example":       {"Node.Example.", "node.example:50000"},
	} {
		for _, text := range append(spellings, want) {
			address, err := cluster.ParseAddress(text)
			require.NoError(t, err)
			require.Equal(t, want, address.String(), text)
		}
	}
}

func TestABadAddressIsToldWhatToDo(t *testing.T) {
	for text, remedy := range map[string]string{
		"": "it is empty", "https://192.0.2.1": "leave out the scheme", "192.0.2.1/24": "leave out the prefix length",
		"192.0.2.1:0": "from 1 to 65535", "192.0.2.256": "such as 192.0.2.11", "0.0.0.0": "no single machine",
		"fe80::1%eth0": "give a routable one", "under_score": "or a DNS name",
	} {
		_, err := cluster.ParseAddress(text)
		require.ErrorContains(t, err, remedy, text)
	}
}

func TestOnlyABareEndpointGetsTheDefaultPort(t *testing.T) {
	for text, want := range map[string]string{
		"api.example": "https://api.example:6443", "2001:db8::1": "https://[2001:db8::1]:6443",
		"HTTPS://api.example/": "https://api.example", "https://api.example:8443": "https://api.example:8443",
	} {
		endpoint, err := cluster.ParseEndpoint(text)
		require.NoError(t, err)
		require.Equal(t, want, endpoint)
	}
	_, err := cluster.ParseEndpoint("http://api.example")
	require.ErrorContains(t, err, "the scheme must be https")
}

func TestVersionsAreOrderedAsReleases(t *testing.T) {
	var last cluster.Version
	for _, text := range []string{"1.9.10", "v1.13.0-alpha.2", "v1.13.0-alpha.10", "V1.13.0-rc.1", " 1.13.0 ", "v1.13.10"} {
		version, err := cluster.ParseVersion(text)
		require.NoError(t, err)
		require.Positive(t, version.Compare(last), text)
		last = version
	}
	for _, text := range []string{"1.13", "latest", "v1.13.x"} {
		_, err := cluster.ParseVersion(text)
		require.ErrorContains(t, err, "give all three numbers")
	}
}

func TestSupportedPairsAreThoseOfTalosItself(t *testing.T) {
	for _, minor := range []int{10, 11, 12, 13} {
		talos := cluster.Version{Major: 1, Minor: minor}
		upstream, err := compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: talos.String()})
		require.NoError(t, err)
		for kubernetes := 26; kubernetes < 40; kubernetes++ {
			theirs, err := compatibility.ParseKubernetesVersion(fmt.Sprintf("1.%d.1", kubernetes))
			require.NoError(t, err)
			ours := cluster.CheckPair(talos, cluster.Version{Major: 1, Minor: kubernetes, Patch: 1})
			require.Equal(t, theirs.SupportedWith(upstream) == nil, ours == nil, "Talos %s with Kubernetes 1.%d", talos, kubernetes)
		}
	}
}

func TestARecordFromANewerProviderIsRefused(t *testing.T) {
	_, err := cluster.DecodeRecord(`{"format": 2}`)
	require.ErrorContains(t, err, "upgrade the provider")
}
