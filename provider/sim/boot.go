package sim

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/etcd"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/store"
	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/wire"
)

// bootTimeout is how long Talos waits for its services before it reboots.
const bootTimeout = 70 * time.Minute

// boot is one run of Talos on a machine: all that a power cut loses.
type boot struct {
	// These never change, and may be read without the lock.
	m        *Machine
	delays   Delays
	id       string
	hardware hardware
	image    image
	store    *store.Store
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	logs     logBook

	// Held by one call at a time; a second is refused.
	applying, upgrading sync.Mutex

	defragmenting int // calls under way

	stage      runtime.MachineStage
	sequence   *sequence
	events     []event
	lastStatus *machine.MachineStatusEvent
	services   map[string]*service

	config       *machineConfig // active; nil in maintenance mode
	persisted    *machineConfig // saved during this boot
	rollback     *time.Timer    // of a config on trial
	rebootsToUse bool           // a config was applied in reboot mode
	controlPlane bool           // by the first config; a later change of type takes a reboot
	mounted      bool           // EPHEMERAL is, so services may run
	stopped      stopLevel
	upgraded     bool                 // the installer has run
	pulled       map[storedImage]bool // in the system containerd

	network, wantedNetwork networkState
	domain                 string
	vip                    netip.Addr
	everHeld               []netip.Addr // certificates cover addresses that have gone
	tls                    *tls.Config
	apidSecrets            *secrets.APICertsSpec // what tls was made from
	apid                   *wire.Queue
	listsPeers             bool

	bootSettings

	bootstrap    *machine.BootstrapRequest
	etcdLeft     bool
	wantsPromote bool
	member       *etcd.Member

	kubeletRestarts, kubeletRun int
	kubeletConfig               *machineConfig // what the running kubelet started with
	cordon                      bool
	report                      kube.Report

	podSpecs    map[string]podSpec
	fetchedPods map[string]podSpec // podSpecs as the kubelet last saw them
	pods        map[string]kube.StaticPod
	polledPods  map[string]kube.StaticPod // pods as Talos last saw them
	kubeAPI     *wire.Port
	etcdClients *wire.Queue
	serving     servingAPI // while there is a kubeAPI
	manifests   manifestState
}

// stopLevel is how far a shutdown has come.
type stopLevel int

const (
	podsStopped stopLevel = iota + 1
	servicesStopped
	machinedStopped
	apidStopped
)

// bootTalos is the firmware's last act. A machine with nothing to boot turns off.
func (m *Machine) bootTalos() {
	refused := m.hardware.SecureBoot && !m.disk.image.signed
	if m.disk.onTrial && (refused || m.faults[UpgradeRollsBack]) {
		m.boots++
		m.disk.revert()
		refused = false
	}

	switch {
	case m.disk.device != "" && !refused:
		m.image = m.disk.image
	case m.disk.device == "" && !m.hardware.Installed:
		m.image = m.hardware.media // the ISO is still in the drive
	default:
		m.powered = false
		return
	}

	b := &boot{
		m: m, delays: m.sim.delays, id: uuid.NewString(), hardware: m.hardware, image: m.image, store: store.New(),
		services: map[string]*service{}, pulled: map[storedImage]bool{}, pods: map[string]kube.StaticPod{},
	}
	b.ctx, b.cancel = context.WithCancel(m.sim.ctx)
	m.boot = b
	m.boots++

	b.console("machined logger initialized")
	b.openState()
	b.network = b.planNetwork()
	for _, id := range []string{"machined", "containerd", "udevd"} {
		b.service(id).up()
	}

	for _, task := range []func(context.Context){b.superviseNetwork, b.superviseAPID, b.superviseCertificates} {
		b.tasks.Go(func() { task(b.ctx) })
	}
	b.begin(sequenceInitialize, politely, b.runBoot)
}

func (b *boot) setConfig(cfg *machineConfig) {
	if b.config == nil && cfg != nil {
		b.controlPlane = cfg.Machine().Type().IsControlPlane()
	}
	if b.config = cfg; cfg != nil {
		// Even a config on trial is saved to META this far.
		b.m.disk.metaKeys = cfg.keysFor(constants.StatePartitionLabel)
	}
}

// persist saves a config to STATE, or keeps it for the installer to save.
func (b *boot) persist(cfg *machineConfig) {
	b.persisted = cfg
	if b.m.disk.device != "" {
		b.m.disk.config = cfg
	}
}

func (b *boot) runBoot(ctx context.Context, run *sequence) error {
	if staged := read(b.m.sim, func() *image { return b.m.disk.staged }); staged != nil {
		b.update(func() { b.m.disk.staged = nil })
		return b.installUpgradeAndReboot(ctx, *staged, true)
	}

	if !b.acquireConfig(ctx) {
		return ctx.Err()
	}
	if read(b.m.sim, func() bool { return b.m.disk.device == "" }) {
		return b.install(ctx, run)
	}

	b.update(func() { run.name = sequenceBoot })
	if err := b.prepareDisks(ctx); err != nil {
		return err
	}
	b.update(b.startServices)

	booting, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	if !b.m.await(booting, func() bool { return len(b.servicesDown()) == 0 }) {
		return fmt.Errorf("task startAllServices: failed: %w", booting.Err())
	}
	b.update(func() {
		if b.sequence == run {
			b.setStage(runtime.MachineStageRunning)
		}
	})
	return nil
}

// acquireConfig takes the config from STATE, the platform or a client.
func (b *boot) acquireConfig(ctx context.Context) bool {
	if b.locked != nil {
		<-ctx.Done()
		return false
	}
	if len(b.hardware.UserData) > 0 && read(b.m.sim, func() bool { return b.config == nil }) {
		cfg, err := b.image.version.parseConfig(b.hardware.UserData)
		if err == nil {
			_, err = b.validate(ctx, cfg, b.hardware.Installed)
		}
		if err != nil {
			<-ctx.Done() // Talos tries the platform again for ever, with its API closed
			return false
		}
		if cfg.CompleteForBoot() {
			b.update(func() { b.setConfig(cfg); b.persist(cfg) })
		}
	}

	b.update(func() {
		if b.config == nil {
			b.setStage(runtime.MachineStageMaintenance)
		}
	})
	if !b.m.await(ctx, func() bool { return b.config != nil }) {
		return false
	}
	b.update(func() { b.setStage(runtime.MachineStageBooting) })
	return b.m.await(ctx, func() bool { return b.network.equal(b.wantedNetwork) })
}

// install writes Talos and the config to the disk. If it fails, the machine
// reboots from its ISO with no config.
func (b *boot) install(ctx context.Context, run *sequence) error {
	var cfg *machineConfig
	b.update(func() {
		cfg, run.name = b.config, sequenceInstall
		b.setStage(runtime.MachineStageInstalling)
	})
	device, installed, err := b.installToDisk(ctx, cfg)
	if err != nil {
		return err
	}

	b.update(func() {
		b.m.overwrite(device)
		installed.kernelArgs = b.extraKernelArgs()
		b.m.disk = systemDisk{device: device, image: installed, config: b.persisted}
		b.setStage(runtime.MachineStageRebooting)
	})
	return b.shutDown(ctx, ending{reboot: true})
}

func (b *boot) startServices() {
	if err := os.MkdirAll(b.m.path("/var/lib"), 0o700); err != nil {
		b.m.sim.addProblem(err)
	}
	b.mounted = true
	b.service(serviceCRI).up()

	tasks := []func(context.Context){b.superviseKubelet, b.superviseNode}
	if b.controlPlane {
		b.makeEtcdDirectory()
		tasks = append(tasks, b.superviseTrustd, b.superviseEtcd, b.pollPods, b.superviseExtraManifests, b.superviseManifests, b.superviseAccounts)
		for _, component := range components(b.config) {
			tasks = append(tasks, func(ctx context.Context) { b.superviseStaticPod(ctx, component.name) })
		}
	}
	for _, task := range tasks {
		b.tasks.Go(func() { task(b.ctx) })
	}
}

// settle works out everything that follows from the state.
func (b *boot) settle() {
	b.wantedNetwork = b.planNetwork()
	b.chooseHostname()
	b.openPorts()
	b.advertiseEtcd()
	b.renderManifests()

	b.publish()
	if b.renderStaticPods() { // they quote the versions of what was just published
		b.publish()
	}
	b.announceStatus()

	if b.m.disk.onTrial && !b.upgraded && b.stage == runtime.MachineStageRunning && len(b.unmetConditions()) == 0 {
		b.m.disk.onTrial = false
	}
}

func (b *boot) setStage(stage runtime.MachineStage) {
	b.stage = stage

	switch stage {
	case runtime.MachineStageShuttingDown, runtime.MachineStageUpgrading, runtime.MachineStageResetting:
		b.cordon = true
	case runtime.MachineStageBooting, runtime.MachineStageRunning:
		b.cordon = false
	}
}
