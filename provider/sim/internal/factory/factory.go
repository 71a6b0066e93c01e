// Package factory is a fake Image Factory: it takes schematics and names them
// as the real one does. It builds no image.
package factory

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/imager/imageropts"
	"go.yaml.in/yaml/v3"
)

// VanillaID names the schematic with no customisation, which a factory always has.
const VanillaID = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"

// schematic's field order decides the ID, which hashes its YAML.
type schematic struct {
	Owner   string `yaml:"owner,omitempty"`
	Overlay struct {
		Image   string         `yaml:"image"`
		Name    string         `yaml:"name"`
		Options map[string]any `yaml:"options,omitempty"`
	} `yaml:"overlay,omitempty"`
	Customization struct {
		Embedded        string   `yaml:"embeddedMachineConfiguration,omitempty"`
		ExtraKernelArgs []string `yaml:"extraKernelArgs,omitempty"`
		Meta            []struct {
			Key   uint8  `yaml:"key"`
			Value string `yaml:"value"`
		} `yaml:"meta,omitempty"`
		SystemExtensions struct {
			OfficialExtensions []string `yaml:"officialExtensions,omitempty"`
		} `yaml:"systemExtensions,omitempty"`
		Bootloader imageropts.BootloaderKind `yaml:"bootloader,omitempty"`
		SecureBoot struct {
			Enroll    string `yaml:"enrollKeys,omitempty"`
			WellKnown bool   `yaml:"includeWellKnownCertificates,omitempty"`
		} `yaml:"secureboot,omitempty"`
		DiskImage struct {
			SectorSize uint `yaml:"sectorSize,omitempty"`
		} `yaml:"diskImage,omitempty"`
	} `yaml:"customization"`
}

// Factory is a running fake.
type Factory struct {
	host   string
	server *http.Server

	mu         sync.Mutex
	texts      map[string]string
	extensions map[string][]string
}

// Serve runs a factory over plain HTTP.
func Serve(listener net.Listener) *Factory {
	f := &Factory{host: listener.Addr().String(), texts: map[string]string{}, extensions: map[string][]string{}}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /schematics", f.post)
	f.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = f.server.Serve(listener) }()
	return f
}

// Host is the registry part of this factory's image references.
func (f *Factory) Host() string { return f.host }

// URL is the base of its API.
func (f *Factory) URL() string { return "http://" + f.host }

// Close stops it.
func (f *Factory) Close() { _ = f.server.Close() }

// Schematics returns the posted schematics' canonical YAML, by ID.
func (f *Factory) Schematics() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.texts)
}

// Extensions lists a schematic's extensions, if the factory knows the ID.
func (f *Factory) Extensions(id string) (names []string, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	names, known = f.extensions[id]
	return names, known || id == VanillaID
}

func (f *Factory) post(w http.ResponseWriter, r *http.Request) {
	var parsed schematic

	decoder := yaml.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20))
	decoder.KnownFields(true)
	if err := decoder.Decode(&parsed); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if parsed.Owner != "" {
		http.Error(w, "only the Enterprise edition takes an owner", http.StatusBadRequest)
		return
	}

	var canonical bytes.Buffer
	if err := yaml.NewEncoder(&canonical).Encode(parsed); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	sum := sha256.Sum256(canonical.Bytes())
	id := hex.EncodeToString(sum[:])

	f.mu.Lock()
	f.texts[id], f.extensions[id] = canonical.String(), parsed.Customization.SystemExtensions.OfficialExtensions
	f.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(map[string]string{"id": id, "schematic": canonical.String()})
}
