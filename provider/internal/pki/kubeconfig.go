package pki

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.yaml.in/yaml/v4"
)

// KubeconfigOptions describe a kubeconfig. With neither User nor Groups it is
// the administrator's. A zero Lifetime means a year.
type KubeconfigOptions struct {
	ClusterName string
	Endpoint    string
	User        string
	Groups      []string
	Lifetime    time.Duration
}

// kubeconfigFile is declared here for the same reason as talosconfigFile.
type kubeconfigFile struct {
	APIVersion     string      `yaml:"apiVersion"`
	Kind           string      `yaml:"kind"`
	Clusters       []kubeEntry `yaml:"clusters"`
	Users          []kubeEntry `yaml:"users"`
	Contexts       []kubeEntry `yaml:"contexts"`
	CurrentContext string      `yaml:"current-context"`
}

type kubeEntry struct {
	Name    string            `yaml:"name"`
	Cluster map[string]string `yaml:"cluster,omitempty"`
	User    map[string]string `yaml:"user,omitempty"`
	Context map[string]string `yaml:"context,omitempty"`
}

// Kubeconfig issues a kubeconfig whose lifetime starts now.
func (s *Secrets) Kubeconfig(options KubeconfigOptions, now time.Time) (string, error) {
	return s.RenewKubeconfig("", options, now)
}

// StableKubeconfig issues a kubeconfig that is the same, byte for byte, on
// every call until a third of its life is left. It is for callers with no state.
func (s *Secrets) StableKubeconfig(options KubeconfigOptions, now time.Time) (string, error) {
	request := s.kubernetesRequest(options.User, options.Groups, options.Lifetime)
	client, err := request.issueStable(now)
	if err != nil {
		return "", err
	}
	return options.encode(request.user, client)
}

// RenewKubeconfig returns old as it is, unless the options changed or a third
// of its life is left. A new name or endpoint alone keeps the certificate.
func (s *Secrets) RenewKubeconfig(old string, options KubeconfigOptions, now time.Time) (string, error) {
	request := s.kubernetesRequest(options.User, options.Groups, options.Lifetime)
	var had Client
	// Whatever cannot be read is replaced.
	if file := (kubeconfigFile{}); yaml.Unmarshal([]byte(old), &file) == nil && len(file.Clusters) == 1 && len(file.Users) == 1 {
		place, user := file.Clusters[0], file.Users[0].User
		had = Client{
			CA:   fromBase64(place.Cluster["certificate-authority-data"]),
			Cert: fromBase64(user["client-certificate-data"]),
			Key:  fromBase64(user["client-key-data"]),
		}
		if request.answeredBy(had, now) && place.Name == options.name() && place.Cluster["server"] == options.Endpoint {
			return old, nil
		}
	}
	client, err := request.renew(had, now)
	if err != nil {
		return "", err
	}
	return options.encode(request.user, client)
}

// KubeconfigEndpoint is where a kubeconfig of ours points, or empty for any other text.
func KubeconfigEndpoint(text string) string {
	var file kubeconfigFile
	if yaml.Unmarshal([]byte(text), &file) != nil || len(file.Clusters) != 1 {
		return ""
	}
	return file.Clusters[0].Cluster["server"]
}

func (o KubeconfigOptions) name() string { return cmp.Or(o.ClusterName, "talos") }

func (o KubeconfigOptions) encode(user string, client Client) (string, error) {
	if o.Endpoint == "" {
		return "", errors.New("a kubeconfig needs the endpoint of the Kubernetes API")
	}
	context := user + "@" + o.name()
	text, err := yaml.Marshal(kubeconfigFile{
		APIVersion: "v1",
		Kind:       "Config",
		Clusters: []kubeEntry{{Name: o.name(), Cluster: map[string]string{
			"server": o.Endpoint, "certificate-authority-data": toBase64(client.CA),
		}}},
		Users: []kubeEntry{{Name: context, User: map[string]string{
			"client-certificate-data": toBase64(client.Cert), "client-key-data": toBase64(client.Key),
		}}},
		Contexts: []kubeEntry{{Name: context, Context: map[string]string{
			"cluster": o.name(), "user": context, "namespace": "default",
		}}},
		CurrentContext: context,
	})
	if err != nil {
		return "", fmt.Errorf("encode the kubeconfig: %w", err)
	}
	return string(text), nil
}
