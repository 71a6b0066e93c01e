// Package controllers puts Hetzner's cloud controller manager, its volume driver
// and the cluster autoscaler into a cluster, waits for proof that they work, and
// removes the servers that the autoscaler never will.
package controllers

import (
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// manager is our field manager, and the value of the label by which we know our objects.
const manager = "talos-native"

const managerLabel = "app.kubernetes.io/managed-by"

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

//go:embed manifests
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"json":   quote,
	"base64": func(text string) (string, error) { return quote([]byte(text)) },
}).ParseFS(files, "manifests/*.yaml"))

func quote(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}

// Access is what the controllers need to run and to reach Hetzner.
type Access struct {
	Token, Endpoint, Network string
	// Taints are those of the control planes, where the controllers run so that
	// no worker gets the token.
	Taints []cluster.Taint
}

// manifest fills in one of the templates.
type manifest struct {
	Access
	Image, Config string
	Args          []string
	Env           map[string]string
}

// Checksum restarts the pod when its Secret changes.
func (m manifest) Checksum() string { return cluster.Digest(m.Token, m.Network, m.Config) }

// Tolerations leave out the taint of a cordon, so that a drain moves the pod.
func (m manifest) Tolerations() []corev1.Toleration {
	keys := []string{"node-role.kubernetes.io/control-plane", uninitializedTaint}
	for _, taint := range m.Taints {
		keys = append(keys, taint.Key)
	}
	tolerations := make([]corev1.Toleration, len(keys))
	for i, key := range keys {
		tolerations[i] = corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists}
	}
	return tolerations
}

// TolerationsBeforeCNI let a pod on the host's network start on a node that has no
// CNI yet. The user's CNI may itself wait for that pod to initialize the node.
func (m manifest) TolerationsBeforeCNI() []corev1.Toleration {
	return append(m.Tolerations(), corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
}

func (m manifest) objects(file string) ([]map[string]any, error) {
	var text strings.Builder
	if err := templates.ExecuteTemplate(&text, file, m); err != nil {
		return nil, fmt.Errorf("fill in %s: %w", file, err)
	}
	var objects []map[string]any
	for document := range strings.SplitSeq(text.String(), "\n---\n") {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			// The library's message may quote a Secret.
			return nil, fmt.Errorf("an object of %s cannot be read", file)
		}
		object.SetLabels(map[string]string{managerLabel: manager})
		objects = append(objects, object.Object)
	}
	return objects, nil
}

// own begins one of our objects.
func own(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(map[string]string{managerLabel: manager})
	return object
}

func isOwn(object metav1.Object) bool { return object.GetLabels()[managerLabel] == manager }

// environment is the base with the endpoint, if that is not Hetzner's own.
func (a Access) environment(base map[string]string) map[string]string {
	if a.Endpoint != "" {
		base["HCLOUD_ENDPOINT"] = a.Endpoint
	}
	return base
}
