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
	"github.com/stretchr/testify/require"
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

func TestImageUrlsDefaultToMetalOnAmd64(t *testing.T) {
	t.Setenv("TALOS_IMAGE_FACTORY_URL", "")
	result, err := serve(t).Invoke(p.InvokeRequest{Token: "talos-native:index:getImageUrls", Args: values(t, `{talosVersion: 1.13.9, schematic: `+iscsiSchematic+`}`)})
	require.NoError(t, err)
	require.Equal(t, "https://factory.talos.dev/image/"+iscsiSchematic+"/v1.13.9/metal-amd64.iso", result.Return.Get("iso").AsString())
	require.Equal(t, "factory.talos.dev/metal-installer/"+iscsiSchematic+":v1.13.9", result.Return.Get("installer").AsString())
}
