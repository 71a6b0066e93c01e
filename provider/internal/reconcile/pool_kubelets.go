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
	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// poolPatience bounds the wait for autoscaled servers, which come and go at any time.
const poolPatience = time.Minute

// RestartPoolKubelets does for autoscaled servers what a restore does for workers.
// They are given as private addresses by name, since the restored etcd has no Node of
// a server that is newer than the snapshot, and are reached through a control plane.
// It can be repeated. It warns of a server that stays silent: one that is down starts by itself.
func RestartPoolKubelets(ctx context.Context, env Env, job Job, servers map[string]string) error {
	if len(servers) == 0 {
		return nil
	}
	connector, observer, err := connect(ctx, env, job)
	if err != nil {
		return err
	}
	defer observer.Close()
	e := &executor{job: job, env: env, connector: connector}
	left := maps.Clone(servers)
	var restarted []string
	defer func() {
		if len(restarted) > 0 {
			env.Report.Info(section("After the restore, restarted the kubelet of "+health.Count(len(restarted), "server")+":", restarted))
		}
	}()

	for end := time.Now().Add(min(poolPatience, job.Spec.Timeouts.Reach)); ; {
		env.Report.Show(status.Of("restart the autoscaled kubelets", ""))
		snapshot := observer.Look(observe.Request{Targets: poolTargets(job.Record, left)})
		var silent []string
		var failures error
		for _, name := range slices.Sorted(maps.Keys(left)) {
			switch machine := snapshot.At(cluster.Address{Host: left[name]}); {
			case machine.Presence != cluster.Ours:
				silent = append(silent, name+": "+machine.Problem)
				continue
			// Only a machine with this cluster's mark is ours to touch. A kubelet that does not run has yet to register.
			case machine.Up() && machine.Config.Mark.Owner == job.Record.Owner && machine.Config.Mark.Pool != "" && machine.Services["kubelet"].Running():
				if err := e.call(ctx, machine, func(ctx context.Context, c *talos.Client) error { return c.RestartKubelet(ctx) }); err != nil {
					failures = errors.Join(failures, fmt.Errorf("cannot restart the kubelet of %s: %s", name, talos.Explain(err)))
					continue
				}
				restarted = append(restarted, name)
			}
			delete(left, name)
		}
		if len(left) == 0 {
			return nil
		}
		if err := pause.For(ctx, time.Second); err != nil {
			return fmt.Errorf("restart the kubelets of the autoscaled servers: %w", err)
		}
		if time.Now().Before(end) {
			continue
		}
		// Without a control plane to pass the calls on, silence says nothing of a server.
		if !slices.ContainsFunc(slices.Collect(maps.Values(snapshot.Machines)), func(m *cluster.Machine) bool { return m.Up() && m.Via.IsZero() }) {
			failures = errors.New("cannot restart the kubelets of the autoscaled servers: no control plane answers")
		}
		if failures != nil {
			return fmt.Errorf("%w\n\nRun `pulumi up` again to go on from here", failures)
		}
		env.Report.Warn(section("These autoscaled servers did not answer, so their kubelets were not restarted after the restore:", silent) + "\nReboot or delete any that is running.")
		return nil
	}
}

func poolTargets(record cluster.Record, servers map[string]string) (targets []cluster.Target) {
	for _, node := range record.Nodes {
		if node.Role == cluster.ControlPlane {
			targets = append(targets, cluster.Target{Address: node.Address, ControlPlane: true})
		}
	}
	for _, host := range servers {
		targets = append(targets, cluster.Target{Address: cluster.Address{Host: host}, Peer: host, Indirect: true})
	}
	return targets
}
