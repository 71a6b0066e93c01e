package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// Forecast plans from the record alone, for a preview. It assumes that every
// recorded node is healthy and every new one blank, since old news about health
// must not stop a repair. previous is the goal of the last update, or nil.
func Forecast(goal Goal, previous *Goal, record cluster.Record) Plan {
	world := newRecordedWorld(goal, previous, record)
	plan := Make(goal, atRest(record), world.snapshot, Progress{Offline: true})
	plan.Warnings = append(world.warnings, plan.Warnings...)
	return plan
}

// ForecastVersions is the one part of Forecast that can do without some inputs:
// it refuses versions that the recorded nodes cannot reach. The spec must hold
// only nodes that are known in full.
func ForecastVersions(spec cluster.Spec, record cluster.Record) []string {
	spec.Nodes = maps.Clone(spec.Nodes)
	maps.DeleteFunc(spec.Nodes, func(name string, node cluster.Node) bool { return replaced(node, record.Nodes[name]) })
	// A node that is left out may be the one that still runs the older version.
	for name, rec := range record.Nodes {
		if _, kept := spec.Nodes[name]; !kept && rec.Seen.Components.Lowest().Minor <= spec.KubernetesVersion.Minor {
			record.UpgradingFrom = spec.KubernetesVersion
		}
	}
	var out findings
	checkVersions(newState(Goal{Spec: spec}, record, cluster.Snapshot{}, Progress{}), &out)
	return out.refusals
}

// recordedWorld is the world as the record has it.
type recordedWorld struct {
	goal     Goal
	previous *Goal
	record   cluster.Record
	snapshot cluster.Snapshot
	members  []cluster.Member
	warnings []string
}

func newRecordedWorld(goal Goal, previous *Goal, record cluster.Record) *recordedWorld {
	world := &recordedWorld{goal: goal, previous: previous, record: record, snapshot: cluster.Snapshot{
		Machines:   map[cluster.Address]*cluster.Machine{},
		Kubernetes: cluster.Kubernetes{Listed: true, EndpointReady: true, Nodes: map[string]cluster.KubeNode{}},
	}}
	world.populate()
	world.snapshot.Instances = recordedInstances(record)
	world.snapshot.Kubernetes.BackupJob = world.recordedBackupJob()
	return world
}

func (w *recordedWorld) populate() {
	spec := w.goal.Spec
	declaredAt := map[cluster.Address]string{}
	for _, name := range slices.Sorted(maps.Keys(spec.Nodes)) {
		node, rec := spec.Nodes[name], w.record.Nodes[name]
		declaredAt[node.Address] = name
		if rec.MachineID == "" || replaced(node, rec) {
			address := cmp.Or(node.MaintenanceAddress, node.Address)
			w.snapshot.Machines[address] = &cluster.Machine{Address: address, Presence: cluster.Blank, Hardware: cluster.Hardware{MACs: []string{cmp.Or(node.MAC, rec.Seen.MAC)}}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.record.Nodes)) {
		rec := w.record.Nodes[name]
		node, declared := spec.Nodes[name]
		if rec.MachineID == "" {
			continue
		}
		address, other := rec.Address, declaredAt[rec.Address]
		alive := !rec.Seen.Blank && other == "" && (!declared || node.InstanceID != rec.InstanceID)
		if declared && !replaced(node, rec) {
			address, alive = node.Address, true
		}
		if other != "" && other != name && !rec.Seen.Blank {
			w.warnings = append(w.warnings, fmt.Sprintf("%s is declared at %s, where %s was last seen. If that is still the same machine, `pulumi up` refuses: "+
				"a node cannot be renamed or take another's place.", other, rec.Address, name))
		}
		w.addNode(name, rec, address, alive)
	}
	for _, stray := range w.record.Strays {
		name := cmp.Or(stray.NodeName, stray.Name)
		mark := cluster.Mark{Owner: w.record.Owner, NodesToken: w.record.NodesToken, Node: stray.Name}
		w.snapshot.Kubernetes.Nodes[name] = cluster.KubeNode{Name: name, IP: stray.Address.Host, Mark: mark}
	}
	for _, machine := range w.snapshot.Machines {
		if machine.Etcd.MemberID != 0 {
			machine.Etcd.Members = w.members
		}
	}
}

func replaced(node cluster.Node, rec cluster.NodeRecord) bool {
	newInstance := rec.InstanceID != "" && node.InstanceID != "" && rec.InstanceID != node.InstanceID
	return !node.Paused && (rec.Seen.Blank || newInstance || node.Role != rec.Role && node.Address != rec.Address)
}

func (w *recordedWorld) addNode(name string, rec cluster.NodeRecord, address cluster.Address, alive bool) {
	nodeName := cmp.Or(rec.Seen.NodeName, name)
	ready := cluster.Pod{Ready: true}
	kube := cluster.KubeNode{Name: nodeName, Ready: cluster.Yes, LeaseFresh: true, Extras: rec.Seen.Extras, Pods: map[string]cluster.Pod{"kube-dns": ready}}
	for component := range cluster.Kubelet {
		kube.Pods[component.String()] = ready
	}
	if rec.Seen.Cordoned {
		kube.Cordon.State = cluster.Draining
	}
	w.snapshot.Kubernetes.Nodes[nodeName] = kube

	running := cluster.Service{State: "Running", Healthy: true}
	machine := &cluster.Machine{
		Address: address, Presence: cluster.Ours, ID: rec.MachineID, Stage: "running", Hostname: nodeName, NodeName: nodeName,
		Hardware:   cluster.Hardware{Talos: rec.Seen.Talos, Installer: rec.Installer},
		StagedHash: rec.Seen.StagedHash, Services: map[string]cluster.Service{"kubelet": running, "etcd": running},
	}
	machine.Installer.Schematic = cmp.Or(rec.Seen.Schematic, rec.Installer.Schematic)
	if rec.Role == cluster.ControlPlane {
		up := cluster.StaticPod{Ready: true}
		machine.StaticPods = map[cluster.Component]cluster.StaticPod{cluster.APIServer: up, cluster.ControllerManager: up, cluster.Scheduler: up}
		machine.Etcd.HasData = cluster.No
		if w.record.EtcdHasRun() {
			id := cmp.Or(rec.Seen.MemberID, uint64(len(w.members)+1))
			machine.Etcd = cluster.EtcdView{HasData: cluster.Yes, MemberID: id}
			w.members = append(w.members, cluster.Member{ID: id, Name: nodeName})
		}
	}
	if alive {
		machine.Config = w.config(name, rec)
		recall(machine, rec)
		w.snapshot.Machines[address] = machine
	}
}

// config finds the config whose hash is on record by rendering the old inputs
// again, and then the new. If neither gives it, the node has drifted.
func (w *recordedWorld) config(name string, rec cluster.NodeRecord) *cluster.Config {
	config := cluster.Config{Hash: rec.Seen.ConfigHash, Role: rec.Role, Components: rec.Seen.Components, Endpoint: w.record.Pins.Endpoint}
	config.Credentials = cmp.Or(rec.Seen.Credentials, w.goal.Lineage.Settled())
	for _, goal := range []*Goal{w.previous, &w.goal} {
		if goal == nil || goal.Spec.Nodes[name].Role == "" {
			continue
		}
		s, n := w.unseen(*goal, name, goal.Spec.Nodes[name])
		rendered, err := s.renderRecorded(n, rec.Seen.Components)
		if err == nil && rendered.Interim != nil && slices.Contains([]string{rec.Seen.ConfigHash, rec.Seen.StagedHash}, rendered.Interim.Hash) && rendered.Hash != rec.Seen.StagedHash {
			rendered = rendered.Interim
		}
		if err == nil && rendered.Hash == rec.Seen.ConfigHash {
			config = *rendered
			break
		}
		if err == nil && rendered.Hash == rec.Seen.StagedHash {
			config = *rendered
			config.Hash, config.Pending = rec.Seen.ConfigHash, true
		}
	}
	// A mark that only follows from the new inputs is no step worth showing.
	s, n := w.unseen(w.goal, name, cluster.Node{Role: rec.Role})
	pins := w.record.Pins
	pins.Contract = cmp.Or(w.goal.Spec.Contract, pins.Contract)
	if config.Mark = s.markFor(n, pins); rec.Seen.Unmarked {
		config.Mark.NodesToken = "outdated"
	}
	if rec.Seen.Founder {
		config.Mark.Founder = "true"
	}
	return &config
}

// unseen is a recorded node under some inputs, with nothing read from its machine.
func (w *recordedWorld) unseen(goal Goal, name string, spec cluster.Node) (*state, *node) {
	n := &inventory.Node{Name: name, Spec: spec, Record: w.record.Nodes[name], Machine: &cluster.Machine{}}
	return &state{Inventory: &inventory.Inventory{Spec: goal.Spec, Record: w.record}, goal: goal}, &node{Node: n}
}
