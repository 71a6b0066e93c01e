package hetzner_test

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

const (
	system          = metav1.NamespaceSystem
	managerImage    = "docker.io/hetznercloud/hcloud-cloud-controller-manager:"
	autoscalerImage = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.35.2"
	externalCloud   = `{cluster: {externalCloudProvider: {enabled: true}, discovery: {enabled: true}, coreDNS: {disabled: true}}}`
)

// cloudCluster is one control plane behind a load balancer, set up by hand.
type cloudCluster struct {
	project

	kube     kubernetes.Interface
	balancer *hcloud.LoadBalancer
}

func newCloudCluster(t *testing.T) cloudCluster {
	p := on(t, hetznertest.Start(t, hetzner.Options{Speed: 600}))
	network, snapshot := p.network("net"), p.AddSnapshot(hetzner.Snapshot{Labels: map[string]string{"os": "talos"}})

	created := got(p.api.LoadBalancer.Create(p.ctx, hcloud.LoadBalancerCreateOpts{
		Name: "api", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, NetworkZone: "eu-central", Network: network,
		Targets: []hcloud.LoadBalancerCreateOptsTarget{{
			Type: "label_selector", LabelSelector: hcloud.LoadBalancerCreateOptsTargetLabelSelector{Selector: "role=cp"}, UsePrivateIP: new(true),
		}},
		Services: []hcloud.LoadBalancerCreateOptsService{{
			Protocol: "tcp", ListenPort: new(6443), DestinationPort: new(6443), Proxyprotocol: new(false),
			HealthCheck: &hcloud.LoadBalancerCreateOptsServiceHealthCheck{
				Protocol: "tcp", Port: new(6443), Interval: new(3 * time.Second), Timeout: new(time.Second), Retries: new(1),
			},
		}},
	}))
	p.Await(created.Action)

	talos := p.Sim.NewCluster(created.LoadBalancer.PrivateNet[0].IP.String())
	p.AddServer(hcloud.ServerCreateOpts{
		Name: "cp", Image: &hcloud.Image{ID: snapshot}, Labels: map[string]string{"role": "cp"}, Networks: []*hcloud.Network{network},
		UserData: string(talos.ControlPlane("cp", externalCloud)),
	})
	talos.Bootstrap(p.Machine("cp"))
	c := cloudCluster{project: p, kube: p.Sim.Kubernetes(), balancer: created.LoadBalancer}

	worker := talos.Worker("unused", externalCloud, `{machine: {nodeLabels: {pool: burst}}}`, `{apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}`)
	config, err := json.Marshal(map[string]any{
		"imagesForArch": map[string]string{"amd64": "os=talos"},
		"nodeConfigs":   map[string]any{"burst": map[string]any{"cloudInit": string(worker), "labels": map[string]string{"pool": "burst"}}},
	})
	require.NoError(t, err)

	c.Sim.WaitForReady()
	c.made(c.kube.CoreV1().Secrets(system).Create(c.ctx, &corev1.Secret{
		ObjectMeta: named("hcloud"), StringData: map[string]string{"token": hetzner.SecondToken, "config": string(config)},
	}, metav1.CreateOptions{}))
	c.made(c.kube.CoreV1().ServiceAccounts(system).Create(c.ctx, &corev1.ServiceAccount{ObjectMeta: named("controller")}, metav1.CreateOptions{}))
	return c
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (c cloudCluster) made(_ any, err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

// deploy creates or replaces a Deployment.
func (c cloudCluster) deploy(namespace, name string, replicas int32, pod corev1.PodTemplateSpec) {
	pod.Labels = map[string]string{"app": name}
	deployment := &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod,
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
	}}
	deployments := c.kube.AppsV1().Deployments(namespace)
	if _, err := deployments.Create(c.ctx, deployment, metav1.CreateOptions{}); err != nil {
		c.made(deployments.Update(c.ctx, deployment, metav1.UpdateOptions{}))
	}
}

func (c cloudCluster) deployController(name, image string, args ...string) {
	token := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "hcloud"}, Key: "token"}

	c.deploy(system, name, 1, corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		ServiceAccountName: "controller", NodeName: "cp",
		Volumes: []corev1.Volume{{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "hcloud"}}}},
		Containers: []corev1.Container{{
			Name: name, Image: image, Command: []string{"/" + name}, Args: args,
			VolumeMounts: []corev1.VolumeMount{{Name: "secret", MountPath: "/secret"}},
			Env: []corev1.EnvVar{
				{Name: "HCLOUD_TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: token}},
				{Name: "HCLOUD_NETWORK", Value: "net"},
				{Name: "HCLOUD_CLUSTER_CONFIG_FILE", Value: "/secret/config"},
				{Name: "HCLOUD_LOAD_BALANCERS_LOCATION", Value: "nbg1"},
			},
		}},
	}})
}

func (c cloudCluster) deployManager(version string) {
	c.deployController("manager", managerImage+version, "--cloud-provider=hcloud")
}

func (c cloudCluster) deployAutoscaler(low, high int, args ...string) {
	c.deployController("autoscaler", autoscalerImage, append(args, "--cloud-provider=hetzner", fmt.Sprintf("--nodes=%d:%d:cx23:fsn1:burst", low, high))...)
}

func (c cloudCluster) grantRights() {
	c.made(c.kube.RbacV1().ClusterRoleBindings().Create(c.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("controller"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: system, Name: "controller"}},
	}, metav1.CreateOptions{}))
}

func (c cloudCluster) awaitCrash(message string) {
	c.t.Helper()
	c.Sim.WaitFor("a pod to crash with "+message, func() bool {
		pods, _ := c.kube.CoreV1().Pods(system).List(c.ctx, metav1.ListOptions{LabelSelector: "app"})
		return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
				return status.State.Waiting != nil && strings.Contains(status.State.Waiting.Message, message)
			})
		})
	})
}

func (c cloudCluster) awaitStatus(parts ...string) {
	c.t.Helper()
	c.Sim.WaitFor(fmt.Sprint("the autoscaler to report ", parts), func() bool {
		status, err := c.kube.CoreV1().ConfigMaps(system).Get(c.ctx, "cluster-autoscaler-status", metav1.GetOptions{})
		return err == nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(status.Data["status"], part) })
	})
}

// burst lists the autoscaled servers.
func (c cloudCluster) burst() []string {
	return slices.DeleteFunc(c.Holdings()["servers"], func(name string) bool { return !strings.HasPrefix(name, "burst-") })
}

func (c cloudCluster) awaitBurst(size int) {
	c.t.Helper()
	c.Sim.WaitFor(fmt.Sprint(size, " autoscaled servers"), func() bool { return len(c.burst()) == size })
}

// work runs pods that each need more than half of an autoscaled server.
func (c cloudCluster) work(replicas int32) {
	c.deploy("default", "work", replicas, corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		NodeSelector: map[string]string{"pool": "burst"},
		Containers: []corev1.Container{{Name: "work", Image: "work", Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m")},
		}}},
	}})
}

func TestTheControllersActOnWhatWasDeployed(t *testing.T) {
	t.Parallel()
	c := newCloudCluster(t)

	for _, address := range []net.IP{c.balancer.PublicNet.IPv4.IP, c.balancer.PrivateNet[0].IP} {
		require.Equal(t, "kube-apiserver", c.greeting(address.String()+":6443"))
	}
	health := got(c.api.LoadBalancer.GetByID(c.ctx, c.balancer.ID)).Targets[0].Targets[0].HealthStatus
	require.EqualValues(t, "healthy", health[0].Status)

	t.Log("a controller that could not start crashes")
	c.deployManager("v1.29.0")
	c.deployAutoscaler(0, 2, "--enforce-node-group-min-size")
	c.awaitCrash("panic")
	c.awaitCrash("is forbidden")
	require.Empty(t, c.node("cp").Spec.ProviderID)

	t.Log("the manager initializes Nodes")
	c.grantRights()
	c.deployManager("v1.35.0")
	c.Sim.WaitFor("the Node to be initialized", func() bool { return c.node("cp").Spec.ProviderID != "" })
	require.Equal(t, fmt.Sprint("hcloud://", c.Server("cp").ID), c.node("cp").Spec.ProviderID)
	require.Equal(t, "cx23", c.node("cp").Labels[corev1.LabelInstanceTypeStable])

	t.Log("pending pods grow the pool, up to its maximum")
	c.awaitStatus("autoscalerStatus: Running", "maxSize: 2")
	require.Empty(t, c.burst())
	c.work(3)
	c.Sim.WaitFor("two pods to run", func() bool {
		work, err := c.kube.AppsV1().Deployments("default").Get(c.ctx, "work", metav1.GetOptions{})
		return err == nil && work.Status.ReadyReplicas == 2
	})
	require.Len(t, c.burst(), 2)

	t.Log("a Service gets a load balancer, for as long as it exists")
	services := c.kube.CoreV1().Services("default")
	c.made(services.Create(c.ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"load-balancer.hetzner.cloud/name": "web"}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{}))
	c.Sim.WaitFor("the Service's address", func() bool {
		web, err := services.Get(c.ctx, "web", metav1.GetOptions{})
		return err == nil && len(web.Status.LoadBalancer.Ingress) > 0
	})
	web := got(c.api.LoadBalancer.GetByName(c.ctx, "web"))
	require.Contains(t, web.Labels, "hcloud-ccm/service-uid")
	require.Len(t, web.PrivateNet, 1)
	require.Len(t, web.Targets, 2, "control planes are excluded")
	require.NoError(t, services.Delete(c.ctx, "web", metav1.DeleteOptions{}))
	c.Sim.WaitFor("the load balancer to go", func() bool { return len(c.Holdings()["loadBalancers"]) == 1 })

	t.Log("an idle server goes, but a pod with no controller keeps its own")
	kept := c.burst()[0]
	c.made(c.kube.CoreV1().Pods("default").Create(c.ctx, &corev1.Pod{
		ObjectMeta: named("bare"), Spec: corev1.PodSpec{NodeName: kept, Containers: []corev1.Container{{Name: "bare", Image: "bare"}}},
	}, metav1.CreateOptions{}))
	c.work(0)
	c.awaitBurst(1)
	c.awaitStatus("cloudProviderTarget: 1")
	require.Equal(t, []string{kept}, c.burst())
	require.Empty(t, simtest.Taints(c.node(kept)))

	require.NoError(t, c.kube.CoreV1().Pods("default").Delete(c.ctx, "bare", metav1.DeleteOptions{}))
	c.awaitBurst(0)
	c.Sim.RequireNoViolations()
}

func (c cloudCluster) node(name string) *corev1.Node {
	node, err := c.kube.CoreV1().Nodes().Get(c.ctx, name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return node
}
