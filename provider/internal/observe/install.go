package observe

import (
	"context"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// installWatch follows the first install at one address. Observer.mu guards it.
type installWatch struct {
	latest cluster.FirstInstall
	done   chan struct{}
	stop   context.CancelFunc
}

// watchInstall follows a machine that is installing, and gives what it has said
// so far. That stays known until the machine answers as a node.
func (o *Observer) watchInstall(probe *machineProbe, seen cluster.Machine) cluster.FirstInstall {
	installing := seen.Presence == cluster.Ours && seen.Stage == "installing"
	if watch := probe.install; watch != nil && seen.Presence == cluster.Ours && seen.BootID != watch.latest.BootID {
		watch.stop()
		probe.install = nil
	}
	if installing && (probe.install == nil || !running(probe.install.done)) {
		probe.install = o.followInstall(&seen)
	}
	if probe.install == nil {
		return cluster.FirstInstall{}
	}
	return probe.install.latest
}

// followInstall has a connection of its own, as that of the looks is closed at the first error.
func (o *Observer) followInstall(machine *cluster.Machine) *installWatch {
	ctx, stop := context.WithCancel(o.life)
	watch := &installWatch{latest: cluster.FirstInstall{BootID: machine.BootID}, stop: stop}
	watch.done = o.start(func() {
		defer stop()
		dialling, cancel := context.WithTimeout(ctx, ProbeDeadline)
		defer cancel()
		client, err := o.options.Connector.Reconnect(dialling, machine)
		if err != nil {
			return // The next look tries again.
		}
		defer client.Close()
		client.FollowInstall(ctx, machine, func(latest cluster.FirstInstall) {
			o.mu.Lock()
			defer o.mu.Unlock()
			watch.latest = latest
		})
	}, func(any) {})
	return watch
}
