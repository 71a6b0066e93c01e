package factory_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/factory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

func TestEverySpellingOfAnExtensionIsOneName(t *testing.T) {
	for _, text := range []string{"iscsi-tools", " Siderolabs/iscsi-tools ", "ghcr.io/siderolabs/iscsi-tools"} {
		name, err := factory.ParseName(text)
		require.NoError(t, err)
		require.Equal(t, "siderolabs/iscsi-tools", name)
	}
	for _, text := range []string{"", "siderolabs/iscsi-tools:v0.2.0", "a, b"} {
		_, err := factory.ParseName(text)
		require.ErrorContains(t, err, "is not a name in the Image Factory's catalog")
	}
}

func clientOf(t *testing.T, handler http.HandlerFunc) factory.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, version.UserAgent(), r.UserAgent())
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL + "/factory")
	require.NoError(t, err)
	address.User = url.UserPassword("me", "hunter2")
	return factory.Client{URL: address, Dial: new(net.Dialer).DialContext}
}

func TestRegisterOutlastsABriefOutage(t *testing.T) {
	var calls atomic.Int32
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		assert.Equal(t, []string{"POST", "/factory/schematics", "hunter2"}, []string{r.Method, r.URL.Path, password})
		if calls.Add(1) < 3 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"id":"%x"}`, sha256.Sum256(body))
	})
	id, err := client.Register(t.Context(), factory.Schematic{})
	require.NoError(t, err)
	require.Equal(t, cluster.PlainSchematic, id)
}

func TestRegisterSaysWhyItFailed(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, want string
		calls      int32
	}{
		{http.StatusServiceUnavailable, "", "it answered 503 Service Unavailable. Check imageFactoryUrl and proxy", 4},
		{http.StatusBadRequest, "no such\noverlay", "it refused the schematic: no such overlay", 1},
		{http.StatusUnauthorized, "", "it answered 401 Unauthorized; check imageFactoryUrl", 1},
		{http.StatusOK, "<html>", "it may not be an Image Factory", 1},
		{http.StatusCreated, `{"id":"abc"}`, "gave the schematic the ID abc, not " + cluster.PlainSchematic, 1},
	} {
		var calls atomic.Int32
		_, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		}).Register(t.Context(), factory.Schematic{})
		require.ErrorContains(t, err, test.want)
		require.NotContains(t, err.Error(), "hunter2")
		require.Equal(t, test.calls, calls.Load())
	}
}

func TestLocateGivesOnlyWhatThePlatformBoots(t *testing.T) {
	locate := func(platform, arch string, secureBoot bool) (factory.Images, error) {
		return factory.Locate(&url.URL{Scheme: "https", Host: "f.example", User: url.UserPassword("me", "hunter2")},
			factory.Build{Schematic: "ID", Talos: cluster.Version{Major: 1, Minor: 13, Patch: 9}, Platform: platform, Arch: arch, SecureBoot: secureBoot})
	}
	const files = "https://f.example/image/ID/v1.13.9/"

	images, err := locate("metal", "amd64", true)
	require.NoError(t, err)
	require.Equal(t, factory.Images{
		Installer: "f.example/metal-installer-secureboot/ID:v1.13.9", PXE: "https://f.example/pxe/ID/v1.13.9/metal-amd64-secureboot",
		ISO: files + "metal-amd64-secureboot.iso", Disk: files + "metal-amd64-secureboot.raw.zst", UKI: files + "metal-amd64-secureboot-uki.efi",
	}, images)

	images, err = locate("hcloud", "arm64", false)
	require.NoError(t, err)
	require.Equal(t, factory.Images{Installer: "f.example/hcloud-installer/ID:v1.13.9", Disk: files + "hcloud-arm64.raw.xz"}, images)

	_, err = locate("mainframe", "arm64", false)
	require.ErrorContains(t, err, `"mainframe" is not a platform of Talos`)
}
