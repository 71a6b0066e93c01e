package hetzner_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
)

func TestARefusedCreateLeavesNothingBehind(t *testing.T) {
	p := newProject(t)
	x86Snapshot := p.AddSnapshot(hetzner.Snapshot{Description: "talos"})
	p.SetCapacity("cx43", "fsn1", hetzner.SoldOutUnannounced)

	type opts = hcloud.ServerCreateOpts
	for name, refusal := range map[string]struct {
		change func(*opts)
		code   hcloud.ErrorCode
	}{
		"not a hostname":     {func(o *opts) { o.Name = "under_score" }, "invalid_input"},
		"a bad label":        {func(o *opts) { o.Labels = map[string]string{"a": "b c"} }, "invalid_input"},
		"a reserved label":   {func(o *opts) { o.Labels = map[string]string{"hetzner.cloud/a": ""} }, "invalid_input"},
		"too much user data": {func(o *opts) { o.UserData = strings.Repeat("#", 32<<10+1) }, "invalid_input"},
		"an unknown type":    {func(o *opts) { o.ServerType.Name = "cx99" }, "invalid_input"},
		"a retired type":     {func(o *opts) { o.ServerType.Name = "cx22" }, "invalid_input"},
		"not offered there":  {func(o *opts) { o.Location = &hcloud.Location{Name: "ash"} }, "invalid_input"},
		"another arch":       {func(o *opts) { o.ServerType.Name, o.Image = "cax11", &hcloud.Image{ID: x86Snapshot} }, "invalid_input"},
		"no capacity":        {func(o *opts) { o.ServerType.Name = "cx43" }, "resource_unavailable"},
		"no such network":    {func(o *opts) { o.Networks = []*hcloud.Network{{ID: 1}} }, "not_found"},
	} {
		options := plainServer("a")
		refusal.change(&options)
		require.True(t, hcloud.IsError(p.create(options), refusal.code), name)
	}
	require.Equal(t, map[string][]string{"snapshots": {"talos"}}, p.Held())

	p.SetQuota(hetzner.Servers, 1)
	full := plainServer("a")
	full.UserData = strings.Repeat("#", 32<<10)
	require.NoError(t, p.create(full))
	requireCode(t, hcloud.ErrorCodeUniquenessError, p.create(plainServer("a")))
	requireCode(t, hcloud.ErrorCodeResourceLimitExceeded, p.create(plainServer("b")))
}

func TestServerTypesShowWhereTheyCanBeHad(t *testing.T) {
	p := newProject(t)
	p.SetCapacity("cax11", "fsn1", hetzner.SoldOut)

	small := got(p.api.ServerType.GetByName(p.ctx, "cax11"))
	require.Equal(t, hcloud.ArchitectureARM, small.Architecture)
	require.False(t, small.Locations[0].Available)
	require.True(t, small.Locations[1].Available)

	old := got(p.api.ServerType.GetByName(p.ctx, "cpx11"))
	require.True(t, old.Locations[0].IsDeprecated())
	require.Equal(t, "ash", old.Locations[3].Location.Name)
	require.False(t, old.Locations[3].IsDeprecated())

	require.Nil(t, got(p.api.ServerType.GetByName(p.ctx, "cx99")))
}

func TestDeletingAServerTakesItsBackupsAndFreesTheRest(t *testing.T) {
	p := newProject(t)
	server := p.AddServer(hcloud.ServerCreateOpts{Name: "a"})

	floating := got(p.api.FloatingIP.Create(p.ctx, hcloud.FloatingIPCreateOpts{Name: new("egress"), Type: "ipv4", Server: server}))
	volume := got(p.api.Volume.Create(p.ctx, hcloud.VolumeCreateOpts{Name: "data", Size: 10, Server: server}))
	p.Await(floating.Action, volume.Action)
	p.done(p.api.Server.EnableBackup(p.ctx, server, ""))
	for _, kind := range []hcloud.ImageType{hcloud.ImageTypeBackup, hcloud.ImageTypeSnapshot} {
		p.Await(got(p.api.Server.CreateImage(p.ctx, server, &hcloud.ServerCreateImageOpts{Type: kind, Description: new("of a")})).Action)
	}
	require.Len(t, p.Held()["backups"], 1)
	requireCode(t, "must_be_unassigned", deleted(p.api.FloatingIP.Delete(p.ctx, floating.FloatingIP)))
	requireCode(t, "must_be_unassigned", deleted(p.api.PrimaryIP.Delete(p.ctx, &hcloud.PrimaryIP{ID: server.PublicNet.IPv4.ID})))
	require.Error(t, deleted(p.api.Volume.Delete(p.ctx, volume.Volume)))

	protect := func(on bool) {
		p.done(p.api.Server.ChangeProtection(p.ctx, server, hcloud.ServerChangeProtectionOpts{Delete: &on, Rebuild: &on}))
	}
	protect(true)
	requireCode(t, hcloud.ErrorCodeProtected, errOf(p.api.Server.DeleteWithResult(p.ctx, server)))
	protect(false)
	p.Await(got(p.api.Server.DeleteWithResult(p.ctx, server)).Action)

	require.Equal(t, map[string][]string{"floatingIps": {"egress"}, "snapshots": {"of a"}, "volumes": {"data"}}, p.Held())
	require.NoError(t, deleted(p.api.FloatingIP.Delete(p.ctx, floating.FloatingIP)))
	require.NoError(t, deleted(p.api.Volume.Delete(p.ctx, volume.Volume)))
	require.Equal(t, server.PublicNet.IPv4.IP, p.AddServer(hcloud.ServerCreateOpts{Name: "b"}).PublicNet.IPv4.IP, "addresses are used again")
}

func TestAPrimaryIPOfOnesOwnOutlivesItsServer(t *testing.T) {
	p := newProject(t)
	ip := got(p.api.PrimaryIP.Create(p.ctx, hcloud.PrimaryIPCreateOpts{Name: "mine", Type: "ipv4", Location: "fsn1", AssigneeType: "server"})).PrimaryIP

	server := p.AddServer(hcloud.ServerCreateOpts{Name: "a", PublicNet: &hcloud.ServerCreatePublicNet{EnableIPv4: true, IPv4: ip}})
	require.True(t, ip.IP.Equal(server.PublicNet.IPv4.IP))
	requireCode(t, hcloud.ErrorCodeServerNotStopped, errOf(p.api.PrimaryIP.Unassign(p.ctx, ip.ID)))

	p.Await(got(p.api.Server.DeleteWithResult(p.ctx, server)).Action)
	require.Equal(t, "unassigned", got(p.api.PrimaryIP.GetByID(p.ctx, ip.ID)).AssigneeType)
}

func TestChangingTypeNeedsAStoppedServerAndABigEnoughDisk(t *testing.T) {
	p := newProject(t)
	server := p.AddServer(hcloud.ServerCreateOpts{Name: "a", ServerType: &hcloud.ServerType{Name: "cx33"}})
	to := func(name string) hcloud.ServerChangeTypeOpts {
		return hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: name}}
	}

	requireCode(t, hcloud.ErrorCodeServerNotStopped, errOf(p.api.Server.ChangeType(p.ctx, server, to("cx43"))))
	p.done(p.api.Server.Shutdown(p.ctx, server))
	p.Sim.WaitFor("the server to be off", func() bool { return p.Server("a").Status == hcloud.ServerStatusOff })

	requireCode(t, hcloud.ErrorCodeInvalidServerType, errOf(p.api.Server.ChangeType(p.ctx, server, to("cx23"))))
	p.done(p.api.Server.ChangeType(p.ctx, server, to("cx43")))
	require.Equal(t, hcloud.ServerStatusRunning, p.Server("a").Status)
}

func TestAPlacementGroupHoldsTenServers(t *testing.T) {
	p := newProject(t)
	group := got(p.api.PlacementGroup.Create(p.ctx, hcloud.PlacementGroupCreateOpts{Name: "g", Type: "spread"})).PlacementGroup

	for i := range 11 {
		options := plainServer(fmt.Sprint("s-", i))
		options.PlacementGroup = group
		require.Equal(t, i < 10, p.create(options) == nil, "server %d", i)
	}
	require.Len(t, got(p.api.PlacementGroup.GetByID(p.ctx, group.ID)).Servers, 10)
}
