//go:build slow

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestThePluginInstallsFromAnArchive(t *testing.T) {
	t.Parallel()
	simtest.Program(t, "goreleaser")
	u := newUser(t, withoutKubernetes(t, simtest.Machines(1)))

	// A version that the source does not have can only have been linked in.
	u.make("archive", "VERSION=0.0.7").succeeds()
	name := fmt.Sprintf("pulumi-resource-talos-native-v0.0.7-%s-%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(u.path("dist/plugin/" + name))
	require.NoError(t, err)
	checksums, err := os.ReadFile(u.path("dist/plugin/pulumi-talos-native_0.0.7_checksums.txt"))
	require.NoError(t, err)
	require.Contains(t, string(checksums), fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name))

	u.pulumi("plugin", "install", "resource", "talos-native", "0.0.7", "--file", "dist/plugin/"+name).succeeds()
	u.pulumi("package", "get-schema", u.path("home/plugins/resource-talos-native-v0.0.7/"+pluginName)).succeeds(`"version": "0.0.7"`)
	u.declare(clusterOf(oneNode, untilEtcd))
	u.up().succeeds()
	require.Equal(t, []string{"cp-1"}, u.machines.Status().EtcdMembers)
}

// A clone has only what is committed.
func TestThePluginInstallsFromAClone(t *testing.T) {
	t.Parallel()
	u := newUser(t, withoutKubernetes(t, simtest.Machines(1)))
	u.declare(clusterOf(oneNode, untilEtcd))
	u.preview().fails("no resource plugin", pluginName)

	u.run("git", "clone", "--depth", "1", "file://"+root, "clone").succeeds()
	u.run("make", "-C", "clone", "install").succeeds()
	require.NoError(t, os.RemoveAll(u.path("clone")))

	u.pulumi("plugin", "ls").succeeds(provider.Name)
	u.up().succeeds()
	require.Equal(t, []string{"cp-1"}, u.machines.Status().EtcdMembers)
}
