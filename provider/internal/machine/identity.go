package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

// places lists where the machine may answer.
func places(spec Spec, record Record) []cluster.Address {
	var addresses []cluster.Address
	for _, address := range []cluster.Address{spec.Address, record.Address, spec.MaintenanceAddress} {
		if !address.IsZero() && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// recorded finds the machine on record, or gives nil.
func recorded(spec Spec, record Record, snapshot cluster.Snapshot) *cluster.Machine {
	for _, address := range places(spec, record) {
		if machine := snapshot.At(address); machine.ID != "" && machine.ID == record.MachineID {
			return machine
		}
	}
	return nil
}

// locate finds the machine that is meant. Whoever answers at the address is.
func (r *run) locate(snapshot cluster.Snapshot) *cluster.Machine {
	there := snapshot.At(r.spec.Address)
	if there.Presence != cluster.Silent {
		return there
	}
	if old := recorded(r.spec, r.record, snapshot); old != nil && !r.newInstance() {
		return old
	}
	if r.spec.MaintenanceAddress.IsZero() {
		return there
	}
	// A lease passes on to the next blank machine once ours has left it.
	waiting := snapshot.At(r.spec.MaintenanceAddress)
	expected := r.record.MachineID == "" || r.record.ConfigHash == "" || r.newInstance() || r.spec.MAC != "" && slices.Contains(waiting.MACs, r.spec.MAC)
	switch {
	case r.configured != nil && waiting.Presence == cluster.Blank && !slices.Equal(waiting.MACs, r.configured.MACs):
	case waiting.Presence == cluster.Blank && expected:
		return waiting
	case waiting.Config != nil && waiting.Config.Hash == r.spec.Config.Hash && r.configured != nil:
		return waiting
	}
	return there
}

func (r *run) newInstance() bool { return r.spec.InstanceID != r.record.InstanceID }

// objection says why the config must not be sent to the machine, or is empty.
func (r *run) objection(machine *cluster.Machine, snapshot cluster.Snapshot) string {
	want := r.spec.Config
	known := machine.ID != "" && machine.ID == r.record.MachineID
	if known && machine.Config != nil && machine.Config.Role != want.Role {
		return fmt.Sprintf("the machine at %s is the %s %s, and would be sent a %s's config. Correct machineConfig; to change a machine's role, reset it first",
			machine.Address, machine.Config.Role.Noun(), machine.Hostname, want.Role.Noun())
	}
	if reason := inventory.Mismatch(want.Role, r.spec.MAC, machine); reason != "" {
		return reason
	}
	if machine.Config != nil && machine.Config.Mark.Owner != "" && machine.Config.Mark.Owner != want.Mark.Owner {
		return fmt.Sprintf("the machine at %s is the node %s of a Cluster resource, which would undo this config. Correct the address, or patch the node in that Cluster. "+
			"If that resource is gone, first remove the node's %s* annotations with `talosctl edit machineconfig`",
			machine.Address, cmp.Or(machine.Config.Mark.Node, machine.Hostname), cluster.AnnotationPrefix)
	}
	if known || machine.Presence == cluster.Silent {
		return ""
	}
	if old := recorded(r.spec, r.record, snapshot); old != nil && !r.newInstance() {
		return fmt.Sprintf("another machine answers at %s, but %s, the one on record, still runs at %s. Correct the address; to move on to the other machine, change instanceId",
			machine.Address, old.Hostname, old.Address)
	}
	if machine.Presence == cluster.Blank {
		return cmp.Or(r.meantForControlPlane(), missingDisk(want, machine))
	}
	return r.takeoverObjection(machine)
}

// meantForControlPlane finds a worker's config that is aimed at a control plane
// which is still blank. The machine cannot say what it is to become, but the
// config and the talosconfig can.
func (r *run) meantForControlPlane() string {
	spec := r.spec
	if spec.Config.Role != cluster.Worker || spec.MAC != "" {
		return ""
	}
	var evidence string
	switch {
	case spec.Address == cluster.Address{Host: cluster.EndpointHost(spec.Config.Endpoint)}:
		evidence = "the config's own Kubernetes endpoint"
	case slices.Contains(spec.Endpoints, spec.Address):
		evidence = "one of the talosconfig's endpoints"
	default:
		return ""
	}
	return fmt.Sprintf("%s is %s, so it should be a control plane, and it would be sent the config of the worker %s. "+
		"Give the worker's own address; if this machine really is the worker, prove it with macAddress",
		spec.Address, evidence, cmp.Or(spec.Config.Hostname, "that this resource declares"))
}

// takeoverObjection judges a configured machine of the right cluster and role
// that is not the one on record.
func (r *run) takeoverObjection(machine *cluster.Machine) string {
	have, want := machine.Config, r.spec.Config
	if have == nil {
		return ""
	}
	if r.spec.MAC != "" && len(machine.MACs) > 0 {
		if slices.Contains(machine.MACs, r.spec.MAC) {
			return ""
		}
		return fmt.Sprintf("the machine at %s is %s, with the MAC address %s, not %s. Correct the address or macAddress",
			machine.Address, machine.Hostname, strings.Join(machine.MACs, " and "), r.spec.MAC)
	}
	const remedy = "Correct the address; if this is the machine you mean, prove it with macAddress"
	switch {
	case have.Hash == want.Hash:
		return ""
	case have.Hostname != want.Hostname && (want.Hostname == "" || machine.Hostname != want.Hostname):
		return fmt.Sprintf("the machine at %s is %s, and would be sent the config of %s. %s", machine.Address, machine.Hostname, cmp.Or(want.Hostname, "a machine with no fixed name"), remedy)
	case want.Hostname == "" && r.record.MachineID != "" && !r.newInstance():
		return fmt.Sprintf("the machine at %s is %s, not %s, the one on record. %s", machine.Address, machine.Hostname, r.record.Hostname, remedy)
	}
	return ""
}

// missingDisk finds the installation that would fail. Talos accepts a config
// with a wrong disk, and says so only on its console.
func missingDisk(config *cluster.Config, machine *cluster.Machine) string {
	if machine.SystemDisk != "" {
		return ""
	}
	var listing []string
	found := config.InstallDisk == ""
	for _, disk := range machine.Disks {
		found = found || disk.Path == config.InstallDisk || slices.Contains(disk.Links, config.InstallDisk)
		if disk.Installable {
			listing = append(listing, fmt.Sprintf("%s (%s)", disk.Path, disk.Summary))
		}
	}
	remedy := fmt.Sprintf("It has %s. Set the node's installDisk in getMachineConfig, or machine.install.disk in a patch; that disk is overwritten",
		cmp.Or(strings.Join(listing, ", "), "no disk that Talos can be installed on"))
	switch {
	case config.NeedsDisk:
		return fmt.Sprintf("the machine at %s has yet to install Talos, and the config names no disk. %s", machine.Address, remedy)
	case !found:
		return fmt.Sprintf("the machine at %s has no disk %s. %s", machine.Address, config.InstallDisk, remedy)
	}
	return ""
}
