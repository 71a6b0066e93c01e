package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	groupLabel = "hcloud/node-group"

	// The autoscaler watches these, and does nothing until it can.
	watchedResources = "nodes pods namespaces services replicationcontrollers persistentvolumes persistentvolumeclaims " +
		"daemonsets.apps replicasets.apps statefulsets.apps jobs.batch poddisruptionbudgets.policy " +
		"storageclasses.storage.k8s.io csinodes.storage.k8s.io csidrivers.storage.k8s.io " +
		"csistoragecapacities.storage.k8s.io volumeattachments.storage.k8s.io"
	watchedSince135 = "resourceslices.resource.k8s.io resourceclaims.resource.k8s.io deviceclasses.resource.k8s.io"
)

type autoscaler struct {
	*process
	settings

	groups    []*group
	equipment hcloud.ServerCreateOpts

	servers  []*hcloud.Server
	listedAt time.Time

	// A restart forgets all of these.
	unneededSince                    map[string]time.Time
	lastAdd, lastDelete, lastFailure time.Time
	reported                         string
	reportedAt                       time.Time
}

func startAutoscaler(ctx context.Context, p *process) (loop func(context.Context), err error) {
	a, f := &autoscaler{process: p}, parseFlags(p.args)

	if len(p.pod.Spec.Containers[0].Command) == 0 {
		return nil, errors.New("executable file not found: the image has no entry point, so the container needs a command")
	}
	if a.settings, err = p.readSettings(f); err != nil {
		return nil, err
	}
	if a.equipment, err = p.readEquipment(ctx); err != nil {
		return nil, err
	}
	if a.groups, err = p.readGroups(ctx, f.values["nodes"]); err != nil {
		return nil, err
	}

	watched := watchedResources
	if p.atLeast("1.35") {
		watched += " " + watchedSince135
	}
	err = cmp.Or(p.may(ctx, "list watch", watched), p.may(ctx, "update", "nodes"), a.listServers(ctx))
	if err == nil && f.on("leader-elect", true) {
		err = a.lead(ctx, f.text("leader-elect-resource-name", "cluster-autoscaler"))
	}
	return a.run, cmp.Or(err, f.err)
}

// lead takes the lease once. The simulator runs one pod's autoscaler at a time.
func (a *autoscaler) lead(ctx context.Context, name string) error {
	leases := a.client.CoordinationV1().Leases(a.namespace)
	spec := coordinationv1.LeaseSpec{HolderIdentity: &a.pod.Name, RenewTime: new(metav1.NowMicro())}

	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	if err == nil {
		lease.Spec = spec
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	return err
}

func (a *autoscaler) run(ctx context.Context) {
	a.publish(ctx, object{"autoscalerStatus": "Initializing"})
	for _, m := range a.look().members { // a former run may have died while it drained
		if m.node != nil && hasTaint(m.node, deletionTaint) {
			a.spare(ctx, m.node)
		}
	}

	for ok := true; ok; ok = sleep(ctx, a.scan) {
		if a.listServers(ctx) != nil {
			continue
		}
		now := a.look()
		if a.healthy(now.count(nil)) && !a.removeUnregistered(ctx, now) && !a.scaleUp(ctx, now) && a.scaleDown {
			a.shrink(ctx, now)
		}
		a.publish(ctx, a.status(a.look()))
	}

	if errors.Is(context.Cause(ctx), errPodDeleted) && a.writeStatus {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = a.client.CoreV1().ConfigMaps(a.namespace).Delete(ctx, a.statusName, metav1.DeleteOptions{})
	}
}

// listServers keeps the list for a minute, so what others do shows late.
func (a *autoscaler) listServers(ctx context.Context) error {
	if time.Since(a.listedAt) < max(2*time.Second, a.scaled(time.Minute)) {
		return nil
	}
	servers, err := a.cloud.Server.All(ctx)
	if err != nil {
		return fmt.Errorf("failed to get servers: %w", err)
	}
	a.servers, a.listedAt = servers, time.Now()
	return nil
}

func (a *autoscaler) relistServers(ctx context.Context) {
	a.listedAt = time.Time{}
	_ = a.listServers(ctx) // the next scan tries again
}

// member is a server of a group, or a Node, or both.
type member struct {
	group  *group
	server *hcloud.Server
	node   *corev1.Node
	pods   []*corev1.Pod
	state  state
}

type state int

const (
	ready state = iota
	unready
	notStarted
	unregistered
	longUnregistered
	beingDeleted
)

// scene is what one scan sees.
type scene struct {
	members []*member
	pending []*corev1.Pod
}

func (a *autoscaler) look() scene {
	pods := map[string][]*corev1.Pod{}
	for _, pod := range a.cluster.Pods() {
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			pods[pod.Spec.NodeName] = append(pods[pod.Spec.NodeName], pod)
		}
	}
	now := scene{pending: filter(pods[""], func(pod *corev1.Pod) bool { return !ownedBy(pod, "DaemonSet") })}

	for _, node := range a.cluster.Nodes() {
		now.members = append(now.members, &member{node: node, pods: pods[node.Name], state: a.stateOf(node)})
	}
	for _, server := range a.servers {
		// The label alone decides, across the whole project.
		g := find(a.groups, func(g *group) bool { return g.name == server.Labels[groupLabel] })
		if g == nil || server.Status == hcloud.ServerStatusDeleting {
			continue
		}
		m := find(now.members, func(m *member) bool { return m.node != nil && runsOn(m.node, server) })
		if m == nil {
			if m = (&member{state: unregistered}); time.Since(server.Created) > a.provision {
				m.state = longUnregistered
			}
			now.members = append(now.members, m)
		}
		m.group, m.server = g, server
	}
	return now
}

func (a *autoscaler) stateOf(node *corev1.Node) state {
	switch {
	case hasTaint(node, deletionTaint):
		return beingDeleted
	case isReady(node) && !hasTaint(node, uninitializedTaint) && !hasTaint(node, corev1.TaintNodeNotReady):
		return ready
	case time.Since(node.CreationTimestamp.Time) < a.provision:
		return notStarted
	}
	return unready
}

// of returns a group's members, or with nil the whole cluster's.
func (s scene) of(g *group) []*member {
	return filter(s.members, func(m *member) bool { return g == nil || m.group == g })
}

type counts map[state]int

func (s scene) count(g *group) counts {
	counted := counts{}
	for _, m := range s.of(g) {
		counted[m.state]++
	}
	return counted
}

func (c counts) registered() int { return c[ready] + c[unready] + c[notStarted] + c[beingDeleted] }

func (a *autoscaler) healthy(c counts) bool {
	return float64(c[unready]) <= max(a.okUnready, a.maxUnreadyPercent/100*float64(c.registered()))
}

func ownedBy(pod *corev1.Pod, kinds string) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && strings.Contains(" "+kinds+" ", " "+owner.Kind+" ")
}
