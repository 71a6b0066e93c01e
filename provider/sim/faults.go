package sim

import (
	"context"
	"fmt"
)

// A Fault is something wrong with one machine. It lasts across reboots and
// wipes, until it is cleared or the machine is swapped.
type Fault string

const (
	// TimeUnsynced makes Bootstrap answer "time is not in sync yet", and holds
	// etcd, the kubelet and trustd at "Waiting for time sync".
	TimeUnsynced Fault = "time-unsynced"
	// EtcdWaitsForTimeSync holds only etcd there, so Bootstrap is accepted and
	// then nothing happens. It does not stop a member that already runs.
	EtcdWaitsForTimeSync Fault = "etcd-waits-for-time-sync"
	// EtcdNeverJoins keeps a control plane with no etcd data in "Preparing".
	EtcdNeverJoins Fault = "etcd-never-joins"
	// EtcdGivesUpJoining ends its join at once, as Talos does after 30 minutes. The
	// service has then failed, and only a reboot or a bootstrap starts it again.
	EtcdGivesUpJoining Fault = "etcd-gives-up-joining"
	// EtcdPullFails fails the service in the same way before it looks at its data,
	// so that a Bootstrap is accepted and comes to nothing.
	EtcdPullFails Fault = "etcd-pull-fails"
	// EtcdStaysLearner lets it join, but never promotes it.
	EtcdStaysLearner Fault = "etcd-stays-learner"
	// EtcdCrashLoop stops the member, and fails each restart. Its API server
	// goes down with it.
	EtcdCrashLoop Fault = "etcd-crash-loop"
	// EtcdSlow holds every call that Talos makes to its own member for a client,
	// as when that is starved of CPU. The member keeps its leader.
	EtcdSlow Fault = "etcd-slow"

	// APIServerDown crashes this control plane's API server pod, which closes
	// its port.
	APIServerDown Fault = "api-server-down"
	// APIServerUnready fails its readiness check, as while it starts. Its pod
	// stays Ready, since Talos gives it no probe.
	APIServerUnready Fault = "api-server-unready"
	// StaticPodsNotFetched keeps the old static pods running after a change, as
	// a kubelet does for up to 20 seconds.
	StaticPodsNotFetched Fault = "static-pods-not-fetched"
	// KubeletStopped stops the kubelet. Pods run on, and the lease goes stale.
	KubeletStopped Fault = "kubelet-stopped"
	// KubeletNeverRegisters leaves the kubelet healthy, but away from the API.
	KubeletNeverRegisters Fault = "kubelet-never-registers"

	// ImagePullFails has every registry answer that there is no such image. Like
	// the next three, it spares the images that the machine holds.
	ImagePullFails Fault = "image-pull-fails"
	// RegistryDenies has every registry answer 401.
	RegistryDenies Fault = "registry-denies"
	// RegistryUnreachable keeps the name of every registry from resolving.
	RegistryUnreachable Fault = "registry-unreachable"
	// ImagePullStalls holds every pull halfway.
	ImagePullStalls Fault = "image-pull-stalls"
	// InstallFails makes the installer exit with an error during a first install,
	// after which the machine is back in maintenance mode.
	InstallFails Fault = "install-fails"
	// KexecHangs freezes the machine at a reboot or an upgrade that skips the firmware.
	KexecHangs Fault = "kexec-hangs"
	// UpgradeFails makes the installer exit with an error during an upgrade.
	UpgradeFails Fault = "upgrade-fails"
	// UpgradeRollsBack lets an upgrade install, but the new version fails to
	// boot and the machine comes back on the old one.
	UpgradeRollsBack Fault = "upgrade-rolls-back"
	// DeadMetadataRoute has the private network's DHCP route the cloud's metadata service
	// into a dead end. Hetzner's cloud controller manager then cannot start on the machine.
	DeadMetadataRoute Fault = "dead-metadata-route"
	// NeverBoots leaves the machine dark after its next reboot.
	NeverBoots Fault = "never-boots"
)

// Inject puts faults in force. What they stop is down when it returns.
func (m *Machine) Inject(faults ...Fault) {
	m.update(func() {
		for _, fault := range faults {
			m.faults[fault] = true
		}
	})
	m.await(m.sim.ctx, func() bool {
		b := m.boot
		if b == nil {
			return true
		}
		etcdLingers := m.faults[EtcdCrashLoop] && b.member != nil
		kubeletLingers := m.faults[KubeletStopped] && b.healthy(serviceKubelet)
		apiServerLingers := m.faults[APIServerDown] && b.kubeAPI != nil
		return !etcdLingers && !kubeletLingers && !apiServerLingers
	})
}

// Clear lifts faults. The machine recovers by itself, as far as Talos would.
func (m *Machine) Clear(faults ...Fault) {
	m.update(func() {
		for _, fault := range faults {
			delete(m.faults, fault)
		}
	})
}

// CutOffWhen takes the machine off the network for as long as its active
// config satisfies bad. It stands in for the mistakes that the simulator cannot
// judge, such as a wrong gateway or MTU. bad must not call the simulator.
func (m *Machine) CutOffWhen(bad func(config []byte) bool) {
	m.update(func() { m.badConfig = bad })
}

// An Alarm is one of etcd's.
type Alarm string

// The alarms that etcd knows.
const (
	AlarmNoSpace Alarm = "NOSPACE"
	AlarmCorrupt Alarm = "CORRUPT"
)

// RaiseEtcdAlarm raises a real alarm for this machine's member. etcd then
// refuses writes until someone calls EtcdAlarmDisarm.
func (m *Machine) RaiseEtcdAlarm(ctx context.Context, alarm Alarm) error {
	member := read(m.sim, m.runningMember)
	if member == nil {
		return fmt.Errorf("raise %s on %s: etcd is not running", alarm, m.Address())
	}
	return member.RaiseAlarm(ctx, string(alarm))
}
