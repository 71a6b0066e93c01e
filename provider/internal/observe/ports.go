package observe

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// WatchPorts dials each machine that the looks found silent, until ctx ends. It
// signals when a port that was shut has opened, as it does at the end of a boot.
// It makes no call, so it adds nothing to a node's log. A port that is open from
// the start is no news: that machine was silent for another reason.
func (o *Observer) WatchPorts(ctx context.Context, every time.Duration) <-chan struct{} {
	opened := make(chan struct{}, 1)
	o.mu.Lock()
	defer o.mu.Unlock()
	for address, probe := range o.machines {
		if probe.target.Indirect || probe.last == nil || probe.last.Presence != cluster.Silent {
			continue
		}
		isOpen := func(ctx context.Context) (bool, error) {
			ctx, cancel := context.WithTimeout(ctx, every)
			defer cancel()
			conn, err := o.options.Dial(ctx, "tcp", address.HostPort())
			if err == nil {
				conn.Close()
			}
			return err == nil, nil
		}
		o.start(func() {
			if open, _ := isOpen(ctx); open || wait.PollUntilContextCancel(ctx, every, false, isOpen) != nil {
				return
			}
			select {
			case opened <- struct{}{}:
			default:
			}
		}, func(any) {}) // The next look meets the same panic, and reports it.
	}
	return opened
}
