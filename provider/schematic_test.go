package provider_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const iscsiSchematic = "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245"

// startFactory points the providers that start after it at a new factory, and
// returns the count of its calls.
func startFactory(t *testing.T) *atomic.Int32 {
	t.Helper()
	calls := new(atomic.Int32)
	factory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"id":"%x"}`, sha256.Sum256(body))
	}))
	t.Cleanup(factory.Close)
	t.Setenv("TALOS_IMAGE_FACTORY_URL", factory.URL)
	return calls
}

func TestASchematicsIDIsKnownBeforeItIsRegistered(t *testing.T) {
	calls := startFactory(t)
	server, inputs := serve(t), values(t, `extensions: [iscsi-tools, siderolabs/util-linux-tools]`)

	preview, err := server.Create(p.CreateRequest{Urn: urnOf("Schematic"), Properties: inputs, DryRun: true})
	require.NoError(t, err)
	require.Equal(t, iscsiSchematic, preview.Properties.Get("schematicId").AsString())
	unknown, err := server.Create(p.CreateRequest{Urn: urnOf("Schematic"), Properties: values(t, `extensions: ["?"]`), DryRun: true})
	require.NoError(t, err)
	require.True(t, unknown.Properties.Get("schematicId").IsComputed())
	require.Zero(t, calls.Load())

	state := create(t, server, "Schematic", inputs)
	require.True(t, state.Equals(preview.Properties))
	require.EqualValues(t, 1, calls.Load())

	respelt := p.DiffRequest{Urn: urnOf("Schematic"), State: state, OldInputs: inputs, Inputs: values(t, `extensions: [siderolabs/iscsi-tools, util-linux-tools, iscsi-tools]`)}
	diff, err := server.Diff(respelt)
	require.NoError(t, err)
	require.False(t, diff.HasChanges)

	startFactory(t)
	diff, err = serve(t).Diff(respelt)
	require.NoError(t, err)
	require.True(t, diff.HasChanges, "another factory must learn the schematic")
}

func TestASchematicsInputsAndItsFileGetOneIDFromTheFactory(t *testing.T) {
	t.Setenv("TALOS_IMAGE_FACTORY_URL", simtest.Start(t, sim.Options{NoKubernetes: true}).ImageFactoryURL())
	server := serve(t)
	inputs := values(t, `
extensions: [iscsi-tools]
extraKernelArgs: [net.ifnames=0]
overlay: {name: rpi_generic, image: sbc-raspberrypi}
bootloader: SD-Boot
secureboot: {enrollKeys: "off", includeWellKnownCertificates: true}
meta: [{key: 12, value: "a: b\nc: d\n"}]`)
	file := property.Map{}.Set("schematicYaml", property.New(`
customization:
  secureboot: {includeWellKnownCertificates: true, enrollKeys: off}
  bootloader: sd-boot
  systemExtensions: {officialExtensions: [siderolabs/iscsi-tools]}
  extraKernelArgs: [net.ifnames=0]
  meta:
    - key: 0x0c
      value: |
        a: b
        c: d
overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}`))
	state := create(t, server, "Schematic", inputs)
	require.True(t, state.Equals(create(t, server, "Schematic", file)))
	for name := range inputs.All {
		require.False(t, state.Equals(create(t, server, "Schematic", inputs.Delete(name))), name)
	}
	create(t, server, "Schematic", values(t, `schematicYaml: "customization: {diskImage: {sectorSize: 4096}, bootloader: grub, embeddedMachineConfiguration: a}"`))

	unknown, err := server.Create(p.CreateRequest{Urn: urnOf("Schematic"), Properties: values(t, `schematicYaml: "?"`), DryRun: true})
	require.NoError(t, err)
	require.True(t, unknown.Properties.Get("schematicId").IsComputed())

	for text, says := range map[string]string{
		`{schematicYaml: "customization: {}", extensions: [a]}`: "extensions: schematicYaml is the whole schematic",
		`schematicYaml: "customisation: {}"`:                    "schematicYaml: customisation (line 1) is not a field of a schematic; did you mean customization?",
		`meta: [{key: 256, value: a}]`:                          "meta[0].key: give a number from 0 to 255",
		`bootloader: lilo`:                                      `bootloader: "lilo" is not a bootloader`,
		`secureboot: {enrollKeys: always}`:                      `secureboot.enrollKeys: "always" is not a way to enroll keys`,
	} {
		faults := faultsOf(t, server, "Schematic", values(t, text))
		require.Len(t, faults, 1, text)
		require.Contains(t, faults[0], says)
	}
}

func TestImageUrlsDefaultToMetalOnAmd64(t *testing.T) {
	t.Setenv("TALOS_IMAGE_FACTORY_URL", "")
	result, err := serve(t).Invoke(p.InvokeRequest{Token: "talos-native:index:getImageUrls", Args: values(t, `{talosVersion: 1.13.9, schematic: `+iscsiSchematic+`}`)})
	require.NoError(t, err)
	require.Equal(t, "https://factory.talos.dev/image/"+iscsiSchematic+"/v1.13.9/metal-amd64.iso", result.Return.Get("iso").AsString())
	require.Equal(t, "factory.talos.dev/metal-installer/"+iscsiSchematic+":v1.13.9", result.Return.Get("installer").AsString())
}
