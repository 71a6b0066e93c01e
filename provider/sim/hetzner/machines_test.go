package hetzner_test

import (
	"context"
	"crypto/tls"
	"net/netip"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func withMachines(t *testing.T, options hetzner.Options) project {
	t.Parallel()
	return on(t, hetznertest.StartOn(t, simtest.Start(t, sim.Options{NoKubernetes: true}), options))
}

// greeting is the name in the certificate at the far end of the proxy.
func (p project) greeting(target string) string {
	conn, err := p.dial(target)
	require.NoError(p.t, err)
	defer conn.Close()

	secured := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
	require.NoError(p.t, secured.HandshakeContext(p.ctx))
	return secured.ConnectionState().PeerCertificates[0].Subject.CommonName
}

func TestASnapshotBootsAsTheTalosThatWasWritten(t *testing.T) {
	r := withMachines(t, hetzner.Options{}).rescue()
	output, status := r.run("curl -fsSL "+armImage+".xz | xz -d | dd of=/dev/sda", "")
	require.Zero(t, status, output)

	cluster := r.Sim.NewCluster(r.Sim.SpareAddress())
	server := r.AddServer(hcloud.ServerCreateOpts{
		Name: "cp", ServerType: &hcloud.ServerType{Name: "cax21"}, Image: &hcloud.Image{ID: r.snapshot()},
		UserData: string(cluster.ControlPlane("cp")),
	})
	m := r.Machine("cp")
	require.Equal(t, server.PublicNet.IPv4.IP.String(), m.Address())

	talos := cluster.Connect(m)
	version, err := talos.Version(r.ctx)
	require.NoError(t, err)
	require.Equal(t, "v1.12.6", version.Messages[0].Version.Tag)
	require.Equal(t, "arm64", version.Messages[0].Version.Arch)
	require.Equal(t, schematic, m.Status().Schematic)
	require.Equal(t, "hcloud", m.Status().Platform)

	require.NoError(t, talos.Shutdown(r.ctx, client.WithShutdownForce(true)))
	r.Sim.WaitFor("the server to be off", func() bool { return r.Server("cp").Status == hcloud.ServerStatusOff })

	r.Await(got(r.api.Server.DeleteWithResult(r.ctx, server)).Action)
	require.Empty(t, r.Sim.Machines())
}

func TestAFirewallGuardsOnlyThePublicAddress(t *testing.T) {
	p := withMachines(t, hetzner.Options{ClientAddress: netip.MustParseAddr("198.51.100.7")})
	firewall := got(p.api.Firewall.Create(p.ctx, hcloud.FirewallCreateOpts{Name: "f", Rules: []hcloud.FirewallRule{allow("50000", "203.0.113.0/24")}}))
	p.Await(firewall.Actions...)

	server := p.AddServer(hcloud.ServerCreateOpts{
		Name: "a", Image: &hcloud.Image{ID: p.AddSnapshot(hetzner.Snapshot{})}, Networks: []*hcloud.Network{p.network("n")},
		Firewalls: []*hcloud.ServerCreateFirewall{{Firewall: *firewall.Firewall}},
	})
	p.Sim.WaitForStage(sim.StageMaintenance)
	require.Equal(t, "a", p.Machine("a").Status().Hostname)

	brief, cancel := context.WithTimeout(p.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := p.Sim.MaintenanceClient(p.Machine("a").Address()).Version(brief)
	require.ErrorContains(t, err, "DeadlineExceeded")

	require.Equal(t, "maintenance-service.talos.dev", p.greeting(server.PrivateNet[0].IP.String()+":50000"))

	p.Await(got(p.api.Firewall.SetRules(p.ctx, firewall.Firewall, hcloud.FirewallSetRulesOpts{
		Rules: []hcloud.FirewallRule{allow("50000-50001", "198.51.100.0/24")},
	}))...)
	_, err = p.Sim.MaintenanceClient(p.Machine("a").Address()).Version(p.ctx)
	require.NoError(t, err)
}

func TestALinkDocumentTurnsOffDHCPOnThePrivateLink(t *testing.T) {
	p := withMachines(t, hetzner.Options{})
	network, image := p.network("n"), &hcloud.Image{ID: p.AddSnapshot(hetzner.Snapshot{})}
	cluster := p.Sim.NewCluster(p.Sim.SpareAddress())

	for name, link := range map[string]string{"keeps": "eth1", "loses": "eth0"} {
		config := cluster.ControlPlane(name, "{apiVersion: v1alpha1, kind: DHCPv4Config, name: "+link+"}")
		server := p.AddServer(hcloud.ServerCreateOpts{Name: name, Image: image, Networks: []*hcloud.Network{network}})
		cluster.Configure(p.Machine(name), config)
		cluster.Connect(p.Machine(name))

		require.Equal(t, name == "keeps", p.Sim.Machine(server.PrivateNet[0].IP.String()) != nil, name)
	}
}

func TestTwoNetworksCanUseTheSameAddresses(t *testing.T) {
	p := withMachines(t, hetzner.Options{})
	image := &hcloud.Image{ID: p.AddSnapshot(hetzner.Snapshot{})}

	for _, name := range []string{"first", "second"} {
		cluster := p.Sim.NewCluster(p.Sim.SpareAddress())
		p.AddServer(hcloud.ServerCreateOpts{
			Name: name, Image: image, Networks: []*hcloud.Network{p.network(name)}, UserData: string(cluster.ControlPlane(name)),
		})

		talos := cluster.Connect(p.Machine(name))
		_, err := talos.Version(client.WithNode(p.ctx, "10.0.0.2"))
		require.NoError(t, err, "%s forwards to its own network", name)
	}
}

func TestDeletingAServerThatEtcdNeedsIsAViolationUntilAllAreGone(t *testing.T) {
	p := withMachines(t, hetzner.Options{})
	cluster, image := p.Sim.NewCluster(p.Sim.SpareAddress()), &hcloud.Image{ID: p.AddSnapshot(hetzner.Snapshot{})}
	for _, name := range []string{"cp-1", "cp-2"} {
		p.AddServer(hcloud.ServerCreateOpts{Name: name, Image: image, UserData: string(cluster.ControlPlane(name))})
	}
	cluster.Bootstrap(p.Machine("cp-1"))
	p.Sim.WaitFor("two voters", func() bool {
		status := p.Sim.Status()
		return status.Machines[1].EtcdHealthy && len(status.EtcdMembers) == 2 && len(status.EtcdLearners) == 0
	})

	p.Await(got(p.api.Server.DeleteWithResult(p.ctx, p.Server("cp-2"))).Action)
	require.Len(t, p.Sim.Violations(), 1)
	require.Contains(t, p.Sim.Violations()[0], "was deleted, which cost etcd its quorum")

	p.Await(got(p.api.Server.DeleteWithResult(p.ctx, p.Server("cp-1"))).Action)
	p.Sim.RequireNoViolations()
}
