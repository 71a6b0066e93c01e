package autoscale_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/autoscale"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/fleet"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

var now = time.Unix(1_000_000, 0)

// scene is one pool, whose servers s1, s2, … are Ready, idle and up to date.
type scene struct {
	autoscale.Goal
	autoscale.World
}

func pool(size, least, most int) *scene {
	s := &scene{World: autoscale.World{Now: now, Nodes: map[string]autoscale.Node{}}, Goal: autoscale.Goal{
		Talos: cluster.Version{Major: 1, Minor: 13, Patch: 9}, Kubernetes: cluster.Version{Major: 1, Minor: 36},
		Groups: []autoscale.Group{{Config: "new", Group: fleet.Group{Name: "g", Pool: "burst", ServerType: "cx33", Location: "fsn1", Min: least, Max: most}}},
	}}
	for i := 1; i <= size; i++ {
		name := fmt.Sprint("s", i)
		s.Servers = append(s.Servers, autoscale.Server{ID: int64(i), Name: name, Group: "g", ServerType: "cx33"})
		s.Nodes[name] = autoscale.Node{Group: "g", KubeNode: cluster.KubeNode{Name: name, Ready: cluster.Yes, Mark: cluster.Mark{Config: "new"}}}
	}
	return s
}

func (s *scene) with(name string, change func(*autoscale.Node)) *scene {
	node := s.Nodes[name]
	change(&node)
	s.Nodes[name] = node
	return s
}

func (s *scene) flags(flags ...string) *scene { s.Flags = flags; return s }

func running(pod autoscale.Pod) func(*autoscale.Node) {
	if pod.Name = "web"; pod.Namespace == "" {
		pod.Namespace = "shop"
	}
	return func(node *autoscale.Node) { node.Workloads = append(node.Workloads, pod) }
}

var (
	busy   = running(autoscale.Pod{Controller: "ReplicaSet"})
	old    = func(node *autoscale.Node) { node.Mark.Config = "old" }
	pinned = func(node *autoscale.Node) { node.Pinned = true }
)

func unneededFor(length time.Duration) func(*autoscale.Node) {
	return func(node *autoscale.Node) { node.UnneededSince = now.Add(-length) }
}

func TestEachSurplusServerHasItsReasonAndItsSetting(t *testing.T) {
	one := func(change func(*autoscale.Node)) *scene { return pool(1, 0, 9).with("s1", change) }
	stopped, unreadable, unregistered := pool(1, 0, 9), pool(1, 0, 9), pool(1, 0, 9)
	stopped.Stopped, unreadable.Nodes, unreadable.Unreadable = "its pod crashes", nil, "no answer in time"
	clear(unregistered.Nodes)
	coreDNS := running(autoscale.Pod{Namespace: "kube-system", Controller: "ReplicaSet"})

	for name, c := range map[string]struct {
		*scene
		reason autoscale.Reason
		says   string
	}{
		"within min":       {pool(1, 1, 9), autoscale.WithinMin, "autoscale.min keeps it"},
		"above max":        {pool(1, 0, 0), autoscale.AboveMax, "`pulumi up` removes it"},
		"idle":             {pool(1, 0, 9), autoscale.WaitingForTimer, "unneeded for 10m (autoscaler.scaleDownUnneededTime), counted anew when the autoscaler restarts; change autoscaler.scaleDownTrigger"},
		"timer under way":  {one(unneededFor(90 * time.Second)).flags("--scale-down-unneeded-time=1h0m0s"), autoscale.WaitingForTimer, "unneeded for 1h (autoscaler.scaleDownUnneededTime), of which 1m30s has passed"},
		"timer run out":    {one(unneededFor(time.Hour)), autoscale.WaitingForTimer, "not within 10m of adding a server (--scale-down-delay-after-add"},
		"movable pod":      {one(busy), autoscale.WaitingForTimer, "only when pod shop/web and any others on it fit on other nodes"},
		"not Ready":        {one(func(n *autoscale.Node) { n.Ready = cluster.No }), autoscale.WaitingForTimer, "waits 20m for such a node"},
		"in use":           {one(func(n *autoscale.Node) { n.Utilization = 0.7 }), autoscale.InUse, "request 70% of it, and the autoscaler removes only nodes under 50%"},
		"being drained":    {one(func(n *autoscale.Node) { n.Leaving = true }), autoscale.Leaving, "draining it now"},
		"pinned":           {one(pinned), autoscale.ScaleDownDisabled, "scale-down-disabled"},
		"switched off":     {pool(1, 0, 9).flags("--scale-down-enabled=false"), autoscale.ScaleDownDisabled, "--scale-down-enabled=false"},
		"stopped":          {stopped, autoscale.AutoscalerNotRunning, "not running: its pod crashes"},
		"unreadable":       {unreadable, autoscale.Unknown, "could not be read (no answer in time)"},
		"unregistered":     {unregistered, autoscale.NotRegistered, "after 15m"},
		"bare pod":         {one(running(autoscale.Pod{})), autoscale.BlockedByPod, "pod shop/web has no controller"},
		"annotated pod":    {one(running(autoscale.Pod{Controller: "Job", SafeToEvict: "false"})), autoscale.BlockedByPod, "safe-to-evict=false"},
		"evictable pod":    {one(running(autoscale.Pod{SafeToEvict: "true"})), autoscale.WaitingForTimer, "fit on other nodes"},
		"custom owner":     {one(running(autoscale.Pod{Controller: "Cluster"})), autoscale.BlockedByPod, "belongs to a Cluster"},
		"local volume":     {one(running(autoscale.Pod{Controller: "Job", LocalVolume: "tmp"})), autoscale.BlockedByPod, "--skip-nodes-with-local-storage=false"},
		"spent budget":     {one(running(autoscale.Pod{Controller: "Job", Budget: "shop/b", BudgetSpent: true})), autoscale.BlockedByPod, "disruption budget shop/b"},
		"system pod":       {one(coreDNS), autoscale.BlockedByPod, "--skip-nodes-with-system-pods=false"},
		"system pod freed": {one(coreDNS).flags("--skip-nodes-with-system-pods=false"), autoscale.WaitingForTimer, "fit on other nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			finding := autoscale.Explain(c.Goal, c.World)["burst"].Servers["s1"]
			require.Equal(t, c.reason, finding.Reason)
			require.Contains(t, finding.Message, c.says)
		})
	}
}

func TestTheSummaryListsSurplusAndOutdatedServers(t *testing.T) {
	s := pool(3, 2, 9).with("s2", busy).with("s3", busy).with("s2", old).with("s2", func(n *autoscale.Node) { n.Talos = cluster.Version{Major: 1, Minor: 12} })
	s.Servers[2].ServerType = "cx23"
	text, routine := autoscale.Explain(s.Goal, s.with("s1", unneededFor(time.Minute)).World)["burst"].Summary("burst")
	require.False(t, routine)
	require.Equal(t, `Pool burst has 1 above its min of 2, for these reasons:
  - s1: the autoscaler removes it once it has been unneeded for 10m (autoscaler.scaleDownUnneededTime), of which 1m has passed; change autoscaler.scaleDownTrigger to remove idle servers now
Pool burst has outdated servers. Change autoscaler.scaleDownTrigger to take them out one at a time:
  - s2: it runs Talos v1.12.0, not v1.13.9
  - s3: it is a cx23, not a cx33`, text)

	settled := pool(2, 2, 9)
	text, routine = autoscale.Explain(settled.Goal, settled.World)["burst"].Summary("burst")
	require.True(t, routine)
	require.Empty(t, text)
}

func TestAServerIsComparedWithItsPoolsOwnRelease(t *testing.T) {
	s := pool(1, 1, 9).with("s1", old).with("s1", func(n *autoscale.Node) { n.Talos = cluster.Version{Major: 1, Minor: 13, Patch: 9} })
	s.Groups[0].Talos = cluster.Version{Major: 1, Minor: 14}
	require.Equal(t, "it runs Talos v1.13.9, not v1.14.0", autoscale.Explain(s.Goal, s.World)["burst"].Servers["s1"].Outdated)
}

func TestWhatTheProviderRemoves(t *testing.T) {
	names := func(removals []autoscale.Removal) (list []string) {
		for _, removal := range removals {
			list = append(list, removal.Name)
		}
		return list
	}
	removed := pool(2, 0, 9)
	removed.Groups = nil
	for name, c := range map[string]struct {
		*scene
		overdue, triggered []string
	}{
		"a lowered min alone removes nothing":    {pool(2, 0, 9), nil, []string{"s2", "s1"}},
		"a removed pool goes whole":              {removed, []string{"s1", "s2"}, nil},
		"above max the emptiest go":              {pool(3, 1, 1).with("s3", busy), []string{"s2", "s1"}, []string{"s2", "s1"}},
		"the trigger stops at min":               {pool(3, 2, 9), nil, []string{"s3"}},
		"the trigger prefers the outdated":       {pool(3, 2, 9).with("s1", old), nil, []string{"s1"}},
		"the trigger spares the busy and pinned": {pool(3, 0, 9).with("s1", busy).with("s2", pinned).with("s2", old), nil, []string{"s3"}},
		"the outdated go even at min":            {pool(2, 2, 9).with("s1", busy).with("s1", old), nil, []string{"s1"}},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.overdue, names(autoscale.Overdue(c.Goal, c.World)))
			require.Equal(t, c.triggered, names(autoscale.Triggered(c.Goal, c.World)))
		})
	}
}

func TestOnlyReadyNodesCountTowardMin(t *testing.T) {
	s := pool(2, 2, 9)
	require.Empty(t, autoscale.Shortfall(s.Goal, s.Nodes))
	require.Len(t, autoscale.Shortfall(s.Goal, s.with("s1", func(n *autoscale.Node) { n.Ready = cluster.No }).Nodes), 1)
}
