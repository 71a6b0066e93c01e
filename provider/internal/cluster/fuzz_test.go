package cluster_test

import (
	"net"
	"net/url"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/fuzztest"
)

var places = []string{"192.0.2.1", "192.0.2.1:50001", "[2001:db8::1]:50000", "2001:DB8:0::1", "::ffff:192.0.2.1", "fe80::1%eth0", "Node.Example.", "node-1:1"}

func FuzzAddress(f *testing.F) {
	fuzztest.Seed(f, 2000, places...)
	f.Fuzz(func(t *testing.T, text string) {
		address, err := cluster.ParseAddress(text)
		if err != nil {
			// A secret is taken out of the message by its quoted form.
			require.ErrorContains(t, err, strconv.Quote(text))
			return
		}
		for _, spelling := range []string{address.String(), address.HostPort()} {
			again, err := cluster.ParseAddress(spelling)
			require.NoError(t, err)
			require.Equal(t, address, again)
		}
		host, _, err := net.SplitHostPort(address.HostPort())
		require.NoError(t, err)
		require.Equal(t, address.Host, host)
		require.Equal(t, address.Host, cluster.EndpointHost(cluster.Endpoint(address.Host, cluster.KubernetesPort)))
	})
}

func FuzzEndpoint(f *testing.F) {
	fuzztest.Seed(f, 2000, append(places, "https://api.example", "HTTPS://[2001:db8::1]/", "https://192.0.2.1:443", "https://api.example:6443/")...)
	f.Fuzz(func(t *testing.T, text string) {
		endpoint, err := cluster.ParseEndpoint(text)
		if err != nil {
			require.ErrorContains(t, err, strconv.Quote(text))
			return
		}
		again, err := cluster.ParseEndpoint(endpoint)
		require.NoError(t, err)
		require.Equal(t, endpoint, again)
		parsed, err := url.Parse(endpoint)
		require.NoError(t, err)
		require.Equal(t, endpoint, "https://"+parsed.Host)
	})
}

func FuzzVersion(f *testing.F) {
	fuzztest.Seed(f, 2000, "v1.13.9", "1.36.0", " V1.14.0-RC.1 ", "v1.14.0-alpha.0-12-gabcdef", "1.2.3+build", "v1.13")
	release := cluster.Version{Major: 1, Minor: 14}
	f.Fuzz(func(t *testing.T, text string) {
		version, err := cluster.ParseVersion(text)
		if err != nil {
			require.ErrorContains(t, err, strconv.Quote(text))
			return
		}
		require.False(t, version.IsZero())
		var stored cluster.Components
		written, err := cluster.AllAt(version).MarshalText()
		require.NoError(t, err)
		require.NoError(t, stored.UnmarshalText(written))
		require.Equal(t, cluster.AllAt(version), stored)
		require.Equal(t, version.Compare(release), -release.Compare(version))
		require.Equal(t, version == release, version.Compare(release) == 0)
	})
}
