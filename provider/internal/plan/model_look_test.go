package plan_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

const (
	leaseLife = 40 * time.Second
	refused   = "the port is closed"
)

// look observes the model at the addresses that the planner asks for. last is
// the run's previous look.
func (c *model) look(goal plan.Goal, record cluster.Record, last cluster.Snapshot, endpoint string) cluster.Snapshot {
	c.looks++
	seen := cluster.Snapshot{Now: c.now, Machines: map[cluster.Address]*cluster.Machine{}, Kubernetes: c.kubernetes(last.Kubernetes, endpoint)}
	seen.Instances = c.instances(goal.Spec)
	// What one round finds can name further addresses.
	for known, fresh := last, true; fresh; known = seen {
		fresh = false
		var targets []cluster.Target
		for _, list := range plan.Targets(goal, record, known) {
			targets = append(targets, list...)
		}
		gateway := c.gateway(targets)
		for _, target := range targets {
			if seen.Machines[target.Address] == nil {
				seen.Machines[target.Address] = c.probe(target, gateway, last.Machines[target.Address])
				fresh = fresh || last.Machines[target.Address] == nil
			}
		}
	}
	return seen
}

func (m *machine) answers() bool {
	return m != nil && m.powered() && m.trouble != mute && m.stage != dark
}

// gateway is a control plane that can pass calls on.
func (c *model) gateway(targets []cluster.Target) cluster.Address {
	for _, m := range c.machines {
		address := cluster.Address{Host: m.host}
		dialled := slices.ContainsFunc(targets, func(t cluster.Target) bool { return t.Address == address && !t.Indirect })
		if dialled && m.answers() && m.trouble != firewalled && m.controlPlane() && (m.working() || m.stage == booting) {
			return address
		}
	}
	return cluster.Address{}
}

func (c *model) probe(target cluster.Target, gateway cluster.Address, last *cluster.Machine) *cluster.Machine {
	seen := &cluster.Machine{Address: target.Address}
	m, peer := c.at(target.Address.Host), c.at(target.Peer)
	switch {
	case !target.Indirect && m.answers() && m.trouble != firewalled:
		seen.Certificate = m.boot
	case !gateway.IsZero() && peer.answers() && !peer.foreign && peer.stage > accepted:
		m, seen.Via, seen.Peer = peer, gateway, target.Peer
	default:
		if seen.Problem, seen.SilentSince = refused, c.now; last != nil && last.Presence == cluster.Silent {
			seen.SilentSince = last.SilentSince
		}
		return seen
	}
	if m.foreign || c.unknownCA(m) {
		seen.Presence, seen.Problem, seen.Certificate, seen.Stranger.Name = cluster.Foreign, "a machine of another cluster", "", m.name()
		return seen
	}
	seen.Presence = cluster.Blank
	seen.Hardware = cluster.Hardware{Talos: m.talos, MACs: []string{m.mac}, Installer: cluster.Installer{Schematic: cluster.PlainSchematic}}
	seen.SystemDisk = m.systemDisk
	seen.Links = []cluster.Link{{Name: "eth0", Physical: true}}
	if m.stage > accepted && m.laterLink != "" {
		seen.Links = append(seen.Links, cluster.Link{Name: m.laterLink})
	}
	for _, path := range m.disks {
		seen.Disks = append(seen.Disks, cluster.Disk{Path: path, Links: []string{strings.Replace(path, "/dev/", byID, 1)}, Summary: "40 GB", Installable: true})
	}
	if m.stage > accepted {
		c.read(m, seen)
	}
	return seen
}

var (
	stageNames = map[stage]string{installing: "installing", told: "running", stopping: "rebooting", booting: "booting", running: "running"}
	healthy    = cluster.Service{State: "Running", Healthy: true}
	noEtcd     = map[string]cluster.Service{"kubelet": healthy}
	leftEtcd   = map[string]cluster.Service{"kubelet": healthy, "etcd": {State: "Finished"}}
	withEtcd   = map[bool]map[string]cluster.Service{true: {"kubelet": healthy, "etcd": healthy}, false: {"kubelet": healthy, "etcd": {State: "Running"}}}
	staticPods = map[bool]map[cluster.Component]cluster.StaticPod{
		true:  {cluster.APIServer: {Ready: true}, cluster.ControllerManager: {Ready: true}, cluster.Scheduler: {Ready: true}},
		false: {cluster.APIServer: {Exited: true}, cluster.ControllerManager: {Ready: true}, cluster.Scheduler: {Ready: true}},
	}
)

func (c *model) read(m *machine, seen *cluster.Machine) {
	seen.Presence, seen.ID, seen.BootID, seen.Stage, seen.Config = cluster.Ours, m.id, m.boot, stageNames[m.stage], m.config
	seen.Hostname, seen.NodeName, seen.IPs = m.name(), m.name(), []string{m.host}
	if m.staged != nil && m.staged.Hash != m.config.Hash {
		seen.StagedHash, seen.Staged = m.staged.Hash, m.staged
	}
	seen.Partitions = m.partitions
	if !m.working() {
		return
	}
	if seen.Services = noEtcd; m.controlPlane() {
		c.readControlPlane(m, seen)
	}
	if m.trouble == kubeletCrashes || m.trouble == kubeletFlaps && c.looks%2 == 0 {
		seen.Services = maps.Clone(seen.Services)
		seen.Services["kubelet"] = cluster.Service{State: "Running", Detail: "its health check failed"}
	}
}

func (c *model) readControlPlane(m *machine, seen *cluster.Machine) {
	seen.StaticPods = staticPods[c.servesAPI(m)]
	if seen.Etcd.HasData = cluster.No; m.member != 0 {
		seen.Etcd.HasData = cluster.Yes
	}
	if m.left {
		seen.Services = leftEtcd
	}
	if m.gaveUp {
		seen.Services = map[string]cluster.Service{"kubelet": healthy, "etcd": {State: "Failed", Detail: "Failed to run pre stage"}}
	}
	if m.alone {
		seen.Services, seen.Etcd.MemberID, seen.Etcd.Leader = withEtcd[true], m.member, m.member
		seen.Etcd.Members = []cluster.Member{{ID: m.member, Name: m.name(), PeerHosts: []string{m.host}}}
	}
	if !c.runsEtcd(m) {
		return
	}
	serves := c.votes(m) && c.quorum()
	seen.Services, seen.Etcd.MemberID, seen.Etcd.Problem = withEtcd[serves], m.member, "it has no leader"
	if serves {
		seen.Etcd.Members, seen.Etcd.Leader, seen.Etcd.Problem = c.members, c.leader(), ""
		seen.Etcd.Alarms, seen.Etcd.Size, seen.Etcd.InUse = c.alarms(), m.databaseSize(), m.databaseSize()-m.free
	}
	switch m.trouble {
	case etcdIsSlow:
		seen.Etcd = cluster.EtcdView{HasData: cluster.Yes, Problem: "no answer in time", Unread: true}
	case etcdElects:
		seen.Etcd = cluster.EtcdView{HasData: cluster.Yes, MemberID: m.member, Problem: "it has no leader"}
	}
}

// leader is the oldest member that votes.
func (c *model) leader() (id uint64) {
	for _, m := range c.machines {
		if c.votes(m) && (id == 0 || m.member < id) {
			id = m.member
		}
	}
	return id
}

func (c *model) kubernetes(last cluster.Kubernetes, endpoint string) cluster.Kubernetes {
	seen := cluster.Kubernetes{Endpoint: endpoint, EndpointReady: c.apiAt(endpoint), EndpointProblem: refused, Problem: refused}
	if !c.api() {
		return seen
	}
	seen.Listed, seen.Answered, seen.Manifests, seen.Nodes = true, true, c.manifests, make(map[string]cluster.KubeNode, len(c.nodes))
	seen.BackupJob = c.readBackupJob()
	for name, stored := range c.nodes {
		node := stored.KubeNode
		if node.LeaseFresh = c.now.Sub(node.Renewed) < leaseLife; node.LeaseFresh {
			node.Ready = cluster.Yes
			if m := c.at(node.IP); m != nil && m.trouble == nodeIsNotReady {
				node.Ready = cluster.No
			}
		}
		if before, ok := last.Nodes[name]; ok {
			if node.LastBeat = before.LastBeat; !before.Renewed.Equal(node.Renewed) {
				node.LastBeat = c.now
			}
		}
		seen.Nodes[name] = node
	}
	return seen
}
