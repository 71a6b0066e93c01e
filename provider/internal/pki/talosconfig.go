package pki

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/role"
	"go.yaml.in/yaml/v4"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// TalosconfigOptions describe a talosconfig. A zero Role means os:admin, and a
// zero Lifetime a year.
type TalosconfigOptions struct {
	ClusterName      string
	Endpoints, Nodes []string
	User, Role       string
	Lifetime         time.Duration
}

// Talosconfig is the current context of a talosconfig.
type Talosconfig struct {
	Client           Client
	Endpoints, Nodes []cluster.Address
}

// talosconfigFile is declared here so that the bytes, which other resources
// take as input, do not change with a library.
type talosconfigFile struct {
	Context  string                  `yaml:"context"`
	Contexts map[string]talosContext `yaml:"contexts"`
}

type talosContext struct {
	Endpoints []string       `yaml:"endpoints"`
	Nodes     []string       `yaml:"nodes,omitempty"`
	CA        string         `yaml:"ca"`
	Cert      string         `yaml:"crt"`
	Key       string         `yaml:"key"`
	Auth      map[string]any `yaml:"auth,omitempty"`
}

// Talosconfig issues a talosconfig whose lifetime starts now.
func (s *Secrets) Talosconfig(options TalosconfigOptions, now time.Time) (string, error) {
	return s.RenewTalosconfig("", options, now)
}

// StableTalosconfig issues a talosconfig that is the same, byte for byte, on
// every call until a third of its life is left. It is for callers with no state.
func (s *Secrets) StableTalosconfig(options TalosconfigOptions, now time.Time) (string, error) {
	request, err := s.talosRequest(options.User, options.Role, options.Lifetime)
	if err != nil {
		return "", err
	}
	client, err := request.issueStable(now)
	if err != nil {
		return "", err
	}
	return options.encode(client)
}

// RenewTalosconfig returns old as it is, unless the options changed or a third
// of its life is left. New names and addresses alone keep the certificate.
func (s *Secrets) RenewTalosconfig(old string, options TalosconfigOptions, now time.Time) (string, error) {
	request, err := s.talosRequest(options.User, options.Role, options.Lifetime)
	if err != nil {
		return "", err
	}
	// Whatever cannot be read is replaced.
	name, context, _ := currentTalosContext(old)
	had := context.client()
	if request.answeredBy(had, now) && name == options.name() &&
		slices.Equal(context.Endpoints, options.Endpoints) && slices.Equal(context.Nodes, options.Nodes) {
		return old, nil
	}
	client, err := request.renew(had, now)
	if err != nil {
		return "", err
	}
	return options.encode(client)
}

func (o TalosconfigOptions) name() string { return cmp.Or(o.ClusterName, "talos") }

func (o TalosconfigOptions) encode(client Client) (string, error) {
	text, err := yaml.Marshal(talosconfigFile{Context: o.name(), Contexts: map[string]talosContext{o.name(): {
		Endpoints: o.Endpoints, Nodes: o.Nodes, CA: toBase64(client.CA), Cert: toBase64(client.Cert), Key: toBase64(client.Key),
	}}})
	if err != nil {
		return "", fmt.Errorf("encode the talosconfig: %w", err)
	}
	return string(text), nil
}

const wantTalosconfig = "pass the talosconfig of a Cluster or of getClientConfig, or the contents of talosctl's config file"

// ParseTalosconfig reads the current context of a talosconfig.
func ParseTalosconfig(text string) (Talosconfig, error) {
	_, context, err := currentTalosContext(text)
	if err != nil {
		return Talosconfig{}, fmt.Errorf("%w; %s", err, wantTalosconfig)
	}
	if context.Cert == "" && len(context.Auth) > 0 {
		return Talosconfig{}, errors.New("the talosconfig signs in through Omni or a proxy, and has no client certificate; " + wantTalosconfig)
	}
	config := Talosconfig{Client: context.client()}
	if _, err := parseCertificate(config.Client.CA); err != nil {
		return Talosconfig{}, fmt.Errorf("in the talosconfig's ca, %w; %s", err, wantTalosconfig)
	}
	if _, _, err := parsePair(config.Client.Cert, config.Client.Key); err != nil {
		return Talosconfig{}, fmt.Errorf("in the talosconfig's crt and key, %w; %s", err, wantTalosconfig)
	}
	if config.Endpoints, err = parseAddresses(context.Endpoints); err != nil {
		return Talosconfig{}, fmt.Errorf("in the talosconfig's endpoints, %w", err)
	}
	if config.Nodes, err = parseAddresses(context.Nodes); err != nil {
		return Talosconfig{}, fmt.Errorf("in the talosconfig's nodes, %w", err)
	}
	return config, nil
}

// ParseAdminTalosconfig is ParseTalosconfig for a caller that reads machine
// configs, which Talos shows to no lesser role.
func ParseAdminTalosconfig(text string) (Talosconfig, error) {
	config, err := ParseTalosconfig(text)
	if err != nil {
		return Talosconfig{}, err
	}
	if certificate, err := parseCertificate(config.Client.Cert); err != nil || !slices.Contains(certificate.Subject.Organization, string(role.Admin)) {
		return Talosconfig{}, fmt.Errorf("its role is not %s, which reading a machine's config and boot ID needs; issue one with that role", role.Admin)
	}
	return config, nil
}

func currentTalosContext(text string) (string, talosContext, error) {
	documents, err := readDocuments(text)
	if err != nil {
		return "", talosContext{}, err
	}
	switch {
	case field(documents[0], "clusters") != nil:
		return "", talosContext{}, errors.New("this is a kubeconfig")
	case field(documents[0], "contexts") == nil:
		return "", talosContext{}, errors.New("the text has no contexts, so it is not a talosconfig")
	}
	var file talosconfigFile
	if err := decode(documents[0], &file); err != nil {
		return "", talosContext{}, err
	}
	for name, context := range file.Contexts {
		if name == file.Context || file.Context == "" && len(file.Contexts) == 1 {
			return name, context, nil
		}
	}
	return "", talosContext{}, errors.New("the talosconfig's context names none of its contexts")
}

func (c talosContext) client() Client {
	return Client{CA: fromBase64(c.CA), Cert: fromBase64(c.Cert), Key: fromBase64(c.Key)}
}

func parseAddresses(texts []string) ([]cluster.Address, error) {
	var addresses []cluster.Address
	for _, text := range texts {
		// talosctl also takes an endpoint as a URL.
		address, err := cluster.ParseAddress(strings.TrimSuffix(strings.TrimPrefix(text, "https://"), "/"))
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func toBase64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// fromBase64 gives nil for bad input, which then fails to parse as PEM.
func fromBase64(text string) []byte {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	return data
}
