package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Inspect reads the facts, mark and hash of a config as a node holds it. It
// takes documents that machinery does not know, such as those of Talos 1.14.
func Inspect(data []byte) (*cluster.Config, error) {
	t, mark, newer, err := readConfig(data)
	if err != nil {
		return nil, fmt.Errorf("read the machine config: %w", err)
	}
	config := &cluster.Config{
		Data:           data,
		Hash:           hashOf(t),
		Mark:           mark,
		Newer:          newer,
		Settings:       settingsOf(t, nil),
		Credentials:    credentialsOf(t),
		ClusterName:    t.text("cluster", "clusterName"),
		Hostname:       t.text(hostnameKind, "hostname"),
		Endpoint:       t.text("cluster", "controlPlane", "endpoint"),
		InstallerImage: t.text("machine", "install", "image"),
	}
	config.CredentialProvider = t.at("machine", "kubelet", "credentialProviderConfig") != nil
	if len(newer) > 0 {
		config.Requires = cluster.Requirement{Talos: cluster.NewerTalos, Setting: newer[0]}
	} else if needed := requirementsOf(t, data); len(needed) > 0 {
		config.Requires = needed[0]
	}
	if t.at("machine", "install", "diskSelector") == nil {
		config.InstallDisk = t.text("machine", "install", "disk")
	} else {
		config.UnusedDisk = t.text("machine", "install", "disk")
	}
	switch t.text("machine", "type") {
	case "controlplane", "init":
		config.Role = cluster.ControlPlane
		inspectControlPlane(t, config)
	case "worker", "join", "":
		if t["machine"] != nil {
			config.Role = cluster.Worker
		}
	}
	for component, place := range imagePlaces {
		if config.Role == cluster.ControlPlane || cluster.Component(component) == cluster.Kubelet {
			config.Images[component] = t.text(strings.Split(place.field, ".")...)
			config.Components[component] = cluster.ParseImage(config.Images[component]).Version()
		}
	}
	config.Arguments = argumentsOf(t, config)
	return config, nil
}

func inspectControlPlane(t tree, config *cluster.Config) {
	config.Issuer = cmp.Or(t.text("cluster", "apiServer", "extraArgs", issuerArg), t.text("KubeServiceAccountConfig", "issuer", "issuerURL"), config.Endpoint)
	port, _ := strconv.Atoi(t.text("cluster", "controlPlane", "localAPIServerPort"))
	config.APIPort = cmp.Or(port, cluster.KubernetesPort)
	config.HasCNI = t.text("cluster", "network", "cni", "name") != string(cluster.NoCNI)
	config.HasProxy = !isTrue(t.text("cluster", "proxy", "disabled"))
	config.HasCoreDNS = !isTrue(t.text("cluster", "coreDNS", "disabled"))
	// Of a flag that is given twice the last counts. etcd does not start with one that is no number.
	for _, text := range t.texts("cluster", "etcd", "extraArgs", "quota-backend-bytes") {
		config.EtcdQuota, _ = strconv.ParseInt(text, 0, 64)
	}
	config.ExternalCloud = isTrue(t.text("cluster", "externalCloudProvider", "enabled"))
	inspectManifests(t, config)
}

func isTrue(text string) bool {
	return slices.Contains([]string{"true", "yes", "on", "y"}, strings.ToLower(text))
}

// WithMark returns the bytes to send to a node: the config, bearing this mark
// in place of any other.
func WithMark(config *cluster.Config, mark cluster.Mark) ([]byte, error) {
	s, err := readYAML(string(config.Data))
	if err != nil {
		return nil, fmt.Errorf("mark the machine config: %w", err)
	}
	var machine *yaml.Node
	field := "nodeAnnotations"
	for _, document := range s.documents {
		if section := valueOf(document, "machine"); section != nil && section.Kind == yaml.MappingNode && documentPath(document) == nil {
			machine = section
		}
	}
	if machine == nil {
		return nil, errors.New("mark the machine config: it has no machine section")
	}
	// Talos refuses the old field beside this document, which an adopted node may have.
	for _, document := range s.documents {
		if textOf(document, "kind") == nodeKind {
			machine, field = document, "annotations"
		}
	}
	annotations := mappingNode()
	for key, value := range pairs(valueOf(machine, field)) {
		if !strings.HasPrefix(key.Value, cluster.AnnotationPrefix) {
			annotations.Content = append(annotations.Content, key, value)
		}
	}
	ours := mark.Annotations()
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		put(annotations, key, stringNode(ours[key]))
	}
	if put(machine, field, annotations); len(annotations.Content) == 0 {
		drop(machine, field)
	}
	return writeYAML(s.documents)
}
