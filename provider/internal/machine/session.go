package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/observe"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pause"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

const (
	// tick is the shortest pause between two looks.
	tick = 500 * time.Millisecond
	// callDeadline bounds one changing call, with its connection.
	callDeadline = 30 * time.Second
)

// Reporter tells the user what happens.
type Reporter interface {
	// Show replaces the last status.
	Show(status.Line)
	Warn(message string)
}

// Env is how a run reaches machines and the user.
type Env struct {
	Dial   dial.Func
	Report Reporter
}

// session holds the connections of one run.
type session struct {
	env       Env
	connector *talos.Connector
	observer  *observe.Observer
	shown     string
	pace      pause.Pace
}

func open(ctx context.Context, env Env, spec Spec) (*session, error) {
	connector, err := talos.NewConnector(env.Dial, spec.Client)
	if err != nil {
		return nil, err
	}
	options := observe.Options{Dial: env.Dial, Connector: connector}
	if len(spec.ControlPlanes) > 0 && spec.Config != nil {
		if options.Kubernetes, err = kubernetesClient(spec.Config); err != nil {
			return nil, fmt.Errorf("bootstrap needs a control plane's config with the cluster's secrets: %w", err)
		}
	}
	return &session{env: env, connector: connector, observer: observe.New(ctx, options)}, nil
}

// kubernetesClient issues credentials for asking whether the cluster exists already.
func kubernetesClient(config *cluster.Config) (*pki.Client, error) {
	secrets, err := pki.Parse(string(config.Data))
	if err != nil {
		return nil, err
	}
	client, err := secrets.KubernetesClient("", nil, time.Now(), 24*time.Hour)
	return &client, err
}

func (s *session) close() { s.observer.Close() }

func (s *session) look(addresses []cluster.Address) cluster.Snapshot {
	return s.observer.Look(observe.Request{Targets: targets(addresses, false)})
}

func (s *session) lookAtCluster(spec Spec) cluster.Snapshot {
	return s.observer.Look(observe.Request{Targets: targets(spec.ControlPlanes, true), Kubernetes: true, Endpoint: spec.Config.Endpoint})
}

func targets(addresses []cluster.Address, controlPlanes bool) []cluster.Target {
	list := make([]cluster.Target, len(addresses))
	for i, address := range addresses {
		list[i] = cluster.Target{Address: address, ControlPlane: controlPlanes}
	}
	return list
}

// call changes a machine, over a new connection on which it has proved to be
// the one that was observed.
func (s *session) call(ctx context.Context, machine *cluster.Machine, change func(context.Context, *talos.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	client, err := s.connector.Reconnect(ctx, machine)
	if err != nil {
		return err
	}
	defer client.Close()
	return change(ctx, client)
}

// rest pauses between two looks. The next one notices an interruption.
func (s *session) rest(ctx context.Context, wait move) {
	_ = pause.For(ctx, s.pace.Next(time.Now(), tick, wait.kind))
}

// show puts a new state of affairs on the status line, with the time it began.
func (s *session) show(name, text string) {
	if text != s.shown {
		s.shown = text
		s.env.Report.Show(status.Line{Detail: text, Text: fmt.Sprintf("%s: %s (since %s)", name, text, time.Now().Format(time.TimeOnly))})
	}
}

// gaveUp words the end of a wait whose context has ended.
func gaveUp(ctx context.Context, name string, timeout time.Duration, wait move) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return fmt.Errorf("stopped while waiting for %s: %s", name, wait.text)
	}
	return fmt.Errorf("gave up on %s at its deadline (timeout is %s): %s. %s", name, timeout, wait.text, wait.remedy)
}

func rejected(err error) bool { return errors.As(err, new(*talos.RejectedError)) }
