package resources

import "github.com/pulumi/pulumi-go-provider/infer"

// Settings are a cluster's inputs, but for its nodes. Every kind of cluster has them.
type Settings struct {
	ConfigSettings
	LifecycleSettings
}

// ConfigSettings are the inputs that shape machine configs.
type ConfigSettings struct {
	ClusterName         *string `pulumi:"clusterName,optional"`
	TalosVersion        string  `pulumi:"talosVersion"`
	KubernetesVersion   string  `pulumi:"kubernetesVersion"`
	ConfigContract      *string `pulumi:"configContract,optional"`
	KubernetesEndpoint  *string `pulumi:"kubernetesEndpoint,optional"`
	KubeconfigEndpoint  *string `pulumi:"kubeconfigEndpoint,optional"`
	Patches             []any   `pulumi:"patches,optional"`
	ControlPlanePatches []any   `pulumi:"controlPlanePatches,optional"`
	WorkerPatches       []any   `pulumi:"workerPatches,optional"`
	Schematic           *string `pulumi:"schematic,optional"`
	Platform            *string `pulumi:"platform,optional"`
	SecureBoot          *bool   `pulumi:"secureBoot,optional"`
	InstallerImage      *string `pulumi:"installerImage,optional"`
	CNI                 *Cni    `pulumi:"cni,optional"`
	SecretsYAML         *string `pulumi:"secretsYaml,optional" provider:"secret"`
}

const patchChange = "Defaults to none. Changing them rolls the new config out, draining and rebooting a node only if the change needs a reboot."

// Annotate describes the settings.
func (s *ConfigSettings) Annotate(a infer.Annotator) {
	a.Describe(&s.ClusterName, "The cluster's name in machine configs, the kubeconfig and the talosconfig. "+
		"Defaults to the resource's name at creation. It is write-once: changing it is an error.")
	a.Describe(&s.TalosVersion, "The Talos release of every node that names no other, such as `v1.13.9`. Required. "+
		"Changing it upgrades and reboots the nodes in turn, control planes first, by at most one minor version.")
	a.Describe(&s.KubernetesVersion, "The Kubernetes release, such as `v1.36.3`, which `talosVersion` must support. Required. "+
		"Changing it upgrades the control plane and then the kubelets, with no reboot, by at most one minor version.")
	a.Describe(&s.ConfigContract, "The Talos minor version whose config defaults are generated, such as `v1.13`. "+
		"Defaults to `talosVersion` at creation, or to what adopted machines have, and then stays, so that an upgrade switches nothing on. Changing it rolls the new defaults out to every node.")
	a.Describe(&s.KubernetesEndpoint, "Where nodes reach the Kubernetes API: a URL, or a bare host for port 6443. With several control planes, give a VIP, a load balancer or a DNS name. "+
		"Defaults to the first control plane by name, until that one leaves. Changing it updates every node's config; service account tokens stay valid.")
	a.Describe(&s.KubeconfigEndpoint, "Where users reach the Kubernetes API: a URL, or a bare host for port 6443. It is added to the API's certificate. "+
		"Defaults to `kubernetesEndpoint`. Changing it updates the control planes' configs and the `kubeconfig`.")
	a.Describe(&s.Patches, "Talos config patches for every node, each a YAML string or an object: a strategic merge patch or a JSON patch. "+
		"They apply before the role's and the node's, and one node's patches may total 4 MiB. "+patchChange)
	a.Describe(&s.ControlPlanePatches, "Patches for control planes, applied after `patches`. "+patchChange)
	a.Describe(&s.WorkerPatches, "Patches for workers, applied after `patches`. "+patchChange)
	a.Describe(&s.Schematic, "The ID of the Image Factory schematic to install, which fixes the system extensions. "+
		"Defaults to what each machine runs at first contact. Changing it upgrades and reboots the nodes in turn.")
	a.Describe(&s.Platform, "The Talos platform of the Image Factory installer, such as `metal` or `nocloud`. "+
		"Defaults to what each machine runs at first contact. Changing it changes the installer image in each config, which the next upgrade installs.")
	a.Describe(&s.SecureBoot, "Whether to use the Image Factory's SecureBoot installer. "+
		"Defaults to what each machine runs at first contact. Changing it changes the installer image in each config, which the next upgrade installs.")
	a.Describe(&s.InstallerImage, "The repository of an installer image, without a tag, which `talosVersion` supplies. It stands in place of `schematic`, `platform` and `secureBoot`. "+
		"Defaults to the Image Factory's. Changing it changes the installer image in each config, which the next upgrade installs.")
	a.Describe(&s.CNI, "The pod network that Talos installs. Defaults to what the patches say, or else `flannel`. "+
		"Changing it updates the control planes' configs; it does not move running pods to another network.")
	a.Describe(&s.SecretsYAML, "The cluster's CAs and tokens: the text of a `secrets.yaml`, or of one control plane's machine config. Defaults to newly generated ones. "+
		"Changing it to another cluster's secrets is an error. Changing it to this cluster's with a newer CA or new tokens, as after `talosctl rotate-ca`, takes those over. "+
		"Removing it, or leaving it as it was before a rotation, keeps the newest.")
}

// LifecycleSettings are the inputs that say how changes are made.
type LifecycleSettings struct {
	Teardown
	WaitFor *HealthLevel `pulumi:"waitFor,optional"`
	Rollout *Rollout     `pulumi:"rollout,optional"`
	Backup  *Backup      `pulumi:"backup,optional"`
	Restore *Restore     `pulumi:"restore,optional"`

	Reinstall      *string `pulumi:"reinstall,optional"`
	PruneManifests *bool   `pulumi:"pruneManifests,optional"`
	Defragment     *string `pulumi:"defragment,optional"`
	Rotate         *Rotate `pulumi:"rotate,optional"`
}

// Annotate describes the settings.
func (s *LifecycleSettings) Annotate(a infer.Annotator) {
	a.Describe(&s.WaitFor, "The health at which `pulumi up` returns. Defaults to `ready`, or to `api` when the config has no CNI. Changing it changes no machine.")
	a.Describe(&s.Rollout, "How disruptive an update may be. Defaults to one node at a time, with reboots allowed. Changing it changes no machine, unless it allows a pending reboot.")
	a.Describe(&s.Backup, "Where to save a snapshot of etcd before each Talos or Kubernetes upgrade, a reinstall, each removal of a control plane, and a restore, and on a `schedule`. "+
		"If the snapshot before a step fails, the step is not taken. Defaults to no snapshots. Changing it changes no machine, unless `schedule` is set or removed.")
	a.Describe(&s.Restore, "Rebuilds etcd from a snapshot, once for each `id`, and only if etcd has no quorum. A new cluster starts from the snapshot. "+
		"Defaults to none. Changing it to a new `id` wipes the control planes' etcd data if there is no quorum.")
	a.Describe(&s.Rotate, "Replaces the Talos CA, the Kubernetes CA or the tokens, as after a leak. Defaults to none. Changing it replaces, on every node, each secret whose trigger has a new text.")
	a.Describe(&s.Reinstall, DescribeReinstall("every node in turn"))
	a.Describe(&s.Defragment, "Any text, such as a date. It is the way to give back the space that etcd no longer uses. Defaults to none. "+
		"Changing it to a new text defragments one etcd member at a time, the leader last, and then clears a `NOSPACE` alarm. Under that alarm it first compacts a database whose history fills it. Removing it, or giving it to a new cluster, does nothing.")
	a.Describe(&s.PruneManifests, "Whether to delete the objects that came from the config's manifests, and that it no longer holds. Namespaces, CRDs and volume claims are always kept. "+
		"Defaults to false, which names them in a warning. Changing it to true deletes those that were left.")
}

// DescribeReinstall describes the trigger reinstall, for the nodes that it covers.
func DescribeReinstall(nodes string) string {
	return "Any text, such as a date. It is the way to change what cannot change in place, such as disk encryption or the install disk. Defaults to none. " +
		"Changing it to a new text drains " + nodes + ", WIPES its system disk's data, and joins it again under its name. Removing it, or giving it to a new node, wipes nothing."
}

// Teardown are the inputs that a destroy obeys.
type Teardown struct {
	Timeouts           *Timeouts  `pulumi:"timeouts,optional"`
	OnDestroy          *OnDestroy `pulumi:"onDestroy,optional"`
	DeletionProtection *bool      `pulumi:"deletionProtection,optional"`
	Adopt              *Adopt     `pulumi:"adopt,optional"`
}

// Annotate describes the settings.
func (t *Teardown) Annotate(a infer.Annotator) {
	a.Describe(&t.Timeouts, "How long each kind of wait may last. Defaults to 5 minutes to reach a machine and 10 for the others. Changing it changes no machine.")
	a.Describe(&t.OnDestroy, "What destroying the cluster does to its machines. A live node dropped from `nodes` is always reset, or it would rejoin. "+
		"Defaults to `reset`, or to `leave` for an adopted cluster. Changing it changes no machine, and needs a `pulumi up` before the destroy.")
	a.Describe(&t.DeletionProtection, "Fail a destroy, in its preview too, and refuse an update that removes every worker or, net of joins, over half of the nodes. That holds with autoscaled nodes counted, and without. "+
		"Defaults to false. Changing it changes no machine, and needs a `pulumi up` before a destroy.")
	a.SetDefault(&t.DeletionProtection, false)
	a.Describe(&t.Adopt, "What to do with running machines that have this cluster's secrets but were not set up by this resource. "+
		"Defaults to `never`. Changing it does nothing to nodes that the cluster already owns.")
	a.SetDefault(&t.Adopt, "never")
}

// Timeouts each bound one wait.
type Timeouts struct {
	Reach  *string `pulumi:"reach,optional"`
	Boot   *string `pulumi:"boot,optional"`
	Drain  *string `pulumi:"drain,optional"`
	Health *string `pulumi:"health,optional"`
}

// Annotate describes the timeouts.
func (t *Timeouts) Annotate(a infer.Annotator) {
	a.Describe(&t, "Durations such as `90s` or `1h30m`. Each bounds one wait, not the whole update.")
	describe := func(field **string, what, fallback string) {
		a.Describe(field, "How long to wait for "+what+". Defaults to `"+fallback+"`. Changing it changes no machine.")
		a.SetDefault(field, fallback)
	}
	describe(&t.Reach, "a machine to answer at all", "5m")
	describe(&t.Boot, "a machine to come back from an install, reboot or reset", "10m")
	describe(&t.Drain, "the pods to leave a node", "10m")
	describe(&t.Health, "a node or the cluster to become healthy", "10m")
}
