package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	serviceLabel      = "hcloud-ccm/service-uid"
	cleanupFinalizer  = "service.kubernetes.io/load-balancer-cleanup"
	annotationPrefix  = "load-balancer.hetzner.cloud/"
	serviceRetryPause = 5 * time.Second
)

// attempt is the last try at a Service's load balancer.
type attempt struct {
	goal   string
	at     time.Time
	failed bool
}

func (c *cloudController) syncServices(ctx context.Context) {
	list, err := c.client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}

	var targets []int64
	for _, node := range c.cluster.Nodes() {
		id, err := strconv.ParseInt(strings.TrimPrefix(node.Spec.ProviderID, "hcloud://"), 10, 64)
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; err == nil && !excluded && !hasTaint(node, deletionTaint) {
			targets = append(targets, id)
		}
	}

	for _, service := range list.Items {
		wanted := service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil && service.DeletionTimestamp == nil
		goal, last := fmt.Sprint(wanted, service.Spec.Ports, service.Annotations, targets), c.balanced[service.UID]
		if goal == last.goal && (!last.failed || time.Since(last.at) < serviceRetryPause) {
			continue
		}

		var err error
		if wanted {
			err = c.ensureBalancer(ctx, &service, targets)
		} else if slices.Contains(service.Finalizers, cleanupFinalizer) {
			err = c.removeBalancer(ctx, &service)
		}
		c.balanced[service.UID] = attempt{goal: goal, at: time.Now(), failed: err != nil}
		if err != nil && (goal != last.goal || !last.failed) {
			c.warn(ctx, &service, err)
		}
	}
}

func (c *cloudController) warn(ctx context.Context, service *corev1.Service, cause error) {
	_, _ = c.client.CoreV1().Events(service.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: service.Name + "."},
		InvolvedObject: corev1.ObjectReference{Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID},
		Type:           corev1.EventTypeWarning, Reason: "SyncLoadBalancerFailed", Message: cause.Error(),
	}, metav1.CreateOptions{})
}

func (c *cloudController) balancerOf(ctx context.Context, service *corev1.Service) (*hcloud.LoadBalancer, error) {
	found, _, err := c.cloud.LoadBalancer.List(ctx, hcloud.LoadBalancerListOpts{
		ListOpts: hcloud.ListOpts{LabelSelector: serviceLabel + "=" + string(service.UID)},
	})
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (c *cloudController) ensureBalancer(ctx context.Context, service *corev1.Service, targets []int64) (err error) {
	services := c.client.CoreV1().Services(service.Namespace)
	if !slices.Contains(service.Finalizers, cleanupFinalizer) {
		service.Finalizers = append(service.Finalizers, cleanupFinalizer)
		// As upstream does, for its role cannot write the Service itself.
		if service, err = services.UpdateStatus(ctx, service, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}

	balancer, err := c.balancerOf(ctx, service)
	if err == nil && balancer == nil {
		balancer, err = c.adoptBalancer(ctx, service)
	}
	if err == nil && balancer == nil {
		balancer, err = c.createBalancer(ctx, service)
	}
	if err != nil {
		return err
	}
	if c.network != nil && balancer.PrivateNetFor(c.network) == nil {
		err := c.waiter(ctx)(c.cloud.LoadBalancer.AttachToNetwork(ctx, balancer, hcloud.LoadBalancerAttachToNetworkOpts{Network: c.network}))
		if err != nil && !hcloud.IsError(err, hcloud.ErrorCodeLoadBalancerAlreadyAttached) {
			return err
		}
	}
	if err := cmp.Or(c.syncPorts(ctx, balancer, service.Spec.Ports), c.syncTargets(ctx, balancer, targets)); err != nil {
		return err
	}

	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: balancer.PublicNet.IPv4.IP.String()}}
	_, err = services.UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return err
}

func balancerName(service *corev1.Service) string {
	return cmp.Or(service.Annotations[annotationPrefix+"name"], ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32])
}

// adoptBalancer takes any load balancer that bears the name, whoever made it.
func (c *cloudController) adoptBalancer(ctx context.Context, service *corev1.Service) (*hcloud.LoadBalancer, error) {
	balancer, _, err := c.cloud.LoadBalancer.GetByName(ctx, balancerName(service))
	if balancer == nil {
		return nil, err
	}
	labels := map[string]string{}
	maps.Copy(labels, balancer.Labels)
	labels[serviceLabel] = string(service.UID)
	balancer, _, err = c.cloud.LoadBalancer.Update(ctx, balancer, hcloud.LoadBalancerUpdateOpts{Labels: labels})
	return balancer, err
}

func (c *cloudController) createBalancer(ctx context.Context, service *corev1.Service) (*hcloud.LoadBalancer, error) {
	annotation := func(name string) string { return service.Annotations[annotationPrefix+name] }

	options := hcloud.LoadBalancerCreateOpts{
		Name:             balancerName(service),
		LoadBalancerType: &hcloud.LoadBalancerType{Name: cmp.Or(annotation("type"), "lb11")},
		Labels:           map[string]string{serviceLabel: string(service.UID)}, Network: c.network,
	}
	location := cmp.Or(annotation("location"), c.env["HCLOUD_LOAD_BALANCERS_LOCATION"])
	switch zone := cmp.Or(annotation("network-zone"), c.env["HCLOUD_LOAD_BALANCERS_NETWORK_ZONE"]); {
	case location != "":
		options.Location = &hcloud.Location{Name: location}
	case zone != "":
		options.NetworkZone = hcloud.NetworkZone(zone)
	default:
		return nil, errors.New("neither a location nor a network zone is set")
	}

	created, _, err := c.cloud.LoadBalancer.Create(ctx, options)
	if err != nil {
		return nil, err
	}
	return created.LoadBalancer, c.cloud.Action.WaitFor(ctx, created.Action)
}

func (c *cloudController) syncPorts(ctx context.Context, balancer *hcloud.LoadBalancer, ports []corev1.ServicePort) (err error) {
	wait := c.waiter(ctx)
	same := func(service hcloud.LoadBalancerService, port corev1.ServicePort) bool {
		return service.ListenPort == int(port.Port) && service.DestinationPort == int(port.NodePort)
	}

	for _, service := range balancer.Services {
		if !slices.ContainsFunc(ports, func(port corev1.ServicePort) bool { return same(service, port) }) {
			err = cmp.Or(err, wait(c.cloud.LoadBalancer.DeleteService(ctx, balancer, service.ListenPort)))
		}
	}
	for _, port := range ports {
		if slices.ContainsFunc(balancer.Services, func(service hcloud.LoadBalancerService) bool { return same(service, port) }) {
			continue
		}
		err = cmp.Or(err, wait(c.cloud.LoadBalancer.AddService(ctx, balancer, hcloud.LoadBalancerAddServiceOpts{
			Protocol: hcloud.LoadBalancerServiceProtocolTCP, ListenPort: new(int(port.Port)), DestinationPort: new(int(port.NodePort)),
			Proxyprotocol: new(false), HealthCheck: &hcloud.LoadBalancerAddServiceOptsHealthCheck{
				Protocol: hcloud.LoadBalancerServiceProtocolTCP, Port: new(int(port.NodePort)),
				Interval: new(15 * time.Second), Timeout: new(10 * time.Second), Retries: new(3),
			},
		})))
	}
	return err
}

func (c *cloudController) syncTargets(ctx context.Context, balancer *hcloud.LoadBalancer, wanted []int64) (err error) {
	wait := c.waiter(ctx)

	var present []int64
	for _, target := range balancer.Targets {
		if target.Server == nil {
			continue
		}
		if present = append(present, target.Server.Server.ID); !slices.Contains(wanted, target.Server.Server.ID) {
			err = cmp.Or(err, wait(c.cloud.LoadBalancer.RemoveServerTarget(ctx, balancer, target.Server.Server)))
		}
	}
	for _, id := range wanted[:min(len(wanted), balancer.LoadBalancerType.MaxTargets)] {
		if !slices.Contains(present, id) {
			err = cmp.Or(err, wait(c.cloud.LoadBalancer.AddServerTarget(ctx, balancer, hcloud.LoadBalancerAddServerTargetOpts{
				Server: &hcloud.Server{ID: id}, UsePrivateIP: &c.privateIP,
			})))
		}
	}
	return err
}

// removeBalancer leaves one that is protected.
func (c *cloudController) removeBalancer(ctx context.Context, service *corev1.Service) error {
	balancer, err := c.balancerOf(ctx, service)
	if err == nil && balancer != nil && !balancer.Protection.Delete {
		_, _, err = c.cloud.LoadBalancer.DeleteWithResult(ctx, balancer)
	}
	if err != nil {
		return err
	}
	service.Finalizers = filter(service.Finalizers, func(name string) bool { return name != cleanupFinalizer })
	_, err = c.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return err
}

// waiter makes a function that takes a call's results and waits for its action.
func (p *process) waiter(ctx context.Context) func(*hcloud.Action, *hcloud.Response, error) error {
	return func(action *hcloud.Action, _ *hcloud.Response, err error) error {
		if err != nil {
			return err
		}
		return p.cloud.Action.WaitFor(ctx, action)
	}
}
