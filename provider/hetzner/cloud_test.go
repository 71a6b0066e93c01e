package hetzner_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
)

// withSnapshot spares a test the building of an image.
func withSnapshot(cloud *hetznertest.Cloud) string {
	return fmt.Sprintf("snapshotId: '%d'", cloud.AddSnapshot(hetzner.Snapshot{Description: "mine"}))
}

// serverIDs gives the project's servers by pool and number, as in agent-2.
func serverIDs(t *testing.T, cloud *hetznertest.Cloud) map[string]int64 {
	servers, err := cloud.Owner.Server.All(t.Context())
	require.NoError(t, err)
	ids := map[string]int64{}
	for _, server := range servers {
		parts := strings.Split(server.Name, "-")
		ids[strings.Join(parts[2:len(parts)-1], "-")] = server.ID
	}
	require.Len(t, ids, len(servers))
	return ids
}

func only(ids map[string]int64, names ...string) map[string]int64 {
	kept := map[string]int64{}
	for _, name := range names {
		kept[name] = ids[name]
	}
	return kept
}

func TestNinetyServersTakeFewerThanAThousandRequests(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	require.NoError(t, newEngine(t, cloud).up(`controlPlane: {count: 3, serverType: cx23}`, `workerPools: {a: {count: 47, serverType: cx33}, b: {count: 40, serverType: cax21}}`))
	require.Len(t, cloud.Held()["servers"], 90)
	require.Len(t, cloud.Held()["snapshots"], 2)
	t.Logf("%d requests, of which %d polled actions", cloud.RequestCount(), len(cloud.Requests("GET /actions")))
	require.LessOrEqual(t, cloud.RequestCount(), 1000)
}

func TestOnlyTheServersThatAChangeNamesComeOrGo(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot, `workerPools: {a: {count: 4, serverType: cx23}, b: {count: 1, serverType: cx23}, c: {count: 1, serverType: cx23, floatingIp: true}}`))
	first := serverIDs(t, cloud)
	for _, name := range cloud.Held()["servers"] {
		require.Empty(t, cloud.UserData(name))
	}
	for _, request := range cloud.Requests("POST /servers") {
		require.Contains(t, string(request.Body), `"firewalls":[{`, "the firewall must be on before the first boot")
	}

	require.NoError(t, e.up(snapshot, `workerPools: {c: {count: 1, serverType: cx23, floatingIp: true}, a: {count: 3, exclude: [2], serverType: cx23}}`))
	require.Equal(t, only(first, "cp-1", "a-1", "a-3", "c-1"), serverIDs(t, cloud))

	t.Log("A new type is a new server, which takes over the floating IP. A new image is not.")
	before, err := cloud.Owner.FloatingIP.All(t.Context())
	require.NoError(t, err)
	require.NoError(t, e.up(`workerPools: {c: {count: 1, serverType: cx33, floatingIp: true}, a: {count: 3, exclude: [2], serverType: cx23}}`))
	rolled := serverIDs(t, cloud)
	require.Equal(t, only(first, "cp-1", "a-1", "a-3"), only(rolled, "cp-1", "a-1", "a-3"))
	require.NotEqual(t, first["c-1"], rolled["c-1"])
	after, err := cloud.Owner.FloatingIP.All(t.Context())
	require.NoError(t, err)
	require.Len(t, after, 1)
	require.Equal(t, before[0].IP, after[0].IP)
	require.Equal(t, rolled["c-1"], after[0].Server.ID)
	requireAllInState(t, cloud, e)

	require.NoError(t, e.destroy())
	require.Equal(t, map[string][]string{"snapshots": {"mine"}}, cloud.Held())
}

func TestWhatHetznerRefusesIsExplainedAndLeavesNothingOutsideState(t *testing.T) {
	t.Parallel()
	workers := func(serverType string) string { return `workerPools: {a: {count: 3, serverType: ` + serverType + `}}` }
	for name, c := range map[string]struct {
		prepare func(*hetznertest.Cloud, *engine)
		program string
		says    string
		// early is set if nothing at all may have been made.
		early bool
	}{
		"no token":          {prepare: func(_ *hetznertest.Cloud, e *engine) { e.config["hcloudToken"] = " " }, says: "there is no Hetzner Cloud API token; set HCLOUD_TOKEN", early: true},
		"a wrong token":     {prepare: func(_ *hetznertest.Cloud, e *engine) { e.config["hcloudToken"] = "wrong" }, says: "Hetzner does not know the token", early: true},
		"a read-only token": {prepare: func(_ *hetznertest.Cloud, e *engine) { e.config["hcloudToken"] = hetzner.ReadOnlyToken }, says: "The token is read-only", early: true},
		"an unknown type":   {program: workers("cx99"), says: `there is no server type "cx99" at Hetzner; set serverType to one that fsn1 has: cax11, `, early: true},
		"a retired type":    {program: workers("cx22"), says: "the server type cx22 was retired in fsn1 on ", early: true},
		"an unknown place":  {program: `location: mars1`, says: `there is no location "mars1" at Hetzner; use one of fsn1, `, early: true},
		"two zones":         {program: `workerPools: {a: {count: 1, serverType: ccx13, locations: [ash]}}`, says: "a network spans one zone", early: true},
		"no such snapshot":  {program: `snapshotId: 999999`, says: "snapshotId: the project has no snapshot 999999", early: true},
		"no such network":   {program: `network: {id: 999999}`, says: "the project has no network 999999", early: true},
		"no such firewall":  {program: `firewall: {id: 999999}`, says: "firewall.id: the project has no firewall 999999", early: true},
		"no such balancer":  {program: `loadBalancer: {type: lb99}`, says: "set loadBalancer.type to one of lb11, "},
		"no capacity": {
			prepare: func(cloud *hetznertest.Cloud, _ *engine) {
				cloud.SetCapacity("cx33", "fsn1", hetzner.SoldOutUnannounced)
			},
			program: workers("cx33"), says: "Hetzner has no capacity for it now",
		},
		"a quota": {prepare: func(cloud *hetznertest.Cloud, _ *engine) { cloud.SetQuota(hetzner.Servers, 2) }, program: workers("cx33"), says: "The account has reached a limit"},
		"a failed action": {
			prepare: func(cloud *hetznertest.Cloud, _ *engine) { cloud.FailAction("create_image", hetzner.LimitExceeded) },
			says:    "build the snapshot Talos v1.13.9",
		},
		"a broken download": {prepare: func(cloud *hetznertest.Cloud, _ *engine) { cloud.FailDownloads("connection reset") }, says: "hcloud-amd64.raw.xz to the disk: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cloud := startCloud(t)
			e := newEngine(t, cloud)
			if c.prepare != nil {
				c.prepare(cloud, e)
			}
			require.ErrorContains(t, e.up(c.program), c.says)
			if c.early {
				cloud.RequireEmpty()
			}
			requireAllInState(t, cloud, e)
			require.NoError(t, e.destroy())
			cloud.RequireEmpty()
		})
	}
}

func TestARollThatWouldOverfillTheNetworkCreatesNoServer(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	e.slots = make(chan struct{}, 64)
	require.NoError(t, e.up(snapshot, `workerPools: {a: {count: 50, serverType: cx23}}`))
	require.ErrorContains(t, e.up(snapshot, `workerPools: {a: {count: 50, serverType: cx33}}`), "holds 52 servers and load balancers, and 50 more would pass Hetzner's limit of 100")
	require.Len(t, cloud.Held()["servers"], 51)
}

func TestTheRateLimitAndALockAreWaitedOut(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	// The budget is emptied as requests arrive, or a slow client would never exhaust it.
	var arrived atomic.Int64
	cloud.Intercept(func(context.Context, hetzner.Request) hetzner.Verdict {
		if arrived.Add(1) <= 3 {
			cloud.SetRateLimit(0, 40*time.Millisecond)
		}
		return hetzner.Verdict{}
	})
	cloud.Fail("POST /servers", 2, hetzner.Locked)
	cloud.Fail("GET /networks/{id}", 2, hetzner.Unavailable)
	require.NoError(t, newEngine(t, cloud).up(withSnapshot(cloud)))
	require.True(t, slices.ContainsFunc(cloud.Requests(), func(request hetzner.Request) bool { return request.Code == hetzner.RateLimitExceeded }))
	require.Len(t, cloud.Held()["servers"], 1)
}

func TestADestroyTouchesOnlyWhatIsTheClustersOwn(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	ours, theirs := newEngine(t, cloud), newEngine(t, cloud)
	theirs.name, theirs.secrets = ours.name+"-2", otherSecrets(t)
	require.NoError(t, theirs.up(everyKind))
	stranger := cloud.AddServer(hcloud.ServerCreateOpts{Name: "database"})
	backup, _, err := cloud.Owner.Server.CreateImage(t.Context(), stranger, &hcloud.ServerCreateImageOpts{Type: hcloud.ImageTypeSnapshot, Description: new("backup")})
	require.NoError(t, err)
	cloud.Await(backup.Action)
	others := cloud.Held()

	require.NoError(t, ours.up(everyKind))
	prefix := ours.names("Network")[0]
	network := &hcloud.Network{ID: cloudID(t, ours, "Network")}
	group := map[string]string{"hcloud/node-group": prefix + "-burst-fsn1"}
	cloud.AddServer(hcloud.ServerCreateOpts{Name: prefix + "-burst-fsn1-1", Labels: group, Networks: []*hcloud.Network{network}})
	cloud.AddServer(hcloud.ServerCreateOpts{Name: prefix + "-burst-fsn1-elsewhere", Labels: group})
	service := map[string]string{"hcloud-ccm/service-uid": "1"}
	addBalancer(t, cloud, "our-service", service, network)
	addBalancer(t, cloud, "their-service", service, &hcloud.Network{ID: cloudID(t, theirs, "Network")})
	byHand := addBalancer(t, cloud, "by-hand", nil, network)

	require.ErrorContains(t, ours.destroy(), "it still holds what this cluster did not make: load balancer by-hand. Delete or detach that")
	require.NotContains(t, cloud.Held()["loadBalancers"], "our-service")
	deleted, _, err := cloud.Owner.LoadBalancer.DeleteWithResult(t.Context(), byHand)
	require.NoError(t, err)
	cloud.Await(deleted.Action)
	require.NoError(t, ours.destroy())

	others["loadBalancers"] = append(others["loadBalancers"], "their-service")
	others["servers"] = append(others["servers"], prefix+"-burst-fsn1-elsewhere")
	for kind, names := range cloud.Holdings() {
		if kind != "primaryIps" {
			require.ElementsMatch(t, others[kind], names, kind)
		}
	}
}

func cloudID(t *testing.T, e *engine, kind string) int64 {
	id, err := strconv.ParseInt(e.all(kind)[0].outputs.Get("cloudId").AsString(), 10, 64)
	require.NoError(t, err)
	return id
}

func addBalancer(t *testing.T, cloud *hetznertest.Cloud, name string, labels map[string]string, network *hcloud.Network) *hcloud.LoadBalancer {
	created, _, err := cloud.Owner.LoadBalancer.Create(t.Context(), hcloud.LoadBalancerCreateOpts{
		Name: name, Labels: labels, Network: network, LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
	})
	require.NoError(t, err)
	cloud.Await(created.Action)
	return created.LoadBalancer
}

func otherSecrets(t *testing.T) *pki.Secrets {
	secrets, err := pki.Generate(cluster.NewestContract, time.Now())
	require.NoError(t, err)
	return secrets
}

func TestOnlyASuccessorThatAdoptsRetakesAClusterAndTheOldDeletesLeaveIt(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	old, successor := newEngine(t, cloud), newEngine(t, cloud)
	require.NoError(t, old.up(everyKind))
	held, ids := cloud.Held(), serverIDs(t, cloud)

	namesake, renamed := newEngine(t, cloud), newEngine(t, cloud)
	namesake.secrets, renamed.name = otherSecrets(t), "renamed"
	changed := changingRequests(cloud)
	require.ErrorContains(t, namesake.up(everyKind, `adopt: overwrite`), "with other secrets: that of a stack with the same project, stack and resource name")
	require.ErrorContains(t, successor.up(everyKind), "which has these secrets. Nothing was changed in the cloud.")
	require.ErrorContains(t, renamed.up(everyKind), "rename with the `aliases` option")
	require.NoError(t, namesake.destroy())
	require.Equal(t, changed, changingRequests(cloud))

	successor.name = "successor"
	require.NoError(t, successor.up(everyKind, `adopt: if-unchanged`))
	require.NoError(t, old.destroy())
	require.Equal(t, held, cloud.Held())
	require.Equal(t, ids, serverIDs(t, cloud))
	require.NoError(t, successor.destroy())
	cloud.RequireEmpty()
}

func TestAServerOfOurNameWithoutOurLabelIsNeverTaken(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	require.NoError(t, e.up(snapshot))
	name := e.names("Server")[0]
	require.NoError(t, e.destroy())

	cloud.AddServer(hcloud.ServerCreateOpts{Name: name})
	require.ErrorContains(t, e.up(snapshot), "the project has another server of that name")
	require.NoError(t, e.destroy())
	require.Equal(t, []string{name}, cloud.Held()["servers"])
}

func TestARefreshFindsDriftAndTheNextUpRepairsIt(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, ctx := newEngine(t, cloud), t.Context()
	require.NoError(t, e.up(everyKind))
	held, ids := cloud.Held(), serverIDs(t, cloud)
	before := changingRequests(cloud)
	e.refresh()
	requests := cloud.RequestCount()
	require.NoError(t, e.up(everyKind))
	require.Equal(t, before, changingRequests(cloud))
	require.Equal(t, requests, cloud.RequestCount(), "an update with nothing to do called the API")

	deleted, _, err := cloud.Owner.Server.DeleteWithResult(ctx, &hcloud.Server{ID: ids["egress-1"]})
	require.NoError(t, err)
	emptied, _, err := cloud.Owner.Firewall.SetRules(ctx, &hcloud.Firewall{ID: cloudID(t, e, "Firewall")}, hcloud.FirewallSetRulesOpts{})
	require.NoError(t, err)
	unserved, _, err := cloud.Owner.LoadBalancer.DeleteService(ctx, &hcloud.LoadBalancer{ID: cloudID(t, e, "LoadBalancer")}, 6443)
	require.NoError(t, err)
	_, err = cloud.Owner.SSHKey.Delete(ctx, &hcloud.SSHKey{ID: cloudID(t, e, "Anchor")})
	require.NoError(t, err)
	cloud.Await(append(emptied, deleted.Action, unserved)...)

	e.refresh()
	require.Len(t, e.names("Server"), 1)
	require.NoError(t, e.up(everyKind))
	require.Equal(t, held["servers"], cloud.Held()["servers"])
	firewall, _, err := cloud.Owner.Firewall.GetByID(ctx, cloudID(t, e, "Firewall"))
	require.NoError(t, err)
	require.Len(t, firewall.Rules, 2)
	balancer, _, err := cloud.Owner.LoadBalancer.GetByID(ctx, cloudID(t, e, "LoadBalancer"))
	require.NoError(t, err)
	require.Len(t, balancer.Services, 1)
	require.Len(t, cloud.Server(held["servers"][1]).PublicNet.FloatingIPs, 1)
	require.NoError(t, e.destroy())
	cloud.RequireEmpty()
}

func TestTheLoadBalancerAndTheFirewallChangeInPlace(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot, ctx := newEngine(t, cloud), withSnapshot(cloud), t.Context()
	require.NoError(t, e.up(snapshot))
	id := cloudID(t, e, "LoadBalancer")
	require.NoError(t, e.up(snapshot,
		`loadBalancer: {type: lb21, algorithm: least_connections, healthCheck: {interval: 10s, timeout: 7, retries: 4}}`,
		`firewall: {talosApiSources: [127.0.0.1], kubernetesApiSources: [127.0.0.0/8], rules: [{port: 443, sources: ["::/0"]}]}`))
	balancer, _, err := cloud.Owner.LoadBalancer.GetByID(ctx, id)
	require.NoError(t, err)
	check := balancer.Services[0].HealthCheck
	require.Equal(t, "lb21 least_connections public=false 10s 7s 4",
		fmt.Sprintf("%s %s public=%t %s %s %d", balancer.LoadBalancerType.Name, balancer.Algorithm.Type, balancer.PublicNet.Enabled, check.Interval, check.Timeout, check.Retries))
	firewall, _, err := cloud.Owner.Firewall.GetByID(ctx, cloudID(t, e, "Firewall"))
	require.NoError(t, err)
	var rules []string
	for _, rule := range firewall.Rules {
		rules = append(rules, *rule.Port+" from "+rule.SourceIPs[0].String())
	}
	require.Equal(t, []string{"50000 from 127.0.0.1/32", "6443 from 127.0.0.0/8", "443 from ::/0"}, rules)

	t.Log("A firewall of the user's takes the place of ours, and outlasts the cluster.")
	own, _, err := cloud.Owner.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "mine"})
	require.NoError(t, err)
	require.NoError(t, e.up(snapshot, fmt.Sprintf(`firewall: {id: %d}`, own.Firewall.ID)))
	require.Equal(t, []string{"mine"}, cloud.Held()["firewalls"])
	require.Equal(t, own.Firewall.ID, cloud.Server(e.names("Server")[0]).PublicNet.Firewalls[0].Firewall.ID)
	require.ErrorContains(t, e.up(snapshot, `network: {ipRange: 10.1.0.0/16}`), "network: it cannot change")
	require.NoError(t, e.destroy())
	require.Equal(t, map[string][]string{"snapshots": {"mine"}, "firewalls": {"mine"}}, cloud.Held())
}

func TestOnDestroyLeaveKeepsEverything(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	require.NoError(t, e.up(everyKind, `onDestroy: leave`))
	held := cloud.Held()
	require.NoError(t, e.destroy())
	require.Equal(t, held, cloud.Held())
}

func TestANewVersionReplacesTheSnapshotAndNoServer(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	require.NoError(t, e.up(`{talosVersion: v1.12.6, kubernetesVersion: v1.35.2}`))
	ids := serverIDs(t, cloud)
	require.NoError(t, e.up(`kubernetesVersion: v1.35.2`))
	require.Equal(t, ids, serverIDs(t, cloud))
	snapshots, err := cloud.Owner.Image.AllWithOpts(t.Context(), hcloud.ImageListOpts{Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}})
	require.NoError(t, err)
	require.Len(t, snapshots, 1)
	content, whole := cloud.SnapshotContent(snapshots[0].ID)
	require.True(t, whole)
	require.Equal(t, "v1.13.9", content.TalosVersion)
}

func TestCancellingABuildRemovesItsTemporaryServer(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e := newEngine(t, cloud)
	var cancel context.CancelFunc
	e.ctx, cancel = context.WithCancel(t.Context())
	defer cancel()
	cloud.Intercept(func(_ context.Context, request hetzner.Request) hetzner.Verdict {
		if request.Route == "POST /servers/{id}/actions/enable_rescue" {
			cancel()
		}
		return hetzner.Verdict{}
	})
	require.Error(t, e.up())
	cloud.Sim.WaitFor("the temporary server and its key to go", func() bool { return len(cloud.Held()["servers"]) == 0 && len(cloud.Held()["sshKeys"]) == 1 })
	require.NotEmpty(t, cloud.Requests("DELETE /servers/{id}"))
}
