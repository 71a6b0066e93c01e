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
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/reconcile"
)

// ClusterHealth is the resource that waits for a cluster's health.
func ClusterHealth() infer.InferredResource {
	return inferx.Resource[ClusterHealthArgs, HealthOutputs](inferx.Meta{
		Token: "index:ClusterHealth",
		Description: "Waits until a Talos cluster, or some of its nodes, has a level of health: a gate for other resources, and a report. It owns nothing. " +
			"It runs when it is created and whenever an input changes, never in a preview. `pulumi refresh` takes one bounded look, and never fails for bad health.",
	}, healthResource{})
}

// ClusterHealthArgs are the inputs of ClusterHealth.
type ClusterHealthArgs struct {
	Talosconfig string          `pulumi:"talosconfig" provider:"secret"`
	Nodes       map[string]Node `pulumi:"nodes,optional"`
	Only        []string        `pulumi:"only,optional"`
	WaitFor     *HealthLevel    `pulumi:"waitFor,optional"`
	Checks      []Check         `pulumi:"checks,optional"`
	Timeout     *string         `pulumi:"timeout,optional"`
	OnFailure   *OnFailure      `pulumi:"onFailure,optional"`
	Triggers    []any           `pulumi:"triggers,optional"`
}

const defaultHealthTimeout = 10 * time.Minute

// Annotate describes the inputs.
func (h *ClusterHealthArgs) Annotate(a infer.Annotator) {
	const again = " Changing it runs the check again."
	a.Describe(&h.Talosconfig, "A talosconfig for the cluster, with the role `os:admin`. Required."+again)
	a.Describe(&h.Nodes, "The cluster's nodes, as a `Cluster`'s `nodes` output gives them. Defaults to the talosconfig's nodes."+again)
	a.Describe(&h.Only, "The names of the nodes that must be healthy. The others are reported, and fail nothing. Defaults to all."+again)
	a.Describe(&h.WaitFor, "The health to wait for. Defaults to `ready`."+again)
	a.SetDefault(&h.WaitFor, "ready")
	a.Describe(&h.Checks, "What must hold as well, such as that the storage is healthy. Defaults to none."+again)
	a.Describe(&h.Timeout, "How long to wait, such as `90s`. Defaults to `10m`."+again)
	a.SetDefault(&h.Timeout, "10m")
	a.Describe(&h.OnFailure, "What to do if the health is not reached in time. Defaults to `fail`."+again)
	a.SetDefault(&h.OnFailure, "fail")
	a.Describe(&h.Triggers, "Any values, such as a `Cluster`'s `revision`. Defaults to none."+again)
}

type (
	healthRequest  = inferx.Request[HealthOutputs]
	healthResponse = inferx.Response[HealthOutputs]
	healthResource struct {
		inferx.StateOnly[HealthOutputs]
	}
)

// healthGate is what the inputs of ClusterHealth mean.
type healthGate struct {
	Check    reconcile.HealthCheck
	WarnOnly bool
	Triggers []any
}

func readHealthGate(in inferx.Input) healthGate {
	check := reconcile.HealthCheck{
		Talosconfig: inferx.Parse(in.Get("talosconfig"), pki.ParseAdminTalosconfig),
		Nodes:       readNodes(in.Get("nodes")),
		Level:       cmp.Or(inferx.Parse(in.Get("waitFor"), cluster.ParseLevel), cluster.LevelReady),
		Timeout:     cmp.Or(inferx.Parse(in.Get("timeout"), parseDuration), defaultHealthTimeout),
		Checks:      readChecks(in.Get("checks")),
	}
	checkDistinct(in.Get("nodes"), check.Nodes)
	if check.Nodes != nil && len(check.Nodes) == 0 {
		in.Get("nodes").Failf("it is empty, so there is nothing to check; list the nodes, or leave it out to use the talosconfig's")
	}
	only := in.Get("only")
	if only.IsSet() && !only.IsUnknown() && len(only.Items()) == 0 {
		only.Failf("it is empty, so there is nothing to check; name some nodes, or leave it out to check all")
	}
	for _, item := range only.Items() {
		name, known := item.Text()
		if _, declared := check.Nodes[name]; known && check.Nodes != nil && !declared {
			item.Failf("%s is not in nodes; use one of %s", item.Quoted(), health.List(slices.Sorted(maps.Keys(check.Nodes))))
		}
		check.Only = append(check.Only, name)
	}
	slices.Sort(check.Only)

	gate := healthGate{Check: check, WarnOnly: readEnum[OnFailure](in.Get("onFailure")) == warnOnFailure}
	for _, trigger := range in.Get("triggers").Items() {
		gate.Triggers = append(gate.Triggers, trigger.Plain())
	}
	return gate
}

func (healthResource) Check(_ context.Context, in inferx.Input) { readHealthGate(in) }

func (healthResource) Diff(ctx context.Context, req healthRequest) bool {
	before, after := readHealthGate(req.OldInputs), readHealthGate(req.Inputs)
	before.Check.Nodes, after.Check.Nodes = withoutMaintenanceAddresses(before.Check.Nodes), withoutMaintenanceAddresses(after.Check.Nodes)
	if digestOf(before) != digestOf(after) {
		return true
	}
	// No check follows that would say this.
	recallHealth(ctx, envOf(ctx), req, req.State)
	return false
}

func (healthResource) Create(ctx context.Context, req healthRequest) (healthResponse, error) {
	return awaitHealth(ctx, req)
}

// Update saves the findings of a failed check, or state would go on showing
// those of the last one that passed.
func (healthResource) Update(ctx context.Context, req healthRequest) (healthResponse, error) {
	response, err := awaitHealth(ctx, req)
	return response, inferx.Partial(err)
}

func (healthResource) Read(ctx context.Context, req healthRequest) (healthResponse, error) {
	report := reconcile.LookAtHealth(ctx, envOf(ctx), readHealthGate(req.Inputs).Check)
	if err := ctx.Err(); err != nil {
		return healthResponse{}, fmt.Errorf("look at the cluster: %w", err)
	}
	noteLook(ctx, req)
	if report.Status != health.True {
		inferx.Log(ctx).Warn(report.Summary)
	}
	warn(ctx, report.QuotaWarnings())
	response := healthResponseOf(req, report)
	response.State = refreshed(req.State, response.State)
	return response, nil
}

func awaitHealth(ctx context.Context, req healthRequest) (healthResponse, error) {
	if req.Preview {
		return healthResponse{}, nil
	}
	gate := readHealthGate(req.Inputs)
	report, err := reconcile.AwaitHealth(ctx, envOf(ctx), gate.Check)
	if err == nil {
		// The last status stays on the resource's row.
		inferx.Log(ctx).Status(report.Summary)
		warn(ctx, report.QuotaWarnings())
	}
	if err != nil && gate.WarnOnly && ctx.Err() == nil {
		inferx.Log(ctx).Warn(err.Error())
		err = nil
	}
	return healthResponseOf(req, report), err
}

func healthResponseOf(req healthRequest, report health.Report) healthResponse {
	response := healthResponse{State: outputsOf(report)}
	if nodesAreSecret(req.Inputs.Get("nodes")) {
		response.Secret = healthOutputs
	}
	return response
}
