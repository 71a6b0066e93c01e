package resources

import (
	"encoding/json"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
)

// MachineConfigApplyArgs are the inputs of MachineConfigApply.
type MachineConfigApplyArgs struct {
	Talosconfig        string     `pulumi:"talosconfig" provider:"secret"`
	MachineConfig      string     `pulumi:"machineConfig" provider:"secret"`
	Patches            []any      `pulumi:"patches,optional"`
	Address            string     `pulumi:"address"`
	MaintenanceAddress *string    `pulumi:"maintenanceAddress,optional"`
	MACAddress         *string    `pulumi:"macAddress,optional"`
	InstanceID         *string    `pulumi:"instanceId,optional"`
	Mode               *ApplyMode `pulumi:"mode,optional"`
	OnDestroy          *OnDestroy `pulumi:"onDestroy,optional"`
	Timeout            *string    `pulumi:"timeout,optional"`
	Bootstrap          *Bootstrap `pulumi:"bootstrap,optional"`
}

// Annotate describes the inputs.
func (m *MachineConfigApplyArgs) Annotate(a infer.Annotator) {
	const applied = " applies the new config as `mode` says. It upgrades nothing: a new installer image is only recorded."
	a.Describe(&m.Talosconfig, "A talosconfig for the machine's cluster, with the role `os:admin`. Its endpoints are never dialled: only `address` is. Required. Changing it changes no machine.")
	a.Describe(&m.MachineConfig, "The complete machine config as YAML, from `getMachineConfig` or `talosctl gen config`. Required. Changing it"+applied)
	a.Describe(&m.Patches, "Talos config patches for `machineConfig`, each a YAML string or an object. Defaults to none. Changing them"+applied)
	a.Describe(&m.Address, "The lasting address of this machine's own Talos API: an IP address or a DNS name, with an optional port, and never a VIP. Required. "+
		"Changing it follows the same machine to its new address. Another machine there is refused while the earlier one answers, unless `instanceId` changes too.")
	a.Describe(&m.MaintenanceAddress, "Where the machine answers while it is blank, such as a DHCP lease, if its first config moves it to `address`. "+
		"Defaults to `address`. Changing it on a configured machine is no change.")
	a.Describe(&m.MACAddress, "A MAC address that the machine must have when it is first contacted, as proof that it is the intended one. Defaults to no check. Changing it changes no machine.")
	a.Describe(&m.InstanceID, "Any string that changes when the machine does, such as a VM's ID, so that a rebuild is noticed without a refresh. "+
		"Defaults to none. Changing it configures whichever blank machine is at `address`, and leaves the earlier one as it is.")
	a.Describe(&m.Mode, "When a changed config takes effect. A blank machine takes its first config at once in every mode. "+
		"Defaults to `auto`. Changing it changes no machine, unless a staged config is pending.")
	a.SetDefault(&m.Mode, string(machine.Auto))
	a.Describe(&m.OnDestroy, "What deleting the resource does to the machine. `reset` wipes only the machine that this resource configured, after taking it out of etcd, with no drain. "+
		"Defaults to `leave`. Changing it changes no machine, and needs a `pulumi up` before the destroy.")
	a.SetDefault(&m.OnDestroy, string(cluster.Leave))
	a.Describe(&m.Timeout, "How long a create, an update or a reset may take, such as `90s`. Defaults to `10m`. Changing it changes no machine.")
	a.SetDefault(&m.Timeout, "10m")
	a.Describe(&m.Bootstrap, "Set it on the control plane that is applied last, to start etcd if the cluster is new. Defaults to no bootstrap. Changing it does nothing once etcd has been started or seen.")
}

// Bootstrap asks for etcd to be started, once.
type Bootstrap struct {
	ControlPlanes []string `pulumi:"controlPlanes"`
}

// Annotate describes the bootstrap.
func (b *Bootstrap) Annotate(a infer.Annotator) {
	a.Describe(&b, "Starts etcd, but only if every control plane is configured, answers and holds no etcd data, and no Kubernetes API answers for the cluster.")
	a.Describe(&b.ControlPlanes, "The addresses of all the cluster's control planes, this machine's included. etcd starts on the one that sorts first. "+
		"Required. Changing it does nothing once etcd has been started or seen.")
}

// ApplyMode says when a changed config takes effect.
type ApplyMode string

// Values lists the modes.
func (ApplyMode) Values() []infer.EnumValue[ApplyMode] {
	return []infer.EnumValue[ApplyMode]{
		{Name: "Auto", Value: ApplyMode(machine.Auto), Description: "Apply at once, and reboot only if the change needs it. The node is not drained."},
		{Name: "NoReboot", Value: ApplyMode(machine.NoReboot), Description: "Apply at once, and refuse a change that needs a reboot."},
		{Name: "Reboot", Value: ApplyMode(machine.Reboot), Description: "Reboot into every changed config. The node is not drained."},
		{Name: "Staged", Value: ApplyMode(machine.Staged), Description: "Save the config for the next boot, and do not reboot. `status` is `pending` until a refresh finds it in effect."},
		{Name: "Try", Value: ApplyMode(machine.Try), Description: "Apply on trial, and keep the config only if the machine still answers five seconds later. Otherwise Talos rolls it back after a minute, and the update fails. A change that needs a reboot is refused."},
	}
}

// MachineConfigApplyState are the outputs of MachineConfigApply.
type MachineConfigApplyState struct {
	Status           string `pulumi:"status"`
	Address          string `pulumi:"address"`
	InstanceID       string `pulumi:"instanceId,optional"`
	MachineID        string `pulumi:"machineId"`
	Hostname         string `pulumi:"hostname"`
	TalosVersion     string `pulumi:"talosVersion"`
	ConfigHash       string `pulumi:"configHash"`
	StagedConfigHash string `pulumi:"stagedConfigHash,optional"`
	Deviation        string `pulumi:"deviation,optional"`
	Bootstrapped     bool   `pulumi:"bootstrapped,optional"`
	AwaitsEtcd       bool   `pulumi:"awaitsEtcd,optional"`
	Unfinished       bool   `pulumi:"unfinished,optional"`
	OnDestroy        string `pulumi:"onDestroy,optional"`
}

// Annotate describes the outputs.
func (m *MachineConfigApplyState) Annotate(a infer.Annotator) {
	a.Describe(&m.Status, "What the last update or refresh found: `applied`, `pending` (staged for the next boot), `differs` (another config, or none), or `unknown` (no answer).")
	a.Describe(&m.Address, "Where the machine last answered as configured.")
	a.Describe(&m.InstanceID, "The `instanceId` under which the machine was configured.")
	a.Describe(&m.MachineID, "Talos's identity of the installed system. A reset gives the machine a new one.")
	a.Describe(&m.Hostname, "The machine's hostname.")
	a.Describe(&m.TalosVersion, "The Talos release that the machine runs.")
	a.Describe(&m.ConfigHash, "A hash of what the running config means, as it was read back. Put it in the `triggers` of what must run again after a change.")
	a.Describe(&m.StagedConfigHash, "The hash of the config for the next boot, if that is another.")
	a.Describe(&m.Deviation, "Where the machine's disks or etcd were last seen to differ from its config, in the provider's own format. A preview reads it in the place of the machine.")
	a.Describe(&m.Bootstrapped, "True once this resource has started etcd or seen that it exists. It then never bootstraps.")
	a.Describe(&m.AwaitsEtcd, "True if the last update changed a voter of etcd and ended before it voted again.")
	a.Describe(&m.Unfinished, "True if the last update failed. The next one carries on.")
	a.Describe(&m.OnDestroy, "The `onDestroy` of the last update, even if that failed.")
}

func applyResponseOf(record machine.Record, config *cluster.Config, onDestroy cluster.OnDestroy) applyResponse {
	var deviation []byte
	if record.Deviation != (cluster.Deviation{}) {
		// Strings and booleans always encode.
		deviation, _ = json.Marshal(record.Deviation)
	}
	return applyResponse{State: MachineConfigApplyState{
		Status: string(record.Status(config)), Address: record.Address.String(), InstanceID: record.InstanceID,
		MachineID: record.MachineID, Hostname: record.Hostname, TalosVersion: record.Talos.String(),
		ConfigHash: record.ConfigHash, StagedConfigHash: record.StagedHash, Deviation: string(deviation),
		Bootstrapped: record.Bootstrapped, AwaitsEtcd: record.OwesEtcd, Unfinished: record.Unfinished, OnDestroy: string(onDestroy),
	}}
}

func (m MachineConfigApplyState) record() machine.Record {
	// What does not parse was never recorded, and stays zero.
	address, _ := cluster.ParseAddress(m.Address)
	talos, _ := cluster.ParseVersion(m.TalosVersion)
	var deviation cluster.Deviation
	_ = json.Unmarshal([]byte(m.Deviation), &deviation)
	return machine.Record{
		MachineID: m.MachineID, Address: address, InstanceID: m.InstanceID, Hostname: m.Hostname, Talos: talos,
		ConfigHash: m.ConfigHash, StagedHash: m.StagedConfigHash, Deviation: deviation, Silent: m.Status == string(machine.Unknown),
		Bootstrapped: m.Bootstrapped, OwesEtcd: m.AwaitsEtcd, Unfinished: m.Unfinished,
	}
}
