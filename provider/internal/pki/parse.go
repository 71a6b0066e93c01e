package pki

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	talosx509 "github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"go.yaml.in/yaml/v4"
)

// maxText leaves room for a machine config with large inline manifests.
const maxText = 16 << 20

const wantSecrets = "pass the secrets.yaml that `talosctl gen secrets` writes, or a control plane's machine config"

// Parse reads a secrets.yaml, or takes the secrets from a control plane's
// machine config. Its errors quote nothing from the text.
func Parse(text string) (*Secrets, error) {
	documents, err := readDocuments(text)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, wantSecrets)
	}
	for _, document := range documents {
		if kind := field(document, "kind"); kind != nil && kind.Value == "KubeAPIServerCAConfig" {
			return nil, errors.New("this machine config keeps its secrets in the documents of Talos 1.14; " +
				"pass the secrets.yaml that `talosctl gen secrets --from-controlplane-config` makes of it")
		}
	}
	var found *Secrets
	for _, document := range documents {
		bundle, err := bundleIn(document)
		if err != nil {
			return nil, err
		}
		if bundle == nil {
			continue
		}
		parsed, err := fromBundle(bundle)
		if err != nil {
			return nil, err
		}
		if found != nil && !found.Equal(parsed) {
			return nil, errors.New("the text holds the secrets of two clusters; pass those of one")
		}
		found = parsed
	}
	if found == nil {
		return nil, errors.New("the text holds no Talos secrets; " + wantSecrets)
	}
	return found, nil
}

// bundleIn returns nil for a document that has nothing to do with secrets.
func bundleIn(document *yaml.Node) (*secrets.Bundle, error) {
	switch {
	case field(document, "contexts") != nil:
		return nil, errors.New("this is a talosconfig or kubeconfig, which holds no CA keys; " + wantSecrets)
	case field(document, "machine") != nil:
		return bundleInMachineConfig(document)
	case field(document, "spec") != nil && field(field(document, "spec"), "machine") != nil:
		return bundleInMachineConfig(field(document, "spec"))
	case field(document, "certs") == nil && field(document, "secrets") == nil && field(document, "cluster") == nil && field(document, "trustdinfo") == nil:
		return nil, nil
	}
	respell(document, 3)
	var bundle secrets.Bundle
	if err := decode(document, &bundle); err != nil {
		return nil, fmt.Errorf("the secrets are damaged or cut short: %w; pass the whole file as it was generated", err)
	}
	return &bundle, nil
}

// respell turns the keys of the Terraform provider's machine_secrets, and of
// talosctl's JSON, into those of secrets.yaml.
func respell(node *yaml.Node, depth int) {
	for i := 0; depth > 0 && node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Value = strings.ToLower(strings.ReplaceAll(key.Value, "_", "")); key.Value == "cert" {
			key.Value = "crt"
		}
		respell(node.Content[i+1], depth-1)
	}
}

// bundleInMachineConfig decodes only the fields it needs, so the rest of the
// config may be of a Talos version that machinery does not know.
func bundleInMachineConfig(document *yaml.Node) (*secrets.Bundle, error) {
	type pair = *talosx509.PEMEncodedCertificateAndKey
	var config struct {
		Machine struct {
			Type, Token string
			CA          pair
		}
		Cluster struct {
			ID, Secret, Token string
			Secretbox         string `yaml:"secretboxEncryptionSecret"`
			AESCBC            string `yaml:"aescbcEncryptionSecret"`
			CA                pair
			AggregatorCA      pair                     `yaml:"aggregatorCA"`
			ServiceAccount    *talosx509.PEMEncodedKey `yaml:"serviceAccount"`
			Etcd              struct{ CA pair }
		}
	}
	if err := decode(document, &config); err != nil {
		return nil, fmt.Errorf("the machine config is damaged or cut short: %w; %s", err, wantSecrets)
	}
	machine, c := config.Machine, config.Cluster
	if machine.Type == "worker" || machine.Type == "join" {
		return nil, errors.New("this is a worker's machine config, which holds no CA keys; " + wantSecrets)
	}
	return &secrets.Bundle{
		Cluster:    &secrets.Cluster{ID: c.ID, Secret: c.Secret},
		Secrets:    &secrets.Secrets{BootstrapToken: c.Token, SecretboxEncryptionSecret: c.Secretbox, AESCBCEncryptionSecret: c.AESCBC},
		TrustdInfo: &secrets.TrustdInfo{Token: machine.Token},
		Certs:      &secrets.Certs{OS: machine.CA, K8s: c.CA, K8sAggregator: c.AggregatorCA, K8sServiceAccount: c.ServiceAccount, Etcd: c.Etcd.CA},
	}, nil
}

// readDocuments returns the mappings in a YAML stream; there is at least one.
func readDocuments(text string) ([]*yaml.Node, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	switch {
	case len(text) > maxText:
		return nil, fmt.Errorf("the text is larger than %d MiB", maxText>>20)
	case strings.TrimSpace(text) == "":
		return nil, errors.New("the text is empty")
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("the text is not valid YAML%s%s", lineOf(err), pasteDamage(text))
		}
		if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
			continue
		}
		root := document.Content[0]
		if field(root, "sops") != nil {
			return nil, errors.New("the text is encrypted with SOPS, so decrypt it first with `sops --decrypt`")
		}
		// `talosctl get machineconfig -o yaml` prints the config as a string.
		if spec := field(root, "spec"); spec != nil && spec.Kind == yaml.ScalarNode && field(root, "metadata") != nil {
			return readDocuments(spec.Value)
		}
		documents = append(documents, root)
	}
	if len(documents) == 0 {
		return nil, errors.New("the text holds no YAML mapping: give the file's contents, not its path or its base64")
	}
	return documents, nil
}

// pasteDamage names what a chat, a web page or an editor has done to a text.
func pasteDamage(text string) string {
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		return " (it has a Markdown fence around it)"
	case strings.Contains(text, "\u00a0"):
		return " (it holds no-break spaces)"
	case strings.Contains(text, "\n\t"):
		return " (it is indented with tabs)"
	}
	return ""
}

func field(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, name) {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// decode replaces the YAML library's error, which quotes the value.
func decode(node *yaml.Node, target any) error {
	if err := node.Decode(target); err != nil {
		return fmt.Errorf("a value%s is repeated, of the wrong type or not base64", lineOf(err))
	}
	return nil
}

var lineNumber = regexp.MustCompile(`\bline \d+`)

func lineOf(err error) string {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return " near " + line
	}
	return ""
}
