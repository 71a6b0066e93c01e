package resources

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

// Check is a condition on Kubernetes objects.
type Check struct {
	APIVersion    string  `pulumi:"apiVersion"`
	Kind          string  `pulumi:"kind"`
	Name          *string `pulumi:"name,optional"`
	Namespace     *string `pulumi:"namespace,optional"`
	LabelSelector *string `pulumi:"labelSelector,optional"`
	Expr          string  `pulumi:"expr"`
	Timeout       *string `pulumi:"timeout,optional"`
}

// Annotate describes a check.
func (c *Check) Annotate(a infer.Annotator) {
	const change = " Changing it changes no machine."
	a.Describe(&c, "A condition on Kubernetes objects. It must hold for every object that matches, and one must match.")
	a.Describe(&c.APIVersion, "The objects' API group and version, such as `ceph.rook.io/v1`. Required."+change)
	a.Describe(&c.Kind, "The objects' kind, such as `CephCluster`. Required."+change)
	a.Describe(&c.Name, "The name of the object. Defaults to any."+change)
	a.Describe(&c.Namespace, "The objects' namespace. Defaults to all."+change)
	a.Describe(&c.LabelSelector, "A selector of the objects, as `kubectl --selector` takes it. Defaults to none."+change)
	a.Describe(&c.Expr, "A CEL expression over `object` that gives a boolean, such as `object.status.phase == 'Ready'`. Required."+change)
	a.Describe(&c.Timeout, "How long to wait for the check to hold, such as `30m`. Defaults to `timeouts.health`."+change)
}

func readChecks(in inferx.Input) (checks []cluster.Check) {
	for _, item := range in.Items() {
		checks = append(checks, cluster.Check{
			APIVersion: item.Get("apiVersion").TextOr(""), Kind: item.Get("kind").TextOr(""),
			Name: item.Get("name").TextOr(""), Namespace: item.Get("namespace").TextOr(""), LabelSelector: item.Get("labelSelector").TextOr(""),
			Expr: item.Get("expr").TextOr(""), Timeout: inferx.Parse(item.Get("timeout"), parseDuration),
		})
	}
	return checks
}
