package factory_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
)

func idOf(t *testing.T, text string) string {
	t.Helper()
	schematic, err := factory.ParseSchematic(text, false)
	require.NoError(t, err, text)
	id, err := schematic.ID()
	require.NoError(t, err)
	return id
}

func TestIDsAreThoseOfThePublicFactory(t *testing.T) {
	for text, want := range map[string]string{
		"{}":                                cluster.PlainSchematic,
		"customization:":                    cluster.PlainSchematic,
		"customization: {bootloader: none}": cluster.PlainSchematic,
		"customization: {extraKernelArgs: [noapic, nolapic]}":                                                            "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c",
		"customization: {systemExtensions: {officialExtensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools]}}": "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245",
		"overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}":                                                "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9",
		"customization: {meta: [{key: 0x0a, value: foo}]}":                                                               "d308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f",
		"customization: {secureboot: {includeWellKnownCertificates: true}}":                                              "fa8e05f142a851d3ee568eb0a8e5841eaf6b0ebc8df9a63df16ac5ed2c04f3e6",
		"customization: {diskImage: {sectorSize: 4096}}":                                                                 "92833e9ddd9bb9e11b2464fa5525429f01866306d52ebd882ee08d7918f6d1ea",
	} {
		require.Equal(t, want, idOf(t, text), text)
	}
}

func TestHowAFileWasSavedDoesNotChangeItsID(t *testing.T) {
	const file = "customization:\n  extraKernelArgs:\n    - noapic\n  meta:\n    - key: 10\n      value: |\n        a: b\n        c: d\n"
	for _, saved := range []string{
		"\ufeff" + file,
		strings.ReplaceAll(file, "\n", "\r\n"),
		"# yaml-language-server: $schema=x\n---\n" + strings.Replace(file, "noapic", "'noapic' # for the NUCs", 1) + "---\n# later\n",
		"    " + strings.ReplaceAll(file, "\n", "\n    "),
		`{"customization": {"meta": [{"value": "a: b\nc: d\n", "key": 10}], "extraKernelArgs": ["noapic"]}}`,
	} {
		require.Equal(t, idOf(t, file), idOf(t, saved), saved)
	}
}

func TestAFilesNamesAreKeptAsTheFactoryKeepsThem(t *testing.T) {
	schematic, err := factory.ParseSchematic("customization: {systemExtensions: {officialExtensions: [siderolabs/b, a, siderolabs/b]}}", false)
	require.NoError(t, err)
	require.Equal(t, []string{"siderolabs/b", "a", "siderolabs/b"}, schematic.Customization.SystemExtensions.Official)
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	for text, says := range map[string]string{
		"# nothing, not even {}\n":                                                     "it is empty",
		"./talos/schematic.yaml":                                                       "pass the file's contents",
		"\xff\xfec\x00":                                                                "not UTF-8",
		"customization:\n\tbootloader: grub":                                           "line 2 is indented with a tab",
		"customization: {}\n---\ncustomization: {}":                                    "a second YAML document (line 3)",
		"- hunter2":                                                                    "the document (line 1) must be a mapping",
		"schematic:\n  customization: {}":                                              "schematic (line 1) is not a field of a schematic",
		"customization:\n  secureBoot: {}":                                             "customization.secureBoot (line 2) is not a field of a schematic; did you mean secureboot?",
		"customization: {extraKernelArgs: hunter2}":                                    "customization.extraKernelArgs (line 1) must be a list",
		"customization: {meta: [{key: 300, value: a}]}":                                "customization.meta[0].key (line 1) must be a number",
		"customization: {bootloader: hunter2}":                                         `customization.bootloader: "hunter2" is not a bootloader`,
		"customization: {secureboot: {enrollKeys: true}}":                              "is not a way to enroll keys",
		"overlay: {name: hunter2}":                                                     "give both its name and its image",
		"customization: {systemExtensions: {officialExtensions: [a/hunter2:v1]}}":      "officialExtensions[0]: \"a/hunter2:v1\" is not a name",
		"customization: {systemExtensions: {officialExtensions: [ghcr.io/a/hunter2]}}": "with no registry",
	} {
		_, err := factory.ParseSchematic(text, false)
		require.ErrorContains(t, err, says)
		_, err = factory.ParseSchematic(text, true)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
