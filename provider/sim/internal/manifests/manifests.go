// Package manifests renders the Kubernetes objects that a control plane
// creates. The built-in ones have Talos's IDs, names, labels and images, and
// little else, since no container runs.
package manifests

import (
	"bytes"
	"embed"
	"errors"
	"io"
	"text/template"

	"github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed templates
var files embed.FS

var templates = template.Must(template.ParseFS(files, "templates/*.yaml"))

// Set holds the objects of each manifest, by its ID. They are created in the order of the IDs.
type Set map[string][]map[string]any

// Images are those that come with a Talos version, not from the config.
type Images struct {
	CoreDNS, Flannel string
}

// Render returns the built-in manifests.
func Render(cluster config.ClusterConfig, images Images, talosAPIAccess bool) Set {
	builtIn := map[string]bool{
		"00-kubelet-bootstrapping-token": true,
		"05-flannel":                     cluster.Network().CNI().Name() == constants.FlannelCNI,
		"10-kube-proxy":                  cluster.Proxy().Enabled(),
		"11-core-dns":                    cluster.CoreDNS().Enabled(),
		"11-core-dns-svc":                cluster.CoreDNS().Enabled(),
		"11-kube-config-in-cluster":      true,
		"13-talos-service-account-crd":   talosAPIAccess,
	}

	manifests := Set{}
	for id, enabled := range builtIn {
		var text bytes.Buffer
		if enabled && templates.ExecuteTemplate(&text, id+".yaml", map[string]any{"Cluster": cluster, "Images": images}) == nil {
			if objects, err := parse(&text); err == nil {
				manifests[id] = objects
			}
		}
	}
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

		if kind, _ := object["kind"].(string); len(object) > 0 && kind == "" {
			return nil, errors.New("error loading JSON manifest into unstructured: Object 'Kind' is missing")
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
