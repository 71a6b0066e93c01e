package resources

import "github.com/pulumi/pulumi-go-provider/infer"

// Node declares one machine. Its choices are checked strings, not enums, because
// Pulumi YAML cannot pass an enum from an output to an input.
type Node struct {
	Role               string            `pulumi:"role"`
	Address            string            `pulumi:"address"`
	MaintenanceAddress *string           `pulumi:"maintenanceAddress,optional"`
	PrivateAddress     *string           `pulumi:"privateAddress,optional"`
	Hostname           *string           `pulumi:"hostname,optional"`
	MACAddress         *string           `pulumi:"macAddress,optional"`
	InstanceID         *string           `pulumi:"instanceId,optional"`
	InstallDisk        *string           `pulumi:"installDisk,optional"`
	Schematic          *string           `pulumi:"schematic,optional"`
	Platform           *string           `pulumi:"platform,optional"`
	SecureBoot         *bool             `pulumi:"secureBoot,optional"`
	InstallerImage     *string           `pulumi:"installerImage,optional"`
	Labels             map[string]string `pulumi:"labels,optional"`
	Taints             []Taint           `pulumi:"taints,optional"`
	Patches            []any             `pulumi:"patches,optional"`
	Paused             *bool             `pulumi:"paused,optional"`
	TalosVersion       *string           `pulumi:"talosVersion,optional"`
	Reinstall          *string           `pulumi:"reinstall,optional"`
}

// Annotate describes a node.
func (n *Node) Annotate(a infer.Annotator) {
	a.Describe(&n, "One machine of a cluster.")
	a.Describe(&n.Role, "`controlplane` or `worker`. Required. Changing it is refused: drop the node in one update, and add it in the next.")
	a.Describe(&n.Address, "The lasting address of this machine's Talos API: an IP address or a DNS name, with an optional port, and never a VIP. "+
		"A configured node that cannot be dialled there is reached through a control plane. Required. "+
		"Changing it follows the same machine to its new address, or replaces the node if a blank machine answers there.")
	a.Describe(&n.MaintenanceAddress, "Where the machine answers while it is blank, such as a DHCP lease, if its first config moves it to `address`. "+
		"Defaults to `address`. Changing it on a configured node is no change.")
	a.Describe(&n.PrivateAddress, "Where the other nodes reach this one. Defaults to `address`. Changing it updates the configs that name it.")
	a.Describe(&n.Hostname, "The machine's hostname, from which Kubernetes and etcd take the node's name. "+
		"Defaults to what the patches say, or else the node's key in `nodes`. Changing it on a running node gives it another identity in Kubernetes; drop the node and add it again instead.")
	a.Describe(&n.MACAddress, "A MAC address that the blank machine must have, as proof that it is the intended one. Defaults to no check. Changing it changes no machine.")
	a.Describe(&n.InstanceID, "Any string that changes when the machine does, such as a VM's ID, so that a rebuild is noticed without a refresh. "+
		"Defaults to none. Changing it lets a blank machine replace the node.")
	a.Describe(&n.InstallDisk, "The disk to install Talos on, such as `/dev/nvme0n1`. "+
		"Defaults to what the patches say, or else the system disk or the only eligible one. Changing it moves an installed system only together with `reinstall`.")
	override := func(field any, name string) {
		a.Describe(field, "This node's `"+name+"`. Defaults to the cluster's. Changing it does to this node what changing the cluster's does to all.")
	}
	override(&n.Schematic, "schematic")
	override(&n.Platform, "platform")
	override(&n.SecureBoot, "secureBoot")
	override(&n.InstallerImage, "installerImage")
	a.Describe(&n.Labels, "Kubernetes labels of the node. Defaults to none. Changing them updates the Node, with no reboot.")
	a.Describe(&n.Taints, "Kubernetes taints of the node. Defaults to none. Changing them updates the Node, with no reboot.")
	a.Describe(&n.Patches, "Patches for this node, applied after the cluster's and the role's. "+patchChange)
	a.Describe(&n.Paused, "Do not change, replace or wait for this node, such as while it is under repair. "+
		"Defaults to false. Changing it back to false brings the node up to date.")
	a.Describe(&n.TalosVersion, "This node's Talos release, at most one minor version from the cluster's: to try a release on it first, or to hold it back. "+
		"Defaults to the cluster's. Changing it upgrades and reboots this node alone.")
	a.Describe(&n.Reinstall, DescribeReinstall("this node"))
}

// Taint is a Kubernetes node taint.
type Taint struct {
	Key    string  `pulumi:"key"`
	Value  *string `pulumi:"value,optional"`
	Effect string  `pulumi:"effect"`
}

// Annotate describes a taint.
func (t *Taint) Annotate(a infer.Annotator) {
	a.Describe(&t, "A Kubernetes node taint, which keeps off the pods that do not tolerate it.")
	a.Describe(&t.Key, "The taint's key, such as `example.com/gpu`. Required. Changing it replaces the taint on the Node.")
	a.Describe(&t.Value, "The taint's value. Defaults to empty. Changing it updates the taint on the Node.")
	a.Describe(&t.Effect, "`NoSchedule`, `PreferNoSchedule` or `NoExecute`. Required. Changing it to `NoExecute` evicts the running pods that do not tolerate it.")
}
