package sim

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/apid"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// apidGrace lets replies out when apid stops in good order.
const apidGrace = 2 * time.Second

// superviseAPID serves the maintenance API until there is a config, and mutual
// TLS once there is a certificate. In between, the port is closed.
func (b *boot) superviseAPID(ctx context.Context) {
	supervise(ctx, b.m.await, func() (maintenance, wanted bool) {
		if b.config == nil {
			return true, b.stage == runtime.MachineStageMaintenance
		}
		return false, b.tls != nil && b.stopped < apidStopped
	}, b.runAPID)
}

func (b *boot) runAPID(ctx context.Context, maintenance bool) {
	s := b.m.sim
	currentTLS := func() *tls.Config { return read(s, func() *tls.Config { return b.tls }) }

	config := apid.Config{
		Maintenance: maintenance, TLS: currentTLS, Services: b.apiServices(),
		Intercept: func(method string, stream grpc.ServerStream, serve func(grpc.ServerStream) error) error {
			return b.intercept(ctx, maintenance, apid.Name(method), stream, serve)
		},
		IsLocal: func(target string) bool {
			return read(s, func() bool {
				return target == b.m.hostname || target == b.fqdn() || slices.Contains(addressTexts(b.addresses()), target)
			})
		},
	}
	if maintenance {
		fixed, err := b.maintenanceTLS(read(s, func() []string { return addressTexts(b.addresses()) }))
		if err != nil {
			b.update(func() { s.addProblem(err) })
			return
		}
		config.TLS = func() *tls.Config { return fixed }
	} else if read(s, func() bool { return b.controlPlane }) {
		config.Dial = b.dialPeer
	}

	queue := wire.NewQueue()
	server := apid.Serve(queue, config)
	b.update(func() {
		b.apid = queue
		b.service(serviceAPID).up()
	})

	// Talos dials its peers anew whenever it has new certificates. Its clients' connections stay.
	for known := currentTLS(); b.m.await(ctx, func() bool { return b.tls != known }); {
		known = currentTLS()
		server.ForgetPeers()
	}

	b.update(func() { b.apid = nil })
	if b.ctx.Err() != nil {
		server.Close(0)
		return
	}
	server.Close(apidGrace)
	b.enter(serviceAPID, stateFinished, "Service finished successfully")
}

func (b *boot) dialPeer(host string) (net.Conn, error) {
	if host == "127.0.0.1" || host == "localhost" {
		host = b.m.Address()
	}
	return b.m.sim.dial(b.onOwnNetwork(host), talosPort, wire.FromSimulator)
}

func (b *boot) apiServices() map[*grpc.ServiceDesc]any {
	services := map[*grpc.ServiceDesc]any{
		&machine.MachineService_ServiceDesc: machineAPI{boot: b},
		&storage.StorageService_ServiceDesc: storageAPI{boot: b},
		&cosiapi.State_ServiceDesc:          b.store.Server(apid.IsAdmin),
	}
	if b.image.version.minor >= 13 {
		services[&machine.ImageService_ServiceDesc] = imageAPI{boot: b}
		services[&machine.LifecycleService_ServiceDesc] = lifecycleAPI{boot: b}
	}
	return services
}
