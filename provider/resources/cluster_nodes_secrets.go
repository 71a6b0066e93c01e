package resources

import (
	"cmp"
	"context"
	"errors"

	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Pulumi replaces Secrets without asking it, and its Create cannot tell that from
// a new cluster. So ClusterNodes keeps the secrets that its machines have.

// secretsOf gives the secrets that the machines last had, or else the input's.
func secretsOf(req nodesRequest) string {
	return cmp.Or(req.State.SecretsYAML, req.OldInputs.Get("secretsYaml").TextOr(""), req.Inputs.Get("secretsYaml").TextOr(""))
}

func secretsDiffer(req nodesRequest) bool { return checkSameCluster(req) != nil }

// checkSameCluster refuses an input that is neither the machines' secrets nor a rotation away from them.
func checkSameCluster(req nodesRequest) error {
	rotations, err := rotationsOf(req)
	if err == nil {
		_, err = take(rotations, secretsOf(req), req.Inputs.Get("secretsYaml"))
	}
	return err
}

func secretsAreGenerated(req nodesRequest) bool {
	generated, _ := req.Inputs.Get("secretsGenerated").Bool()
	return generated
}

// checkReplacedSecrets refuses other secrets that the user gave, and the preview
// of a replaced Secrets. Once that has happened, the update goes on without it.
func checkReplacedSecrets(req nodesRequest) error {
	given := req.Inputs.Get("secretsYaml")
	switch {
	case !secretsAreGenerated(req):
		return checkSameCluster(req)
	case given.IsUnknown() && secretsOf(req) != "":
		return errors.New("this would replace the cluster's Secrets by new ones, which no machine trusts. Leave it out of --replace, or run `pulumi state untaint` on it")
	}
	return nil
}

// warnOfReplacedSecrets is for Diff, since such a cluster needs no update.
func warnOfReplacedSecrets(ctx context.Context, req nodesRequest) {
	if secretsAreGenerated(req) && secretsDiffer(req) {
		inferx.Log(ctx).Warn("The cluster's Secrets was replaced, and holds secrets that no machine trusts. The cluster goes on with its first ones, which its secretsYaml output gives. " +
			"To put them back, set secretsYaml to that value and run `pulumi up --replace` on the Secrets.")
	}
}
