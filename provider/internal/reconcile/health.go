package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// HealthCheck asks about a cluster for which there is only a talosconfig.
type HealthCheck struct {
	Talosconfig pki.Talosconfig
	// Nodes is nil if the talosconfig's are meant.
	Nodes map[string]cluster.Node
	// Only names the nodes that count. Empty means all but the paused.
	Only    []string
	Level   cluster.Level
	Timeout time.Duration
	// Checks must hold too. Timeout bounds each that has no timeout of its own.
	Checks []cluster.Check `json:",omitzero"`
}

// LookAtHealth takes one look.
func LookAtHealth(ctx context.Context, env Env, check HealthCheck) health.Report {
	watch, err := newWatch(ctx, env, check)
	if err != nil {
		return health.Report{Level: check.Level, Status: health.Unknown, Summary: err.Error()}
	}
	defer watch.observer.Close()
	return watch.withChecks(ctx, watch.look(), time.Time{})
}

// AwaitHealth looks until the level holds. It returns the last report either way.
func AwaitHealth(ctx context.Context, env Env, check HealthCheck) (health.Report, error) {
	report := health.Report{Level: check.Level, Status: health.Unknown, Summary: "the check was interrupted"}
	watch, err := newWatch(ctx, env, check)
	if err != nil {
		report.Summary = err.Error()
		return report, err
	}
	defer watch.observer.Close()
	began, journal := time.Now(), newJournal(env.Report)
	var pace pause.Pace
	for {
		level := watch.look()
		latest := watch.withChecks(ctx, level, began)
		if ctx.Err() != nil {
			return report, fmt.Errorf("interrupted: %w", ctx.Err())
		}
		if report = latest; report.Status == health.True {
			journal.finish(status.Of(watch.tally(report), ""))
			journal.warn(report.Diagnostics()...)
			return report, nil
		}
		if err := watch.checker.overdue(time.Since(began), check.Timeout, "timeout"); err != nil && level.Status == health.True {
			return report, err
		}
		if time.Since(began) >= check.Timeout && level.Status != health.True {
			return report, fmt.Errorf("health level %s was not reached in %s:\n%s", check.Level, check.Timeout, report.Explain())
		}
		if report.Incurable() != nil {
			return report, fmt.Errorf("health level %s cannot be reached by waiting:\n%s", check.Level, report.Explain())
		}
		journal.show(watch.waitingFor(report, began))
		tick := pace.Next(time.Now(), time.Second, statesOf(report)...)
		_ = pause.For(ctx, min(tick, max(time.Second, check.Timeout-time.Since(began)))) // The next look notices an interruption.
	}
}

type watch struct {
	observer *observe.Observer
	subjects []health.Subject
	targets  []cluster.Target
	level    cluster.Level
	checker  checker
}

func newWatch(ctx context.Context, env Env, check HealthCheck) (*watch, error) {
	w := &watch{level: check.Level}
	if check.Nodes != nil {
		w.addDeclared(check.Nodes)
	} else {
		w.addListed(check.Talosconfig)
	}
	for _, endpoint := range check.Talosconfig.Endpoints {
		if !slices.ContainsFunc(w.targets, func(t cluster.Target) bool { return t.Address == endpoint }) {
			w.targets = append(w.targets, cluster.Target{Address: endpoint, ControlPlane: true})
		}
	}
	if err := w.choose(check.Only); err != nil {
		return nil, err
	}
	connector, err := talos.NewConnector(env.Dial, check.Talosconfig.Client)
	if err != nil {
		return nil, err
	}
	connector.HealthOnly = true
	w.observer = observe.New(ctx, observe.Options{Dial: env.Dial, Connector: connector})
	w.checker = checker{checks: check.Checks, kube: w.observer.Kube}
	return w, nil
}

func (w *watch) addDeclared(nodes map[string]cluster.Node) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		w.subjects = append(w.subjects, health.Subject{Name: name, Role: node.Role, Address: node.Address, NodeName: node.Hostname, Exempt: node.Paused})
		w.targets = append(w.targets, cluster.Target{Address: node.Address, Peer: node.PeerHost(), ControlPlane: node.Role == cluster.ControlPlane})
	}
}

// addListed reads a talosconfig as talosctl does: only its endpoints are dialled.
func (w *watch) addListed(config pki.Talosconfig) {
	nodes := config.Nodes
	if len(nodes) == 0 {
		nodes = config.Endpoints
	}
	for _, address := range nodes {
		w.subjects = append(w.subjects, health.Subject{Name: address.String(), Address: address, Anonymous: true})
		if !slices.Contains(config.Endpoints, address) {
			w.targets = append(w.targets, cluster.Target{Address: address, Peer: address.Host, Indirect: true})
		}
	}
}

func (w *watch) choose(only []string) error {
	var names []string
	for i, subject := range w.subjects {
		if names = append(names, subject.Name); len(only) > 0 {
			w.subjects[i].Exempt = !slices.Contains(only, subject.Name)
		}
	}
	if len(names) == 0 {
		return errors.New("there is no node to check: set nodes, or use a talosconfig that lists some")
	}
	for _, name := range only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("only: there is no node %q; use one of %s", name, health.List(names))
		}
	}
	return nil
}

// tally counts the nodes that have the level.
func (w *watch) tally(report health.Report) string {
	healthy, counted := 0, 0
	for _, subject := range w.subjects {
		if subject.Exempt {
			continue
		}
		if counted++; report.Nodes[subject.Name].Level >= w.level {
			healthy++
		}
	}
	return fmt.Sprintf("%d of %d healthy", healthy, counted)
}

func (w *watch) waitingFor(report health.Report, began time.Time) status.Line {
	line := status.Line{Step: w.tally(report), Detail: report.Summary, Text: withTime(fmt.Sprintf("wait for health level %s: %s", w.level, report.Summary), began)}
	if !w.subjects[0].Anonymous {
		return withRootCause(line, line.Step, report)
	}
	// The summary quotes the talosconfig's addresses, and nothing says whether those are secret.
	if line.Detail = ""; len(report.Findings) > 0 {
		line.Detail = report.Findings[0].Reason
	}
	return line
}

func (w *watch) look() health.Report {
	return health.Evaluate(w.subjects, w.observer.Look(observe.Request{Targets: w.targets, Kubernetes: true}), w.level)
}
