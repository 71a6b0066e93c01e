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
			"They are made once, and `secretsYaml` never changes. Deleting the resource loses them, and with them all access to the cluster's machines.",
	}, secretsResource{})
}

// SecretsArgs are the inputs of Secrets.
type SecretsArgs struct {
	SecretsYAML    *string `pulumi:"secretsYaml,optional" provider:"secret"`
	ConfigContract *string `pulumi:"configContract,optional"`
	Rotate         *Rotate `pulumi:"rotate,optional"`
}

// Annotate describes the inputs.
func (s *SecretsArgs) Annotate(a infer.Annotator) {
	a.Describe(&s.SecretsYAML, "Existing secrets to hold: the text of a `secrets.yaml`, or of one control plane's machine config. Defaults to newly generated ones. "+
		"It is write-once: changing it to other secrets is an error, and removing it keeps the stored ones.")
	a.Describe(&s.ConfigContract, "The Talos version for which new secrets are generated, such as `v1.13`. "+
		"Defaults to the newest that the provider knows. Changing it later does nothing.")
	a.Describe(&s.Rotate, "The `rotate` of the cluster whose child this is, and not for direct use. Defaults to none. Changing it adds to `rotations` a secret for each trigger that has a new text.")
}

// SecretsState are the outputs of Secrets.
type SecretsState struct {
	SecretsYAML string `pulumi:"secretsYaml" provider:"secret"`
	ClusterID   string `pulumi:"clusterId"`
	Rotations   string `pulumi:"rotations,optional" provider:"secret"`
	Rotated     bool   `pulumi:"rotated,optional"`
}

// Annotate describes the outputs.
func (s *SecretsState) Annotate(a infer.Annotator) {
	a.Describe(&s.SecretsYAML, describeSecretsYAML)
	a.Describe(&s.ClusterID, describeClusterID)
	a.Describe(&s.Rotations, describeRotations+" Only the child of a cluster has any.")
	a.Describe(&s.Rotated, "Whether there are `rotations`. A preview knows this even where it does not know them.")
}

const (
	describeSecretsYAML = "The cluster's CAs and tokens, in the form of `talosctl`'s `secrets.yaml`. Whoever has it controls the cluster."
	describeClusterID   = "Identifies the cluster for as long as it lives, and is safe to show. Give it to the Kubernetes provider as `clusterIdentifier`."
)

type (
	secretsRequest  = inferx.Request[SecretsState]
	secretsResource struct{ inferx.StateOnly[SecretsState] }
)

func (secretsResource) Check(_ context.Context, in inferx.Input) {
	inferx.Parse(in.Get("secretsYaml"), parseSecrets)
	inferx.Parse(in.Get("configContract"), parseContract)
}

func (secretsResource) Diff(_ context.Context, req secretsRequest) bool {
	rotations, asked, err := takeGiven(req)
	return err != nil || asked || rotations.Encode() != req.State.Rotations
}

func (secretsResource) Create(_ context.Context, req secretsRequest) (created inferx.Response[SecretsState], err error) {
	if err := checkRotatable(req); err != nil {
		return created, err
	}
	// The triggers of a new cluster count as carried out.
	created.State.Rotations = pki.Rotations{Triggers: readTriggers(req.Inputs.Get("rotate"))}.Encode()
	created.State.Rotated = created.State.Rotations != ""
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
	created.State.SecretsYAML, created.State.ClusterID = secrets.YAML(), secrets.ClusterID()
	return created, nil
}

// Update only ever adds to the rotations. The other outputs stay known in a preview whose inputs are not.
func (secretsResource) Update(_ context.Context, req secretsRequest) (inferx.Response[SecretsState], error) {
	updated := inferx.Response[SecretsState]{State: req.State}
	rotations, asked, err := takeGiven(req)
	switch triggers := req.Inputs.Get("rotate"); {
	case err != nil:
		return updated, err
	case req.Preview && (asked || triggers.HasUnknown()):
		updated.State.Rotations, updated.State.Rotated = "", true
		return updated, nil
	case asked:
		first, err := pki.Parse(req.State.SecretsYAML)
		if err != nil {
			return updated, fmt.Errorf("read the stored secrets: %w", err)
		}
		if rotations, err = rotations.Draw(first, readTriggers(triggers), time.Now()); err != nil {
			return updated, fmt.Errorf("rotate: %w", err)
		}
	}
	updated.State.Rotations = rotations.Encode()
	updated.State.Rotated = updated.State.Rotations != ""
	return updated, nil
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
