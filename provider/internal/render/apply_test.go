package render_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

func TestApplyPatchesACompleteConfig(t *testing.T) {
	disk := patches("machine: {install: {disk: /dev/vda}}")
	given := rendered(t, "w", disk)

	same, err := render.Apply(given.Data, nil)
	require.NoError(t, err)
	require.Equal(t, given.Hash, same.Hash)

	patched, err := render.Apply(given.Data, newSpec(patches(gold, oldName)).Patches)
	require.NoError(t, err)
	require.Equal(t, rendered(t, "w", disk, patches(gold, newName)).Hash, patched.Hash)
}

func TestApplyNeverPassesOnThePlaceholderDisk(t *testing.T) {
	config, err := render.Apply(rendered(t, "w").Data, nil)
	require.NoError(t, err)
	require.True(t, config.NeedsDisk)
	require.NotContains(t, string(config.Data), render.PlaceholderDisk)
}

func TestApplyBlamesTheConfigOrThePatch(t *testing.T) {
	worker := text(t, "w")
	for _, test := range []struct{ config, patch, want string }{
		{"", "", "machineConfig: it lacks a machine or a cluster section"},
		{gold, "", "machineConfig: it lacks a machine or a cluster section"},
		{secrets().YAML(), "", "machineConfig: this is not a machine config"},
		{strings.Replace(worker, "certSANs", "certSans", 1), "", "did you mean certSANs?"},
		{strings.Replace(worker, "type: worker", "type: controlplane", 1), gold, "machineConfig: issuing CA key is required"},
		{worker, "cluster: {etcd: {image: x}}", "patches[0]: Talos would refuse cluster.etcd.image: etcd config is only allowed"},
	} {
		_, err := render.Apply([]byte(test.config), []cluster.Patch{{Path: "patches[0]", Text: test.patch}})
		require.ErrorContains(t, err, test.want)
	}
}
