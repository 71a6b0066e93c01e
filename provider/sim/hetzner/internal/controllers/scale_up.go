package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// bin is a Node in a simulation of the scheduler.
type bin struct {
	node *corev1.Node
	pods []*corev1.Pod
}

// place puts the pod into the first bin that takes it, and returns that or nil.
func place(pod *corev1.Pod, bins []*bin) *bin {
	b := find(bins, func(b *bin) bool { return kube.Fits(pod, b.node) && kube.HasRoom(pod, b.node, b.pods) })
	if b != nil {
		b.pods = append(b.pods[:len(b.pods):len(b.pods)], pod)
	}
	return b
}

// bins are the Nodes that take pods, and templates for those on their way.
func (s scene) bins() (bins []*bin) {
	for _, m := range s.members {
		if m.state == ready {
			bins = append(bins, &bin{m.node, m.pods})
		} else if m.group != nil && (m.state == notStarted || m.state == unregistered) {
			bins = append(bins, &bin{m.group.template(), m.pods})
		}
	}
	return bins
}

// template is what the config says that a new Node will be like, true or not.
func (g *group) template() *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{Taints: g.Taints}}
	node.Status.Allocatable = kube.Capacity(g.serverType.Cores, int(g.serverType.Memory))

	node.Labels = cloudLabels(g.serverType.Name, g.location)
	node.Labels[groupLabel], node.Labels[corev1.LabelOSStable], node.Labels[corev1.LabelArchStable] = g.name, "linux", "amd64"
	if g.serverType.Architecture == hcloud.ArchitectureARM {
		node.Labels[corev1.LabelArchStable] = "arm64"
	}
	maps.Copy(node.Labels, g.Labels)
	return node
}

// scaleUp grows the first group that helps pending pods or is below its
// minimum, and reports whether it tried.
func (a *autoscaler) scaleUp(ctx context.Context, now scene) bool {
	bins := now.bins()
	homeless := filter(now.pending, func(pod *corev1.Pod) bool { return place(pod, bins) == nil })

	for _, g := range a.groups {
		var added []*bin
		for _, pod := range homeless {
			if fresh := []*bin{{node: g.template()}}; place(pod, added) == nil && place(pod, fresh) != nil {
				added = append(added, fresh...)
			}
		}
		size := len(now.of(g))
		wanted := size + len(added)
		if a.enforceMin {
			wanted = max(wanted, g.min)
		}
		if more := min(wanted, g.max) - size; more > 0 && time.Now().After(g.backoffUntil) {
			a.grow(ctx, g, more)
			return true
		}
	}
	return false
}

func (a *autoscaler) grow(ctx context.Context, g *group, more int) {
	var creating sync.WaitGroup
	errs := make([]error, more)
	for i := range errs {
		creating.Go(func() { errs[i] = a.createServer(ctx, g) })
	}
	creating.Wait()

	if g.failure = errors.Join(errs...); g.failure != nil {
		g.backoffUntil = time.Now().Add(max(2*time.Second, a.backoff))
	} else {
		a.lastAdd = time.Now()
	}
	a.relistServers(ctx)
}

func (a *autoscaler) createServer(ctx context.Context, g *group) (err error) {
	options := a.equipment
	options.Name, options.UserData = fmt.Sprintf("%s-%x", g.name, rand.Int64()), g.CloudInit
	options.ServerType, options.Location, options.PlacementGroup = g.serverType, &hcloud.Location{Name: g.location}, g.placement
	options.Labels = map[string]string{}
	maps.Copy(options.Labels, g.ServerLabels)
	options.Labels[groupLabel] = g.name
	if options.Image, err = a.findImage(ctx, g); err != nil {
		return err
	}

	attachesLater := g.subnet != nil && len(options.Networks) > 0
	if attachesLater {
		options.Networks, options.StartAfterCreate = nil, new(false)
	}
	created, _, err := a.cloud.Server.Create(ctx, options)
	if err != nil {
		return fmt.Errorf("could not create server type %s in region %s: %w", g.serverType.Name, g.location, err)
	}

	inTime, cancel := context.WithTimeout(ctx, a.creationTimeout())
	defer cancel()
	wait := a.waiter(inTime)
	err = a.cloud.Action.WaitFor(inTime, append(created.NextActions, created.Action)...)
	if err == nil && attachesLater {
		attachment := hcloud.ServerAttachToNetworkOpts{Network: a.equipment.Networks[0], IPRange: g.subnet}
		if err = wait(a.cloud.Server.AttachToNetwork(ctx, created.Server, attachment)); err == nil {
			err = wait(a.cloud.Server.Poweron(ctx, created.Server))
		}
	}
	if err != nil {
		_, _, _ = a.cloud.Server.DeleteWithResult(ctx, created.Server)
		return fmt.Errorf("failed to start server %s: %w", options.Name, err)
	}
	return nil
}

// creationTimeout is in whole minutes. Any other text is passed over without a word.
// The fake's actions are no faster for Speed, so it has a floor.
func (a *autoscaler) creationTimeout() time.Duration {
	minutes, _ := strconv.Atoi(a.env["HCLOUD_SERVER_CREATION_TIMEOUT"])
	return max(5*time.Second, a.scaled(time.Duration(cmp.Or(minutes, 5))*time.Minute))
}

// findImage takes an ID, a name, or a label selector for the newest snapshot.
func (a *autoscaler) findImage(ctx context.Context, g *group) (*hcloud.Image, error) {
	reference, arch := g.ImagesForArch.Amd64, g.serverType.Architecture
	if arch == hcloud.ArchitectureARM {
		reference = g.ImagesForArch.Arm64
	}
	if image, _, err := a.cloud.Image.GetForArchitecture(ctx, reference, arch); image != nil || err != nil {
		return image, err
	}

	images, err := a.cloud.Image.AllWithOpts(ctx, hcloud.ImageListOpts{
		ListOpts: hcloud.ListOpts{LabelSelector: reference}, Sort: []string{"created:desc"}, Architecture: []hcloud.Architecture{arch},
		Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}, Status: []hcloud.ImageStatus{hcloud.ImageStatusAvailable},
	})
	if len(images) == 0 {
		return nil, errors.Join(fmt.Errorf("unable to find image %s with architecture %s", reference, arch), err)
	}
	return images[0], nil
}
