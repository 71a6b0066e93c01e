package hetzner

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// ClusterArgs are the inputs of Cluster.
type ClusterArgs struct {
	resources.Settings
	Cloud
	KubernetesEndpoint *string `pulumi:"kubernetesEndpoint,optional"`
	KubeconfigEndpoint *string `pulumi:"kubeconfigEndpoint,optional"`
	Schematic          *string `pulumi:"schematic,optional"`
	Platform           *string `pulumi:"platform,optional"`
	SecureBoot         *bool   `pulumi:"secureBoot,optional"`

	OnDestroy *resources.OnDestroy `pulumi:"onDestroy,optional"`
}

// Annotate describes the inputs that mean something else in a cloud.
func (c *ClusterArgs) Annotate(a infer.Annotator) {
	a.Describe(&c.KubernetesEndpoint, "Where nodes reach the Kubernetes API: a URL, or a bare host for port 6443. "+
		"Defaults to the load balancer's private address. Changing it updates every node's config; service account tokens stay valid.")
	a.Describe(&c.KubeconfigEndpoint, "Where users reach the Kubernetes API: a URL, or a bare host for port 6443. It is added to the API's certificate. "+
		"Defaults to the control planes' `sharedIp`, else to the load balancer's public address, or to the first control plane's if it has none; with private `access`, to the load balancer's private address. "+
		"Changing it updates the control planes' configs and the `kubeconfig`.")
	a.Describe(&c.Schematic, "The ID of the Image Factory schematic to install, which fixes the system extensions. "+
		"Defaults to plain Talos, or to what `snapshotId` holds. Changing it builds a new snapshot, and upgrades and reboots the nodes in turn.")
	a.Describe(&c.Platform, "The Talos platform. Defaults to `hcloud`. Changing it is an error.")
	a.Describe(&c.SecureBoot, "Whether to use SecureBoot, which Hetzner Cloud does not offer. Defaults to false. Changing it is an error.")
	a.Describe(&c.OnDestroy, "What a destroy does: `reset` deletes all that the cluster has in the cloud but its volumes, and `leave` keeps everything, running and billing. "+
		"Defaults to `reset`. Changing it changes no server, and needs a `pulumi up` before the destroy.")
}

// Cloud are the inputs that only a cluster on Hetzner has.
type Cloud struct {
	Location               string                          `pulumi:"location"`
	ControlPlane           ControlPlane                    `pulumi:"controlPlane"`
	WorkerPools            map[string]WorkerPool           `pulumi:"workerPools,optional"`
	Access                 *string                         `pulumi:"access,optional"`
	Firewall               *FirewallSettings               `pulumi:"firewall,optional"`
	LoadBalancer           *LoadBalancerSettings           `pulumi:"loadBalancer,optional"`
	Network                *NetworkSettings                `pulumi:"network,optional"`
	NAT                    *NATSettings                    `pulumi:"nat,optional"`
	Autoscaler             *AutoscalerSettings             `pulumi:"autoscaler,optional"`
	CloudControllerManager *CloudControllerManagerSettings `pulumi:"cloudControllerManager,optional"`
	CSI                    *CSISettings                    `pulumi:"csi,optional"`
	DNSServers             []string                        `pulumi:"dnsServers,optional"`
	SnapshotID             *string                         `pulumi:"snapshotId,optional"`
	ClusterToken           *string                         `pulumi:"clusterToken,optional" provider:"secret"`
}

// The descriptions of the inputs that a child takes as they are.
const (
	describeLocation = "The cluster's Hetzner location, such as `fsn1`. Required. " +
		"Changing it, within one network zone, rolls each pool that has no `locations`; the load balancer and the floating IPs stay where they are."
	describeAccess = "Which of a server's addresses the provider dials: `public`, or `private` if Pulumi runs in the network or has a `proxy` there. " +
		"A server with `publicIp` false is always dialled at its private one. Defaults to `public`. Changing it updates the firewall, the load balancer and the nodes' addresses."
	describeFirewall = "The firewall on every server's public side, in force before the first boot. Required, unless `access` is private. Changing it updates the rules in place."
	describeBalancer = "The load balancer of the Kubernetes API. Defaults to an `lb11` with round robin. Changing it updates the load balancer in place."
	describeScaler   = "Settings of the cluster autoscaler, which runs if a pool has `autoscale`. Defaults to the autoscaler's own. Changing it restarts the autoscaler, and with it its timers."
	describeManager  = "Settings of Hetzner's cloud controller manager. Defaults to running it. Changing it restarts or removes it."
	describeSnapshot = "The ID of a Talos snapshot of your own for new servers to boot. It is never deleted. " +
		"Defaults to one that the provider builds. Changing it replaces no server."
	describeToken = "The API token that the cloud controller manager, the volume driver and the autoscaler get, in a Secret in `kube-system`. It must be of the same project. " +
		"Defaults to `hcloudToken`. Changing it restarts them."
	describeAutoscaled = "Each autoscaled pool with its servers, and why each is still there, as of the last update or refresh."
)

// Annotate describes the inputs.
func (c *Cloud) Annotate(a infer.Annotator) {
	a.Describe(&c.Location, describeLocation)
	a.Describe(&c.ControlPlane, "The pool of control planes. Required. Changing it adds, removes or rolls them, one at a time and with etcd's quorum kept.")
	a.Describe(&c.WorkerPools, "The pools of workers, by name: lower-case letters, digits and `-`, but not `cp`. Names go into those of servers, so they are never secret. "+
		"Defaults to none. Changing it creates the servers of an added pool, and drains and deletes those of a removed one.")
	a.Describe(&c.Access, describeAccess)
	a.Describe(&c.Firewall, describeFirewall)
	a.Describe(&c.LoadBalancer, describeBalancer)
	a.Describe(&c.Network, "The private network of the servers. Defaults to a new one, `10.0.0.0/16`. It is write-once: changing it is an error.")
	a.Describe(&c.NAT, "The way to the internet for pools with `publicIp` false. Required if there is one. Changing it moves the network's default route.")
	a.Describe(&c.Autoscaler, describeScaler)
	a.Describe(&c.CloudControllerManager, describeManager)
	a.Describe(&c.CSI, describeCSI)
	a.Describe(&c.DNSServers, "The IP addresses of the nodes' DNS servers. Defaults to Hetzner's. Changing them updates each node's config, with no reboot.")
	a.Describe(&c.SnapshotID, describeSnapshot)
	a.Describe(&c.ClusterToken, describeToken)
}

// ClusterOutputs are the outputs of Cluster.
type ClusterOutputs struct {
	resources.ClusterOutputs
	Servers         map[string]ServerInfo     `pulumi:"servers" state:"omit"`
	NetworkID       string                    `pulumi:"networkId"`
	AutoscaledPools map[string]AutoscaledPool `pulumi:"autoscaledPools" state:"omit"`
	NATAddress      string                    `pulumi:"natAddress,optional"`
	SharedIP        string                    `pulumi:"sharedIp,optional"`
}

// Annotate describes the outputs.
func (c *ClusterOutputs) Annotate(a infer.Annotator) {
	a.Describe(&c.Servers, "The servers of the pools that have a `count`, by name, which is also that of the node.")
	a.Describe(&c.NetworkID, "The ID of the cluster's network.")
	a.Describe(&c.NATAddress, "The public address of the gateway, if the provider runs one.")
	a.Describe(&c.SharedIP, "The address that the control planes share, if they have `sharedIp`.")
	a.Describe(&c.AutoscaledPools, describeAutoscaled+" After a `pulumi refresh` it follows on the next `pulumi up`.")
}

// ServerInfo is one server of a pool with a count.
type ServerInfo struct {
	ServerID       string `pulumi:"serverId"`
	Pool           string `pulumi:"pool"`
	Index          int    `pulumi:"index"`
	ServerType     string `pulumi:"serverType"`
	Location       string `pulumi:"location"`
	PublicAddress  string `pulumi:"publicAddress"`
	PrivateAddress string `pulumi:"privateAddress"`
	FloatingIP     string `pulumi:"floatingIp,optional"`
}

// Annotate describes a server.
func (s *ServerInfo) Annotate(a infer.Annotator) {
	a.Describe(&s, "One server of a pool that has a `count`.")
	a.Describe(&s.ServerID, "Its ID at Hetzner.")
	a.Describe(&s.Pool, "Its pool, which is `cp` for a control plane.")
	a.Describe(&s.Index, "Its number in the pool, from 1, as `exclude` takes it.")
	a.Describe(&s.ServerType, "Its server type.")
	a.Describe(&s.Location, "Its location.")
	a.Describe(&s.PublicAddress, "Its public IPv4 address, or empty.")
	a.Describe(&s.PrivateAddress, "Its address in the cluster's network.")
	a.Describe(&s.FloatingIP, "Its floating IP, if its pool has them.")
}
