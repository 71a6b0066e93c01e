// Package manifests renders the Kubernetes objects that a control plane
// creates. The built-in ones have Talos's IDs, names, labels and images, and
// little else, since no container runs.
package manifests

import (
	"bytes"
	"embed"
	"errors"
	"io"
	"slices"
	"strings"
	"text/template"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed templates
var files embed.FS

var templates = template.Must(template.ParseFS(files, "templates/*.yaml"))

// Manifest is a group of objects. They are created in the order of the IDs.
type Manifest struct {
	ID      string
	Objects []map[string]any
}

// Images are those that come with a Talos version, not from the config.
type Images struct {
	CoreDNS, Flannel string
}

// Render returns the built-in and the inline manifests. Manifests given by URL
// are never fetched, and one that does not parse is left out, as on Talos.
func Render(cluster config.ClusterConfig, images Images) []Manifest {
	builtIn := map[string]bool{
		"00-kubelet-bootstrapping-token": true,
		"05-flannel":                     cluster.Network().CNI().Name() == constants.FlannelCNI,
		"10-kube-proxy":                  cluster.Proxy().Enabled(),
		"11-core-dns":                    cluster.CoreDNS().Enabled(),
		"11-core-dns-svc":                cluster.CoreDNS().Enabled(),
		"11-kube-config-in-cluster":      true,
	}

	var manifests []Manifest
	add := func(id string, text io.Reader) {
		if objects, err := parse(text); err == nil {
			manifests = append(manifests, Manifest{ID: id, Objects: objects})
		}
	}

	for id, enabled := range builtIn {
		var text bytes.Buffer
		if enabled && templates.ExecuteTemplate(&text, id+".yaml", map[string]any{"Cluster": cluster, "Images": images}) == nil {
			add(id, &text)
		}
	}
	for _, inline := range cluster.InlineManifests() {
		add("99-"+inline.Name(), strings.NewReader(inline.Contents()))
	}

	slices.SortFunc(manifests, func(a, b Manifest) int { return strings.Compare(a.ID, b.ID) })
	return manifests
}

func parse(text io.Reader) ([]map[string]any, error) {
	var objects []map[string]any

	for decoder := yaml.NewYAMLToJSONDecoder(text); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}

		items, isList := object["items"].([]any)
		if !isList {
			items = []any{object}
		}
		for _, item := range items {
			if object, _ := item.(map[string]any); len(object) > 0 {
				objects = append(objects, object)
			}
		}
	}
}
