package sim

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// A program may crash because etcd went away under it. This many crashes with
// the same settings are the simulator's problem.
const toleratedCrashes = 3

// RESTConfig gives an administrator's access to the newest cluster whose API
// server has started. It bypasses the machines' ports, so it is not counted,
// recorded or hooked, and it works even while their API server pods are down.
func (s *Simulator) RESTConfig() (*rest.Config, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	for _, c := range slices.Backward(s.clusters) {
		if c.apiRun != 0 {
			return c.server.RESTConfig(), nil
		}
	}
	return nil, errors.New("no Kubernetes API server is running")
}

func (c *cluster) nodeNames(ctx context.Context) []string {
	c.sim.mu.Lock()
	session, live := c.lastSession, c.session != nil
	c.sim.mu.Unlock()

	switch {
	case session == nil:
		return nil
	case !live:
		return session.CachedNodeNames()
	}
	return session.NodeNames(ctx)
}

// demand is an API server pod's start. There is one process for all of them, so
// it takes the settings of the pod that started last.
func (c *cluster) demand(settings kube.Settings) {
	c.secretbox = cmp.Or(c.secretbox, settings.Secretbox)
	if settings != c.settings {
		c.settings, c.apiRun = settings, 0
	}
	if c.server == nil {
		if err := c.startKubernetes(); err != nil {
			c.sim.addProblem(err)
		}
	}
}

func (c *cluster) startKubernetes() error {
	s := c.sim

	dir, err := os.MkdirTemp(s.dir, "kubernetes-")
	if err != nil {
		return err
	}
	address, err := s.network.ReservePrivate()
	if err != nil {
		return err
	}
	relay, err := s.network.ListenPrivate()
	if err != nil {
		return err
	}
	s.tasks.Go(func() { wire.Relay(c.ctx, relay, c.connectToEtcd) })

	server, err := kube.NewServer(kube.Options{
		Dir: dir, Address: address, EtcdAddress: relay.Addr().String(), NodeGrace: s.delays.NodeGrace,
		APIServer: s.options.KubeAPIServer, ControllerManager: s.options.KubeControllerManager,
	})
	if err != nil {
		return err
	}
	c.server = server
	s.tasks.Go(c.superviseAPIServer)
	s.tasks.Go(c.superviseSession)
	s.tasks.Go(c.superviseRootCA)
	return nil
}

// connectToEtcd lets the one API server outlive any member. It holds a
// connection until some voter is up, so that the client never backs off.
func (c *cluster) connectToEtcd(ctx context.Context, _ net.Conn) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	for {
		var member *etcd.Member
		if !c.sim.await(ctx, func() bool {
			if b := find(c.voters(), func(b *boot) bool { return b.stopped == 0 }); b != nil {
				member = b.member
			}
			return member != nil
		}) {
			return nil, ctx.Err()
		}
		if conn, err := member.Connect(ctx); err == nil {
			return conn, nil
		}
		sleep(ctx, 20*time.Millisecond) // it is stopping, and about to say so
	}
}

func (c *cluster) superviseAPIServer() {
	s, runs := c.sim, 0

	supervise(c.ctx, s.await, func() (kube.Settings, bool) { return c.settings, true }, func(ctx context.Context, settings kube.Settings) {
		c.keepRunning(ctx, func() error {
			defer s.update(func() { c.apiRun = 0 })

			return c.server.Run(ctx, settings, func() {
				s.update(func() {
					if runs++; c.settings == settings {
						c.apiRun = runs
					}
				})
			})
		})
	})
}

func (c *cluster) superviseSession() {
	s := c.sim

	supervise(c.ctx, s.await, func() (int, bool) { return c.apiRun, c.apiRun != 0 && c.hasQuorum() }, func(ctx context.Context, _ int) {
		c.keepRunning(ctx, func() error {
			defer s.update(func() { c.session = nil })

			return c.server.RunSession(ctx, func(session *kube.Session) {
				s.update(func() { c.session, c.lastSession = session, session })
			})
		})
	})
}

func (c *cluster) keepRunning(ctx context.Context, run func() error) {
	s := c.sim

	for crashes := 0; s.await(ctx, c.hasQuorum); sleep(ctx, time.Second) {
		if err := run(); err != nil && ctx.Err() == nil {
			if crashes++; crashes == toleratedCrashes {
				s.update(func() { s.addProblem(err) })
			}
		}
	}
}
