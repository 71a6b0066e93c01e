package sim

import (
	"context"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
)

// Status is the simulator seen from outside. `talos-sim status` prints it.
type Status struct {
	Machines []MachineStatus `json:"machines"`
	// EtcdMembers are sorted names, learners included. A member that was added
	// but never started has an empty name.
	EtcdMembers []string `json:"etcdMembers"`
	// EtcdLearners are those of EtcdMembers that do not vote.
	EtcdLearners []string `json:"etcdLearners"`
	// KubernetesNodes are sorted names: the last known, while the API is down.
	KubernetesNodes []string `json:"kubernetesNodes"`
	// Connections counts what the Talos and Kubernetes ports have accepted from
	// anything but the simulator itself.
	Connections int `json:"connections"`
	// Violations describe the dangerous things that clients did.
	Violations []string `json:"violations"`
	// Cloud lists what a fake cloud holds: names, by kind. See ReportCloud.
	Cloud map[string][]string `json:"cloud"`
}

// A Stage is a coarse view of what a machine is doing.
type Stage string

// The stages. Booting covers every transition: install, boot, upgrade, reset.
// A control plane stays in it until its etcd is healthy.
const (
	StageMaintenance Stage = "maintenance"
	StageBooting     Stage = "booting"
	StageRunning     Stage = "running"
	StageOff         Stage = "off"
)

// MachineStatus is one machine seen from outside.
type MachineStatus struct {
	// Address is where it answers now, or last did.
	Address  string `json:"address"`
	Stage    Stage  `json:"stage"`
	Hostname string `json:"hostname"`
	// Role is "controlplane" or "worker", and empty while it has no config.
	Role         string `json:"role"`
	TalosVersion string `json:"talosVersion"`
	// Boots starts at 1.
	Boots int `json:"boots"`

	// Hung is true after Hang. Stage is then "off".
	Hung bool `json:"hung,omitempty"`
	// MachineID is Talos's node identity, which lives on the STATE partition.
	MachineID  string `json:"machineId,omitempty"`
	Schematic  string `json:"schematic,omitempty"`
	Platform   string `json:"platform"`
	SystemDisk string `json:"systemDisk,omitempty"`
	// Ready is true when it runs and Talos reports no unmet condition.
	Ready bool `json:"ready"`
	// EtcdHealthy is the verdict of the etcd service's last health check.
	EtcdHealthy bool `json:"etcdHealthy,omitempty"`
	// VIP is the shared address that it holds.
	VIP string `json:"vip,omitempty"`
	// Encrypted lists the system volumes that are.
	Encrypted []string `json:"encrypted,omitempty"`
	// KernelArgs are those of machine.install.extraKernelArgs that it runs with.
	KernelArgs string `json:"kernelArgs,omitempty"`
	// NotInForce names the settings of its active config that wait for a boot.
	NotInForce []string `json:"notInForce,omitempty"`
}

// Status looks at everything. It opens no counted connection.
func (s *Simulator) Status() Status {
	status := Status{
		Machines: []MachineStatus{}, EtcdMembers: []string{}, EtcdLearners: []string{}, KubernetesNodes: []string{},
		Connections: s.Connections(), Violations: s.Violations(), Cloud: map[string][]string{},
	}

	s.mu.Lock()
	for _, m := range s.machines {
		status.Machines = append(status.Machines, m.status())
	}
	clusters, cloud := slices.Clone(s.clusters), s.cloud
	for _, c := range clusters {
		for _, member := range c.members() {
			status.EtcdMembers = append(status.EtcdMembers, member.Name)
			if member.Learner {
				status.EtcdLearners = append(status.EtcdLearners, member.Name)
			}
		}
	}
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
	defer cancel()
	for _, c := range clusters {
		status.KubernetesNodes = append(status.KubernetesNodes, c.nodeNames(ctx)...)
	}
	if cloud != nil {
		status.Cloud = cloud()
	}

	slices.Sort(status.EtcdMembers)
	slices.Sort(status.EtcdLearners)
	slices.Sort(status.KubernetesNodes)
	return status
}

// Connections is Status().Connections.
func (s *Simulator) Connections() int { return s.network.Connections() }

// ReportCloud names the source of Status().Cloud.
func (s *Simulator) ReportCloud(holdings func() map[string][]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cloud = holdings
}

// Status looks at one machine. It is cheap enough to poll.
func (m *Machine) Status() MachineStatus { return read(m.sim, m.status) }

func (m *Machine) status() MachineStatus {
	status := MachineStatus{
		Address: m.address.String(), Stage: StageBooting, Hostname: m.hostname,
		TalosVersion: m.image.version.tag, Schematic: m.image.schematic, Platform: m.image.platform,
		Boots: m.boots, Hung: m.hung, MachineID: m.disk.identity, SystemDisk: m.disk.device,
	}
	status.Encrypted, status.KernelArgs = m.disk.encrypted(), m.image.kernelArgs
	if cfg := m.config(); cfg != nil {
		status.Role = cfg.Machine().Type().String()
	}

	b := m.boot
	switch {
	case !m.powered:
		status.Stage = StageOff
	case b == nil:
	case b.stage == runtime.MachineStageMaintenance && b.apid != nil && b.config == nil:
		status.Stage = StageMaintenance
	case b.stage == runtime.MachineStageRunning:
		status.Stage, status.Ready = StageRunning, len(b.unmetConditions()) == 0
	}
	if b != nil {
		status.EtcdHealthy, status.NotInForce = b.healthy(serviceEtcd), b.notInForce()
		if b.vip.IsValid() {
			status.VIP = b.vip.String()
		}
	}
	return status
}
