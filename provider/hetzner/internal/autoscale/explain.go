package autoscale

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Reason is why a server is still there, in one word.
type Reason string

// The reasons.
const (
	WithinMin            Reason = "WithinMin"
	AboveMax             Reason = "AboveMax"
	Unknown              Reason = "Unknown"
	AutoscalerNotRunning Reason = "AutoscalerNotRunning"
	ScaleDownDisabled    Reason = "ScaleDownDisabled"
	NotRegistered        Reason = "NotRegistered"
	Leaving              Reason = "Leaving"
	InUse                Reason = "InUse"
	BlockedByPod         Reason = "BlockedByPod"
	WaitingForTimer      Reason = "WaitingForTimer"
)

// Pool is the state of an autoscaled pool.
type Pool struct {
	Min, Max int
	Servers  map[string]Finding
}

// Finding is the state of one of its servers.
type Finding struct {
	Reason Reason
	// Message gives the cause, and the setting that changes it.
	Message string
	// Outdated says how it differs from a new server, or is empty.
	Outdated string
}

// Explain says why each server is still there, by pool.
func Explain(goal Goal, world World) map[string]Pool {
	pools := map[string]Pool{}
	for _, group := range goal.Groups {
		pool, seen := pools[group.Pool]
		if !seen {
			pool.Servers = map[string]Finding{}
		}
		pool.Min, pool.Max = pool.Min+group.Min, pool.Max+group.Max
		members := world.members(goal, group)
		for i, server := range members {
			finding := Finding{Outdated: world.outdated(goal, group, server)}
			switch {
			case i < len(members)-group.Max:
				finding.Reason, finding.Message = AboveMax, "the pool is above its max, which the autoscaler never acts on; `pulumi up` removes it"
			case i < len(members)-group.Min:
				finding.Reason, finding.Message = whyItStays(goal.Flags, world, server)
			default:
				finding.Reason, finding.Message = WithinMin, "the pool's autoscale.min keeps it"
			}
			pool.Servers[server.Name] = finding
		}
		pools[group.Pool] = pool
	}
	return pools
}

const orTrigger = "change autoscaler.scaleDownTrigger to remove idle servers now"

// whyItStays follows the order in which the autoscaler rules a node out.
func whyItStays(flags Flags, world World, server Server) (Reason, string) {
	node, registered := world.Nodes[server.Name]
	switch {
	case world.Nodes == nil:
		return Unknown, "the Kubernetes API could not be read (" + world.Unreadable + "), and the autoscaler removes nothing while that is down"
	case world.Stopped != "":
		return AutoscalerNotRunning, "the autoscaler is not running: " + world.Stopped + ". Check autoscaler.image, autoscaler.extraArgs and clusterToken, or " + orTrigger
	case !flags.on("scale-down-enabled"):
		return ScaleDownDisabled, "autoscaler.extraArgs has --scale-down-enabled=false; remove that, or " + orTrigger
	case !registered:
		return NotRegistered, fmt.Sprintf("it has no Node; the autoscaler deletes it if it has none after %s (--max-node-provision-time in autoscaler.extraArgs)",
			spell(flags.duration("max-node-provision-time", 15*time.Minute)))
	case node.Leaving:
		return Leaving, "the autoscaler is draining it now"
	case node.Pinned:
		return ScaleDownDisabled, "its Node has the annotation cluster-autoscaler.kubernetes.io/scale-down-disabled; remove that"
	}
	for _, pod := range node.Workloads {
		if why := blocks(flags, pod); why != "" {
			return BlockedByPod, fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, why)
		}
	}
	switch {
	case node.Ready != cluster.Yes:
		return WaitingForTimer, fmt.Sprintf("it is not Ready, and the autoscaler waits %s for such a node (--scale-down-unready-time in autoscaler.extraArgs); %s",
			spell(flags.duration("scale-down-unready-time", 20*time.Minute)), orTrigger)
	case node.Utilization >= flags.threshold():
		return InUse, fmt.Sprintf("its pods request %.0f%% of it, and the autoscaler removes only nodes under %.0f%% (--scale-down-utilization-threshold in autoscaler.extraArgs)",
			100*node.Utilization, 100*flags.threshold())
	}
	return WaitingForTimer, timer(flags, world.Now, node)
}

func timer(flags Flags, now time.Time, node Node) string {
	length := flags.duration("scale-down-unneeded-time", 10*time.Minute)
	rule := fmt.Sprintf("the autoscaler removes it once it has been unneeded for %s (autoscaler.scaleDownUnneededTime)", spell(length))
	switch elapsed := max(0, now.Sub(node.UnneededSince)); {
	case len(node.Workloads) > 0 && node.UnneededSince.IsZero():
		pod := node.Workloads[0]
		return fmt.Sprintf("%s, and that timer starts only when pod %s/%s and any others on it fit on other nodes", rule, pod.Namespace, pod.Name)
	case node.UnneededSince.IsZero():
		return rule + ", counted anew when the autoscaler restarts; " + orTrigger
	case elapsed < length:
		return fmt.Sprintf("%s, of which %s has passed; %s", rule, spell(elapsed), orTrigger)
	}
	return fmt.Sprintf("%s, which it has, but not within %s of adding a server (--scale-down-delay-after-add in autoscaler.extraArgs); %s",
		rule, spell(flags.duration("scale-down-delay-after-add", 10*time.Minute)), orTrigger)
}

var builtInControllers = []string{"ReplicaSet", "ReplicationController", "StatefulSet", "Job"}

// blocks says why the autoscaler will not evict a pod, or is empty.
func blocks(flags Flags, pod Pod) string {
	const annotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	const annotate = "annotate it " + annotation + "=true"
	switch {
	case pod.BudgetSpent:
		return "is held by the disruption budget " + pod.Budget + "; loosen that, or add replicas"
	case pod.SafeToEvict == "true":
	case pod.SafeToEvict == "false" || pod.SafeToEvict == "on-completion":
		return "has the annotation " + annotation + "=" + pod.SafeToEvict + "; remove that, or let the pod end"
	case pod.Controller == "":
		return "has no controller to recreate it; delete it, or " + annotate
	case !slices.Contains(builtInControllers, pod.Controller) && flags.on("skip-nodes-with-custom-controller-pods"):
		return "belongs to a " + pod.Controller + "; " + annotate + ", or add --skip-nodes-with-custom-controller-pods=false to autoscaler.extraArgs"
	case pod.Namespace == "kube-system" && pod.Budget == "" && flags.on("skip-nodes-with-system-pods"):
		return "is a system pod with no disruption budget; give it one, or add --skip-nodes-with-system-pods=false to autoscaler.extraArgs"
	case pod.LocalVolume != "" && flags.on("skip-nodes-with-local-storage"):
		return "has the local volume " + pod.LocalVolume + "; " + annotate + ", or add --skip-nodes-with-local-storage=false to autoscaler.extraArgs"
	}
	return ""
}

// Summary words what needs saying about a pool, or is empty. It is routine if
// every server above the minimum is simply at work.
func (p Pool) Summary(name string) (text string, routine bool) {
	var surplus, outdated []string
	routine = true
	for server, finding := range p.Servers {
		if finding.Reason != WithinMin {
			surplus = append(surplus, "\n  - "+server+": "+finding.Message)
			routine = routine && finding.Reason == InUse
		}
		if finding.Outdated != "" {
			outdated = append(outdated, "\n  - "+server+": "+finding.Outdated)
		}
	}
	var parts []string
	add := func(heading string, lines []string) {
		if slices.SortFunc(lines, cmp.Compare); len(lines) > 0 {
			parts = append(parts, heading+strings.Join(lines, ""))
		}
	}
	add(fmt.Sprintf("Pool %s has %d above its min of %d, for these reasons:", name, len(surplus), p.Min), surplus)
	add(fmt.Sprintf("Pool %s has outdated servers. Change autoscaler.scaleDownTrigger to take them out one at a time:", name), outdated)
	return strings.Join(parts, "\n"), routine && len(outdated) == 0
}
