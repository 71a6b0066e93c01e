package resources

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// Access are the outputs by which other resources use a cluster.
type Access struct {
	Kubeconfig         string `pulumi:"kubeconfig" provider:"secret"`
	Talosconfig        string `pulumi:"talosconfig" provider:"secret"`
	ClusterID          string `pulumi:"clusterId"`
	KubernetesEndpoint string `pulumi:"kubernetesEndpoint"`
	ConfigContract     string `pulumi:"configContract"`
	Revision           int    `pulumi:"revision"`
}

// Annotate describes the outputs.
func (c *Access) Annotate(a infer.Annotator) {
	const renewal = " Its certificate lasts a year, and an update renews it offline once a third of that is left."
	a.Describe(&c.Kubeconfig, "An administrator's kubeconfig. It stays known in the preview of an update, unless its endpoint is not."+renewal)
	a.Describe(&c.Talosconfig, "An administrator's talosconfig, with the control planes as its endpoints and every node among its nodes."+renewal)
	a.Describe(&c.ClusterID, describeClusterID)
	a.Describe(&c.KubernetesEndpoint, "The URL at which nodes reach the Kubernetes API.")
	a.Describe(&c.ConfigContract, "The Talos minor version whose config defaults are generated.")
	a.Describe(&c.Revision, "Counts the updates of the cluster. Put it in the `triggers` of what must run again after each.")
}

// renew gives the Access that goes with a job and its pins. A credential keeps
// its bytes unless it has to change.
func (c Access) renew(job reconcile.Job, pins cluster.Pins, now time.Time) (Access, error) {
	c.ClusterID, c.KubernetesEndpoint, c.ConfigContract = job.Secrets.ClusterID(), pins.Endpoint, contractText(pins.Contract)

	var err error
	if endpoint := cmp.Or(job.Spec.KubeconfigEndpoint, pins.Endpoint); endpoint != "" {
		c.Kubeconfig, err = job.Secrets.RenewKubeconfig(c.Kubeconfig, pki.KubeconfigOptions{ClusterName: pins.ClusterName, Endpoint: endpoint}, now)
		if err != nil {
			return c, fmt.Errorf("issue the kubeconfig: %w", err)
		}
	}

	// A client dials the endpoints, and a control plane dials the nodes for it.
	options := pki.TalosconfigOptions{ClusterName: pins.ClusterName}
	for _, name := range slices.Sorted(maps.Keys(job.Spec.Nodes)) {
		node := job.Spec.Nodes[name]
		options.Nodes = append(options.Nodes, node.PeerHost())
		if node.Role == cluster.ControlPlane {
			options.Endpoints = append(options.Endpoints, node.Address.String())
		}
	}
	if c.Talosconfig, err = job.Secrets.RenewTalosconfig(c.Talosconfig, options, now); err != nil {
		return c, fmt.Errorf("issue the talosconfig: %w", err)
	}
	return c, nil
}

// warnOfMovedKubeconfig takes the kubeconfig before and after an update. The
// second is empty in a preview that cannot tell its endpoint.
func warnOfMovedKubeconfig(ctx context.Context, before, after string) {
	if before == "" || pki.KubeconfigEndpoint(before) == pki.KubeconfigEndpoint(after) {
		return
	}
	moves := "moves"
	if after == "" {
		moves = "may move"
	}
	inferx.Log(ctx).Warn("The kubeconfig's endpoint " + moves + ". " + replacesProvider)
}

const replacesProvider = "Pulumi then replaces a Kubernetes provider that uses it, and deletes and recreates all of its resources, " +
	"unless that provider has a clusterIdentifier in state. Set that to this cluster's clusterId in an earlier update."
