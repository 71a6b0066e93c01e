package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

// Validate renders every node's config, offline and without state. Its error is
// one for render.Faults.
func Validate(job Job) error {
	renderer, err := job.renderer()
	if err != nil {
		return err
	}
	return renderer.Validate(job.trialRendering())
}

// trialRendering stands in for the pins, which only state has.
func (j Job) trialRendering() cluster.Rendering {
	rendering := cluster.Rendering{ClusterName: cmp.Or(j.Spec.Name, j.DefaultName), Endpoint: j.Spec.KubernetesEndpoint}
	if controlPlanes := j.Spec.Names(cluster.ControlPlane); rendering.Endpoint == "" && len(controlPlanes) > 0 {
		rendering.Endpoint = cluster.Endpoint(j.Spec.Nodes[controlPlanes[0]].PeerHost(), cluster.KubernetesPort)
	}
	return rendering
}

// ValidConfigs renders some nodes' configs as Validate does, and leaves out those that it would refuse.
func ValidConfigs(job Job, nodes []string) map[string]*cluster.Config {
	renderer, err := job.renderer()
	if err != nil {
		return nil
	}
	rendering, valid := job.trialRendering(), map[string]*cluster.Config{}
	for _, name := range nodes {
		rendering.Node = name
		if config, err := renderer.Render(rendering); err == nil {
			valid[name] = config
		}
	}
	return valid
}

// PreviewVersions refuses a skipped version while some inputs are unknown, before
// the machines behind them are paid for. It leaves out each node with an unknown
// field, which may be a new machine.
func PreviewVersions(job Job, unknown func(node string) bool) error {
	if job.Spec.TalosVersion.IsZero() || job.Spec.KubernetesVersion.IsZero() {
		return nil
	}
	job.Spec.Nodes = maps.Clone(job.Spec.Nodes)
	maps.DeleteFunc(job.Spec.Nodes, func(name string, _ cluster.Node) bool { return unknown(name) })
	if reasons := plan.ForecastVersions(job.Spec, job.Record); len(reasons) > 0 {
		return errors.New(strings.Join(reasons, "\n"))
	}
	return nil
}

// Forecast is what an update would do.
type Forecast struct {
	// Text says it in words, and is empty if there is nothing to say.
	Text string
	// Pending is set if there is work to do on the machines.
	Pending  bool
	Warnings []string
	// Standing are those of the Warnings that hold even if there is nothing to update.
	Standing []string
	// Pins are as they will be afterwards.
	Pins cluster.Pins
}

// Preview plans from the record alone, and opens no connection. An error is what
// the update would refuse.
func Preview(job Job) (Forecast, error) {
	if job.Secrets == nil && len(job.Record.Nodes) > 0 {
		// Every config depends on them, so none can be compared with the record.
		return Forecast{Text: "`pulumi up` will plan its work once the secrets are known.", Pending: true}, nil
	}
	goal, err := job.renderingGoal()
	if err != nil {
		return Forecast{}, err
	}
	expected := job.forecast(goal)
	if expected.Refusal != nil {
		return Forecast{}, errors.New(strings.Join(expected.Refusal.Reasons, "\n"))
	}
	forecast := Forecast{
		Text: expected.Describe(), Pending: len(expected.Work()) > 0 || len(job.Record.Announced) > 0,
		Warnings: append(expected.Warnings, job.beyondForecast()...), Standing: expected.Standing, Pins: expected.FinalPins,
	}
	if job.Spec.Adopt.Allowed() && job.Record.Pins.Issuer == "" {
		// The machines may have others than the defaults.
		forecast.Pins = cluster.Pins{ClusterName: job.Spec.Name, Contract: job.Spec.Contract, Endpoint: job.Spec.KubernetesEndpoint}
	}
	if from, to := job.Record.Pins.Endpoint, expected.FinalPins.Endpoint; from != "" && from != to {
		forecast.Text = strings.TrimSpace(fmt.Sprintf("%s\nThe Kubernetes endpoint moves from %s to %s.", forecast.Text, from, to))
	}
	return forecast, nil
}

// forecast is the plan that a preview shows.
func (j Job) forecast(goal plan.Goal) plan.Plan {
	return plan.Forecast(goal, j.previousGoal(goal), j.Record)
}

// previousGoal may be nil. Without the old configs the changes are shown in less detail.
func (j Job) previousGoal(present plan.Goal) *plan.Goal {
	if j.Previous == nil {
		return nil
	}
	// The same inputs give the same configs, which are then rendered once.
	if reflect.DeepEqual(*j.Previous, j.Spec) {
		return &present
	}
	j.Spec = *j.Previous
	goal, err := j.renderingGoal()
	if err != nil {
		return nil
	}
	return &goal
}

// PreviewSettings refuses a setting that would stop a node while only some fields
// of nodes are unknown. The job has stand-ins for those, and all its patches.
func PreviewSettings(job Job, unknown func(node string) bool) error {
	goal, err := job.renderingGoal()
	if err != nil {
		return err
	}
	if reasons := plan.ForecastSettings(goal, job.previousGoal(goal), job.Record, unknown); len(reasons) > 0 {
		return errors.New(strings.Join(reasons, "\n"))
	}
	return nil
}
