// Package reconcile acts on a cluster. It looks, asks the planner what is ready,
// starts those steps and looks again, until nothing is left or a deadline
// passes. It keeps no plan: an interrupted run is resumed by running again.
package reconcile

import (
	"context"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// credentialLife must outlast the longest run. The certificates never leave the process.
const credentialLife = 7 * 24 * time.Hour

// Reporter tells the user what is happening. It must be safe for concurrent use.
type Reporter interface {
	// Show replaces the last status.
	Show(status.Line)
	Info(message string)
	Warn(message string)
}

// Env is the way to the outside.
type Env struct {
	Dial   dial.Func
	Report Reporter
	// Cloud is nil unless the machines are in one that the provider can ask.
	Cloud Cloud
}

// Job is one cluster: what it should be, and what state says of it.
type Job struct {
	Spec    cluster.Spec
	Secrets *pki.Secrets
	Record  cluster.Record
	// DefaultName names the cluster if neither the Spec nor the Record does.
	DefaultName string
	// Former lists the nodes that were declared lately.
	Former []cluster.Stray
	// Previous is the Spec of the last update that succeeded, or nil.
	Previous *cluster.Spec
	// Creating is set if state holds nothing of the cluster yet.
	Creating bool
	// AfterKill is set if an update with other inputs began since state was saved,
	// and never returned.
	AfterKill bool
	// InCloud is set if the cluster's component makes and deletes its machines.
	InCloud bool
	// RenewAutoscaled is set if the cluster has autoscaled pools. It makes their new
	// servers with some CAs and tokens, and replaces those that were made otherwise.
	RenewAutoscaled func(context.Context, Job, cluster.Credentials) error
}

// Result is where a run got to. It is valid even if the run failed.
type Result struct {
	Record cluster.Record
	Health health.Report
	// Changed is set if any step was begun.
	Changed bool
	// Unlisted is set if the run stopped for work that its preview had not listed.
	// The Record must then be saved, for the next preview.
	Unlisted bool
	// Taken is set if a declared machine is configured, and not by this resource.
	Taken bool
}

// goal is the job's goal, without the means to render configs.
func (j Job) goal() plan.Goal {
	goal := plan.Goal{Spec: j.Spec, DefaultName: j.DefaultName, Former: j.Former, Creating: j.Creating, AfterKill: j.AfterKill}
	if goal.Autoscaled = j.RenewAutoscaled != nil; j.Secrets != nil && j.Secrets != pki.Placeholder() {
		goal.Lineage = j.Secrets.Lineage()
	}
	return goal
}

// renderer lets placeholders stand in for missing secrets.
func (j Job) renderer() (*render.Renderer, error) {
	if j.Secrets == nil {
		return render.New(j.Spec, pki.Placeholder())
	}
	return render.New(j.Spec, j.Secrets)
}

// renderingGoal is the job's goal.
func (j Job) renderingGoal() (plan.Goal, error) {
	renderer, err := j.renderer()
	goal := j.goal()
	goal.Configs = configs{renderer, map[[2]string]cluster.Change{}}
	return goal, err
}

// connect mints fresh credentials, so no stored certificate can be too old.
func connect(ctx context.Context, env Env, job Job) (*talos.Connector, *observe.Observer, error) {
	secrets := job.Secrets
	forTalos, err := secrets.TalosClient("", time.Now(), credentialLife)
	if err != nil {
		return nil, nil, err
	}
	forKubernetes, err := secrets.KubernetesClient("", nil, time.Now(), credentialLife)
	if err != nil {
		return nil, nil, err
	}
	connector, err := talos.NewConnector(env.Dial, forTalos)
	if err != nil {
		return nil, nil, err
	}
	connector.Secrets = redact.Of(&job.Spec, job.Previous)
	return connector, observe.New(ctx, observe.Options{Dial: env.Dial, Connector: connector, Kubernetes: &forKubernetes, BackupJob: true}), nil
}
