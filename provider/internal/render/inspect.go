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
	t, mark, err := readTree(data)
	if err != nil {
		return nil, fmt.Errorf("read the machine config: %w", err)
	}
	config := &cluster.Config{
		Data:           data,
		Hash:           hashOf(t),
		Mark:           mark,
		Settings:       settingsOf(t, nil),
		ClusterName:    cmp.Or(t.text("cluster", "clusterName"), t.text("KubeClusterConfig", "clusterName")),
		Hostname:       t.text(hostnameKind, "hostname"),
		Endpoint:       cmp.Or(t.text("cluster", "controlPlane", "endpoint"), t.text("KubeClusterConfig", "endpoint")),
		InstallerImage: cmp.Or(t.text("machine", "install", "image"), t.text("UnattendedInstallConfig", "installer", "image")),
	}
	config.CredentialProvider = t.at("machine", "kubelet", "credentialProviderConfig") != nil || t["KubeCredentialProviderConfig"] != nil
	if needed := requirementsOf(t, data); len(needed) > 0 {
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
			config.Images[component] = cmp.Or(t.text(strings.Split(place.field, ".")...), t.text(place.kind, "image"))
			config.Components[component] = cluster.ParseImage(config.Images[component]).Version()
		}
	}
	config.Arguments = argumentsOf(t, config)
	return config, nil
}

func inspectControlPlane(t tree, config *cluster.Config) {
	config.Issuer = cmp.Or(t.text("cluster", "apiServer", "extraArgs", issuerArg), config.Endpoint)
	port, _ := strconv.Atoi(cmp.Or(t.text("cluster", "controlPlane", "localAPIServerPort"), t.text("KubeAPIServerConfig", "apiPort")))
	config.APIPort = cmp.Or(port, cluster.KubernetesPort)
	config.HasCNI = t.text("cluster", "network", "cni", "name") != string(cluster.NoCNI)
	if t["KubeNetworkConfig"] != nil {
		config.HasCNI = t["KubeFlannelCNIConfig"] != nil
	}
	config.HasProxy = !isTrue(t.text("cluster", "proxy", "disabled")) && t.text("KubeProxyConfig", "enabled") != "false"
	config.HasCoreDNS = !isTrue(t.text("cluster", "coreDNS", "disabled")) && t.text("KubeCoreDNSConfig", "enabled") != "false"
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
	for _, document := range s.documents {
		if section := valueOf(document, "machine"); section != nil && section.Kind == yaml.MappingNode && documentPath(document) == nil {
			machine = section
		}
	}
	if machine == nil {
		return nil, errors.New("mark the machine config: it has no machine section")
	}
	annotations := mappingNode()
	for key, value := range pairs(valueOf(machine, "nodeAnnotations")) {
		if !strings.HasPrefix(key.Value, cluster.AnnotationPrefix) {
			annotations.Content = append(annotations.Content, key, value)
		}
	}
	ours := mark.Annotations()
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		put(annotations, key, stringNode(ours[key]))
	}
	if put(machine, "nodeAnnotations", annotations); len(annotations.Content) == 0 {
		drop(machine, "nodeAnnotations")
	}
	return writeYAML(s.documents)
}
