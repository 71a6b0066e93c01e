package health

import (
	"cmp"
	"fmt"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// evaluator holds what the conditions of one snapshot share.
type evaluator struct {
	snapshot cluster.Snapshot
	etcd     Etcd
	// config is some control plane's, or nil. It says which add-ons are enabled.
	config *cluster.Config
}

func newEvaluator(snapshot cluster.Snapshot, etcd Etcd) evaluator {
	e, first := evaluator{snapshot: snapshot, etcd: etcd}, ""
	for _, machine := range snapshot.Machines {
		if machine.Up() && machine.Config.Role == cluster.ControlPlane && (first == "" || machine.ID < first) {
			e.config, first = machine.Config, machine.ID
		}
	}
	return e
}

// requirement is one thing that a node must show to be at a level.
type requirement struct {
	level     cluster.Level
	condition Condition
}

func (e evaluator) node(subject Subject) NodeReport {
	machine := e.snapshot.At(subject.Address)
	reachable := reachability(subject, machine)
	report := NodeReport{Role: subject.Role, Address: subject.Address, Conditions: map[string]Condition{TalosReachable: reachable}}
	requirements := []requirement{{cluster.LevelTalos, reachable}}
	if reachable.Status == True {
		report.Role, report.MachineID, report.NodeName = machine.Config.Role, machine.ID, machine.NodeName
		report.ConfigHash, report.RebootPending = machine.Config.Hash, machine.StagedHash != "" || machine.OwesReboot()
		report.TalosVersion, report.KubernetesVersion = machine.Talos, e.snapshot.Kubernetes.Nodes[machine.NodeName].Kubelet
		report.Diagnostics, report.Database = machine.Diagnostics, machine.Database()
		requirements = e.examine(machine, report.Conditions)
	} else {
		// Even a Ready Node with a lease that has yet to run out is no proof of life.
		names := []string{KubeletHealthy, NodeHealthy}
		if subject.Role == cluster.ControlPlane {
			names = append(names, EtcdMemberHealthy, EtcdPodHealthy, APIServerPodHealthy, ControllerManagerPodHealthy, SchedulerPodHealthy)
		}
		for _, name := range names {
			report.Conditions[name] = unseen("TalosUnreachable", "")
		}
	}

	report.Level = cluster.LevelReady
	for _, step := range requirements {
		if step.condition.Status != True {
			report.Level, report.Lacks = step.level-1, Finding{Node: subject.Name, Level: step.level, Condition: step.condition}
			break
		}
	}
	return report
}

// examine fills in the conditions of a machine that answers, and returns what
// it must show for each level, in order.
func (e evaluator) examine(machine *cluster.Machine, conditions map[string]Condition) []requirement {
	var requirements []requirement
	climb := func(level cluster.Level, name string, condition Condition) {
		if requirements = append(requirements, requirement{level, condition}); name != "" {
			conditions[name] = condition
		}
	}
	controlPlane := machine.Config.Role == cluster.ControlPlane
	if controlPlane {
		climb(cluster.LevelEtcd, EtcdMemberHealthy, e.etcd.memberCondition(machine))
		climb(cluster.LevelEtcd, EtcdPodHealthy, ServiceCondition("etcd", machine))
	}
	climb(cluster.LevelRegistered, KubeletHealthy, ServiceCondition("kubelet", machine))
	if controlPlane {
		for _, component := range []cluster.Component{cluster.APIServer, cluster.ControllerManager, cluster.Scheduler} {
			climb(cluster.LevelRegistered, podConditions[component], e.staticPod(machine, component))
		}
	}
	node := e.snapshot.Kubernetes.Nodes[machine.NodeName]
	live := e.liveness(machine)
	climb(cluster.LevelRegistered, "", live)
	climb(cluster.LevelRegistered, "", kubeletVersion(machine, node))
	if live.Status == True {
		live = readiness(node)
	}
	climb(cluster.LevelReady, NodeHealthy, live)
	if e.config != nil && e.config.HasProxy && !node.Pods[cluster.Proxy.String()].Ready {
		climb(cluster.LevelReady, "", fails("PodNotReady", "its kube-proxy pod is not ready"))
	}
	return requirements
}

func reachability(subject Subject, machine *cluster.Machine) Condition {
	switch {
	case machine.Presence == cluster.Silent:
		return fails("Unreachable", fmt.Sprintf("Talos does not answer at %s (%s)", subject.Address, machine.Problem))
	case machine.Presence == cluster.Blank:
		return fails("NotConfigured", fmt.Sprintf("the machine at %s is blank, in maintenance mode", subject.Address))
	case machine.Presence == cluster.Foreign:
		return fails("WrongMachine", fmt.Sprintf("%s belongs to %s", subject.Address, machine.Problem))
	case !machine.Up():
		return fails("Busy", fmt.Sprintf("the machine at %s is %s", subject.Address, cmp.Or(machine.Stage, "starting")))
	}
	mark := machine.Config.Mark
	hostname := cmp.Or(machine.Hostname, machine.NodeName)
	otherName := !subject.Anonymous && mark.Node != "" && mark.Node != subject.Name
	switch {
	case subject.Role != "" && machine.Config.Role != subject.Role:
		return fails("WrongMachine", fmt.Sprintf("the machine at %s is the %s %s", subject.Address, machine.Config.Role.Noun(), hostname))
	case subject.MachineID != "" && machine.ID != subject.MachineID, subject.MachineID == "" && otherName:
		return fails("WrongMachine", fmt.Sprintf("another machine of this cluster, %s, answers at %s", cmp.Or(mark.Node, hostname), subject.Address))
	}
	return holds("Answered")
}

// liveness holds if the machine has a Node that its kubelet keeps up now.
func (e evaluator) liveness(machine *cluster.Machine) Condition {
	api := e.snapshot.Kubernetes
	node, registered := api.Nodes[machine.NodeName]
	switch {
	case !api.Listed:
		return unseen("APIUnavailable", "its Node cannot be read: the Kubernetes API is not ready")
	case !registered:
		return fails("NotRegistered", "it has not registered a Node")
	case !node.LeaseFresh:
		return unseen("StaleLease", "its kubelet has stopped renewing the Node's lease")
	case !machine.Services["kubelet"].Healthy:
		return unseen("KubeletUnhealthy", "its kubelet is not healthy, so the Node's status may be old")
	case node.BootID != "" && node.BootID != machine.BootID:
		return unseen("StaleStatus", "its Node's status is from before the last boot")
	}
	return holds("Live")
}

func kubeletVersion(machine *cluster.Machine, node cluster.KubeNode) Condition {
	// An image tag may have a suffix that the kubelet does not report.
	want, have := machine.Config.Components[cluster.Kubelet], node.Kubelet
	if want.Pre, have.Pre = "", ""; want.IsZero() || have.IsZero() || want == have {
		return holds("Current")
	}
	return fails("KubeletOutdated", fmt.Sprintf("its kubelet is still %s, not %s", have, want))
}

func readiness(node cluster.KubeNode) Condition {
	switch node.Ready {
	case cluster.Yes:
		return holds("Ready")
	case cluster.No:
		return fails("NotReady", fmt.Sprintf("its Node is not Ready (%s)", node.Detail))
	}
	return unseen("StaleStatus", "its Node's readiness is unknown to Kubernetes")
}
