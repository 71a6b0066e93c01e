//go:build slow

package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
)

// A default provider's name holds the version and the download URL that an SDK asks
// for. When either changes, Pulumi makes a second provider and asks it to compare
// the two configs. The resources that are still declared then move to it, and the
// old provider deletes the others, in a process that has seen nothing of the program.

// downloadURL is the one that the SDKs ask for.
func downloadURL(t *testing.T) string {
	t.Helper()
	var schema struct{ PluginDownloadURL string }
	require.NoError(t, json.Unmarshal([]byte(readFile(t, filepath.Join(root, "schema.json"))), &schema))
	require.NotEmpty(t, schema.PluginDownloadURL)
	return schema.PluginDownloadURL
}

// asAnSDK makes a YAML program ask for its provider as an SDK does.
func (p source) asAnSDK(t *testing.T) source {
	return p.withOptions("version: "+provider.Version, "pluginDownloadURL: "+downloadURL(t))
}

// requireMovedFrom requires that each of a cluster's children is as it was, under another provider.
func (s state) requireMovedFrom(t *testing.T, before state) {
	t.Helper()
	now := map[string]savedResource{}
	for _, saved := range s {
		now[saved.URN] = saved
	}
	require.NotEmpty(t, before.of("ClusterNodes").URN)
	for _, old := range before {
		if !strings.Contains(old.URN, ":Cluster$") {
			continue
		}
		moved := now[old.URN]
		require.Equal(t, old.ID, moved.ID, old.URN)
		require.Equal(t, old.Outputs, moved.Outputs, old.URN)
		require.NotEqual(t, old.Provider, moved.Provider, old.URN)
		require.Equal(t, s.of("ClusterNodes").Provider, moved.Provider, old.URN)
	}
}

// changeProvider gives a subject the SDKs' provider, and nothing else.
func (s *subject) changeProvider() {
	s.t.Helper()
	before := s.state()
	readOnly(s.t, s.machines, func() { s.use(s.original.asAnSDK(s.t)).up("--expect-no-changes").succeeds() })
	s.state().requireMovedFrom(s.t, before)
}

func TestAChangeOfProviderResetsNoMachine(t *testing.T) {
	t.Parallel()
	s := emptyPlainSubject(t, false).create()

	s.step("A rename with no alias is refused in the update that changes the provider too.", func() {
		s.use(s.original.asAnSDK(t).named("other")).up(carryOn).fails("`aliases` option").omits("deleted")
		s.use(s.original).up().succeeds()
	})
	s.step("The change alone moves the children, and the guards hold under the new provider.", func() {
		s.changeProvider()
		s.destroy("--target", s.urn("Intent"), "--target-dependents").fails("targets something that the cluster depends on")
	})
	s.step("The old provider's Delete of a replaced Intent resets nothing.", func() {
		s.use(s.original).up("--replace", s.urn("Intent")).succeeds("1 replaced")
	})
	s.step("The old provider cannot tell a targeted rename from a destroy, but protection holds.", func() {
		// Pulumi itself refuses the run while another resource has the old provider.
		alone := s.original.withOptions("dependsOn: []")
		s.declare("resources:", s.cluster(alone.with(protected)))
		s.up().succeeds()
		s.declare("resources:", s.cluster(alone.asAnSDK(t).named("other")))
		s.up("--target", s.urn("ClusterNodes")).fails("protected")
		s.use(s.original).up().succeeds()
	})
	s.machines.RequireNoViolations()
	s.destroy().succeeds()
	s.requireGone()
}
