package resources

import (
	"context"
	"fmt"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
)

const secretsToken = "index:Secrets"

// Secrets is the resource that holds a cluster's CAs and tokens.
func Secrets() infer.InferredResource {
	return inferx.Resource[SecretsArgs, SecretsState](inferx.Meta{
		Token: secretsToken,
		Description: "A cluster's CAs, keys and tokens, as one `secretsYaml` string that `talosctl` reads too. " +
			"They are made once and never change. Deleting the resource loses them, and with them all access to the cluster's machines.",
	}, secretsResource{})
}

// SecretsArgs are the inputs of Secrets.
type SecretsArgs struct {
	SecretsYAML    *string `pulumi:"secretsYaml,optional" provider:"secret"`
	ConfigContract *string `pulumi:"configContract,optional"`
}

// Annotate describes the inputs.
func (s *SecretsArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.SecretsYAML, "Existing secrets to hold: the text of a `secrets.yaml`, or of one control plane's machine config. Defaults to newly generated ones. "+
		"It is write-once: changing it to other secrets is an error, and removing it keeps the stored ones.")
	a.Describe(&s.ConfigContract, "The Talos version for which new secrets are generated, such as `v1.13`. "+
		"Defaults to the newest that the provider knows. Changing it later does nothing.")
}

// SecretsState are the outputs of Secrets.
type SecretsState struct {
	SecretsYAML string `pulumi:"secretsYaml" provider:"secret"`
	ClusterID   string `pulumi:"clusterId"`
}

// Annotate describes the outputs.
func (s *SecretsState) Annotate(a infer.Annotator) {
	a.Describe(&s.SecretsYAML, describeSecretsYAML)
	a.Describe(&s.ClusterID, describeClusterID)
}

const (
	describeSecretsYAML = "The cluster's CAs and tokens, in the form of `talosctl`'s `secrets.yaml`. Whoever has it controls the cluster."
	describeClusterID   = "Identifies the cluster for as long as it lives, and is safe to show. Give it to the Kubernetes provider as `clusterIdentifier`."
)

type secretsResource struct{ inferx.StateOnly[SecretsState] }

func (secretsResource) Check(_ context.Context, in inferx.Input) {
	inferx.Parse(in.Get("secretsYaml"), parseSecrets)
	inferx.Parse(in.Get("configContract"), parseContract)
}

func (secretsResource) Diff(_ context.Context, req inferx.Request[SecretsState]) bool {
	return checkSameSecrets(req.State.SecretsYAML, req.Inputs.Get("secretsYaml")) != nil
}

func (secretsResource) Create(_ context.Context, req inferx.Request[SecretsState]) (created inferx.Response[SecretsState], err error) {
	given := req.Inputs.Get("secretsYaml")
	var secrets *pki.Secrets
	switch {
	case req.Preview && (given.IsUnknown() || !given.IsSet()):
		return created, nil
	case given.IsSet():
		secrets, err = parseSecrets(given.TextOr(""))
	default:
		secrets, err = pki.Generate(defaultContract(inferx.Parse(req.Inputs.Get("configContract"), parseContract)), time.Now())
	}
	if err != nil {
		return created, fmt.Errorf("secretsYaml: %w", err)
	}
	created.ID = secrets.ClusterID()
	created.State = SecretsState{SecretsYAML: secrets.YAML(), ClusterID: secrets.ClusterID()}
	return created, nil
}

// Update changes nothing. It exists to refuse, and to keep the outputs known
// in a preview whose input is not.
func (secretsResource) Update(_ context.Context, req inferx.Request[SecretsState]) (inferx.Response[SecretsState], error) {
	return inferx.Response[SecretsState]{State: req.State}, checkSameSecrets(req.State.SecretsYAML, req.Inputs.Get("secretsYaml"))
}

// checkSameSecrets refuses an input that is known to hold other secrets than the stored ones.
func checkSameSecrets(stored string, in inferx.Input) error {
	text, known := in.Text()
	if !known || text == stored {
		return nil
	}
	given, err := parseSecrets(text)
	if err != nil {
		return fmt.Errorf("secretsYaml: %w", err)
	}
	held, err := pki.Parse(stored)
	if err != nil {
		return fmt.Errorf("read the stored secrets: %w", err)
	}
	if !given.Equal(held) {
		return fmt.Errorf("secretsYaml: these are not the secrets that cluster %s was created with, and its machines trust only those. "+
			"No machine was changed. Restore the earlier value, or declare the other cluster as a new resource. "+
			"If no machine has the stored secrets, replace them with `pulumi up --replace` on the Secrets", held.ClusterID())
	}
	return nil
}
