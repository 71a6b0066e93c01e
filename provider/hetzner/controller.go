package hetzner

import (
	"cmp"
	"context"
	"strings"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// Deploying are the inputs of both children that run a controller in the cluster.
type Deploying struct {
	Location      string              `pulumi:"location"`
	NetworkID     string              `pulumi:"networkId"`
	ControlPlanes []string            `pulumi:"controlPlanes"`
	Taints        []resources.Taint   `pulumi:"taints,optional"`
	Wait          bool                `pulumi:"wait"`
	Generation    int                 `pulumi:"generation"`
	ClusterToken  *string             `pulumi:"clusterToken,optional" provider:"secret"`
	Timeouts      *resources.Timeouts `pulumi:"timeouts,optional"`
}

// Annotate describes the inputs.
func (d *Deploying) Annotate(a infer.Annotator) {
	a.Describe(&d.Location, describeLocation)
	a.Describe(&d.NetworkID, handed("The cluster's network", "restarts the controller"))
	a.Describe(&d.ControlPlanes, handed("The addresses at which to try the Kubernetes API if its endpoint fails", "changes nothing in the cluster"))
	a.Describe(&d.Taints, "The taints of the control planes, where the controller runs. Defaults to none. Changing them restarts it.")
	a.Describe(&d.Wait, handed("Whether to wait for proof that the controller works", "changes nothing in the cluster"))
	a.Describe(&d.Generation, handed("`Sweep`'s `generation`", "makes the next update look at the cluster"))
	a.Describe(&d.ClusterToken, describeToken)
	a.Describe(&d.Timeouts, "The cluster's `timeouts`. Defaults to the cluster's defaults. Changing it changes nothing in the cluster.")
}

// Deployed are their outputs.
type Deployed struct {
	Applied     string `pulumi:"applied,optional" provider:"secret"`
	Credentials string `pulumi:"credentials,optional" provider:"secret"`
	Settled     int    `pulumi:"settled,optional"`
	Pending     bool   `pulumi:"pending,optional"`
}

// Annotate describes the outputs.
func (d *Deployed) Annotate(a infer.Annotator) {
	a.Describe(&d.Applied, "A hash of what was put into the cluster, or empty if nothing was.")
	a.Describe(&d.Credentials, "A hash of the token that the controller has.")
	a.Describe(&d.Settled, "The `generation` of the last update.")
	a.Describe(&d.Pending, describePending)
}

// deployment is what a call to either child has to deploy.
type deployment struct {
	// with gives the controller with some access. wanted is false if it must go.
	with   func(controllers.Access) controllers.Controller
	wanted bool
	access controllers.Access
	// generation is Sweep's.
	generation int
}

func readDeployment(ctx context.Context, in inferx.Input, wanted bool, with func(controllers.Access) controllers.Controller) deployment {
	client := clientOf(ctx)
	generation, _ := in.Get("generation").Int()
	return deployment{with: with, wanted: wanted, generation: generation, access: controllers.Access{
		Token: cmp.Or(strings.TrimSpace(in.Get("clusterToken").TextOr("")), client.Token), Endpoint: client.Endpoint,
		Network: in.Get("networkId").TextOr(""), Taints: resources.ReadTemplate(in).Taints,
	}}
}

// outcome is the state after a successful update. The token is hashed apart
// from the rest, so that a preview without one shows no change.
func (d deployment) outcome() Deployed {
	if !d.wanted {
		return Deployed{Settled: d.generation}
	}
	tokenless := d.access
	tokenless.Token = ""
	// Deploy reports a fault in the objects.
	objects, _ := d.with(tokenless).Objects()
	return Deployed{Applied: resources.DigestOf(objects), Credentials: cluster.Digest(d.access.Token), Settled: d.generation}
}

func (d deployment) differs(state Deployed) bool {
	outcome := d.outcome()
	if d.access.Token == "" {
		outcome.Credentials = state.Credentials
	}
	return outcome != state
}

// untouched reports whether the controller is not wanted and cannot have been
// deployed, not even by an update that was killed.
func (d deployment) untouched(state Deployed) bool {
	return !d.wanted && state.Applied == "" && !state.Pending && d.generation == max(state.Settled, 1)
}

func (d deployment) apply(ctx context.Context, kubernetes *controllers.Cluster) error {
	if d.wanted {
		return kubernetes.Deploy(ctx, d.with(d.access))
	}
	return kubernetes.Withdraw(ctx, d.with(d.access))
}

// refresh warns of a controller that does not work, and reports whether an
// update would put it back. An API that cannot be read proves nothing.
func (d deployment) refresh(ctx context.Context, kubernetes *controllers.Cluster, title string) (missing bool) {
	deployed, problem, err := kubernetes.Inspect(ctx, d.with(d.access))
	switch {
	case err != nil:
		inferx.Log(ctx).Warn(title + " could not be checked: " + kube.Explain(err) + ".")
		return false
	case !deployed:
		inferx.Log(ctx).Warn(title + " is not running: " + problem + ". `pulumi up` deploys it again.")
	case problem != "":
		inferx.Log(ctx).Warn(title + " is not working: " + problem + ".")
	}
	return !deployed
}

func clusterOf(ctx context.Context, in inferx.Input, job reconcile.Job) *controllers.Cluster {
	servers := []kube.Server{{URL: job.Spec.KubeconfigEndpoint}}
	for _, host := range readTexts(in.Get("controlPlanes")) {
		servers = append(servers, kube.Server{URL: cluster.Endpoint(host, cluster.KubernetesPort), Direct: true})
	}
	wait, _ := in.Get("wait").Bool()
	return &controllers.Cluster{Env: resources.Env(ctx), Secrets: job.Secrets, Servers: servers, Timeouts: job.Spec.Timeouts, Wait: wait}
}
