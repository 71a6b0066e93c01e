package sim

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/kube"
)

// Talos's names for its sequences.
const (
	sequenceInitialize   = "initialize"
	sequenceInstall      = "install"
	sequenceBoot         = "boot"
	sequenceReboot       = "reboot"
	sequenceShutdown     = "shutdown"
	sequenceReset        = "reset"
	sequenceUpgrade      = "upgrade"
	sequenceStageUpgrade = "stageUpgrade"
)

// yieldsTo lists, for a running sequence, those that may interrupt it.
var yieldsTo = map[string][]string{
	sequenceInitialize: {sequenceReboot},
	sequenceBoot:       {sequenceReboot, sequenceReset, sequenceUpgrade},
	sequenceReboot:     {sequenceReboot},
	sequenceReset:      {sequenceReboot},
}

var stageOf = map[string]runtime.MachineStage{
	sequenceInitialize:   runtime.MachineStageBooting,
	sequenceReboot:       runtime.MachineStageRebooting,
	sequenceShutdown:     runtime.MachineStageShuttingDown,
	sequenceReset:        runtime.MachineStageResetting,
	sequenceUpgrade:      runtime.MachineStageUpgrading,
	sequenceStageUpgrade: runtime.MachineStageUpgrading,
}

// A sequence is a long operation. A machine runs one at a time.
type sequence struct {
	name, actor string
	cancel      context.CancelFunc
	done        chan struct{}
}

type urgency bool

const (
	politely urgency = false
	byForce  urgency = true
)

// begin starts a sequence in the background, and returns its actor ID. If
// another holds the machine, only an event says so.
func (b *boot) begin(name string, urgency urgency, steps func(context.Context, *sequence) error) string {
	actor, previous := uuid.NewString(), b.sequence

	if previous != nil && urgency == politely && !slices.Contains(yieldsTo[previous.name], name) {
		b.emit(actor, sequenceFailure(name, common.Code_LOCKED, "sequence not started: locked"))
		return actor
	}
	if previous != nil {
		previous.cancel()
	}

	ctx, cancel := context.WithCancel(b.ctx)
	run := &sequence{name: name, actor: actor, cancel: cancel, done: make(chan struct{})}
	b.sequence = run
	b.emit(actor, &machine.SequenceEvent{Sequence: name, Action: machine.SequenceEvent_START})
	b.setStage(stageOf[name])

	b.tasks.Go(func() {
		defer close(run.done)
		defer cancel()

		if previous != nil {
			<-previous.done
		}
		b.conclude(ctx, run, steps(ctx, run))
	})
	return actor
}

// conclude reboots the machine after a failure, as Talos does.
func (b *boot) conclude(ctx context.Context, run *sequence, err error) {
	switch {
	case ctx.Err() != nil:
		b.update(func() {
			b.emit(run.actor, sequenceFailure(run.name, common.Code_CANCELED, "sequence failed: context canceled"))
		})
	case err != nil:
		b.update(func() {
			b.emit(run.actor, sequenceFailure(run.name, common.Code_FATAL, "sequence failed: "+err.Error()))
			b.setStage(runtime.MachineStageRebooting)
			if b.m.disk.onTrial {
				b.m.disk.revert()
			}
		})
		_ = b.shutDown(ctx, ending{reboot: run.name != sequenceShutdown})
	default:
		b.update(func() {
			b.emit(run.actor, &machine.SequenceEvent{Sequence: run.name, Action: machine.SequenceEvent_STOP})
			if b.sequence == run {
				b.sequence = nil
			}
		})
	}
}

func sequenceFailure(name string, code common.Code, message string) *machine.SequenceEvent {
	return &machine.SequenceEvent{Sequence: name, Error: &common.Error{Code: code, Message: message}}
}

// drain is Talos's own. It fails only if the Node cannot be cordoned.
func (b *boot) drain(ctx context.Context) error {
	var (
		session *kube.Session
		name    string
	)
	if read(b.m.sim, func() bool { return !b.report.Registered }) {
		return nil
	}

	cordoning, cancel := context.WithTimeout(ctx, b.delays.Drain)
	defer cancel()
	if !b.m.await(cordoning, func() bool {
		session, name = b.session(), b.nodeName()
		return session != nil && b.report.Unschedulable
	}) {
		return errors.New("task cordonAndDrainNode: failed: the node was not cordoned in time")
	}

	evicting, cancel := context.WithTimeout(ctx, b.delays.Drain)
	defer cancel()
	session.Evict(evicting, name)
	return nil
}

// stopServices takes down all but apid, and judges the client that caused it.
func (b *boot) stopServices(ctx context.Context, cause disruption) error {
	b.judgeDrain(ctx, cause)

	b.update(func() {
		b.judgeQuorum(cause)
		b.stopped = max(b.stopped, podsStopped)
	})
	b.m.await(ctx, func() bool { return b.kubeAPI == nil })

	b.update(func() {
		b.emit(b.sequence.actor, &machine.TaskEvent{Task: "stopAllServices", Action: machine.TaskEvent_START})
		b.stopped = max(b.stopped, servicesStopped)
	})
	b.m.await(ctx, func() bool { return b.member == nil })
	sleep(ctx, b.delays.Shutdown)
	return ctx.Err()
}

// ending is how a boot ends.
type ending struct {
	cause  disruption
	reboot bool // or else power off
	kexec  bool // the reboot skips the firmware
	wipe   *Wipe
}

// shutDown ends this boot. It returns only when ctx has ended, so that the
// sequence holds the machine to the last.
func (b *boot) shutDown(ctx context.Context, end ending) error {
	m := b.m

	if read(m.sim, func() bool { return b.stopped < servicesStopped }) {
		if err := b.stopServices(ctx, end.cause); err != nil {
			return err
		}
	}
	if b.delays.Linger > 0 {
		b.update(func() { b.stopped = max(b.stopped, machinedStopped) })
		sleep(ctx, b.delays.Linger)
	}
	b.update(func() { b.stopped = apidStopped })
	if !m.await(ctx, func() bool { return b.services[serviceAPID] == nil || b.services[serviceAPID].state != stateRunning }) {
		return ctx.Err()
	}

	m.sim.tasks.Go(func() {
		m.power.Lock()
		defer m.power.Unlock()
		if read(m.sim, func() bool { return m.boot != b }) {
			return
		}

		m.halt(powerCycle)
		if end.wipe != nil {
			m.erase(func() { m.apply(*end.wipe) })
		}
		if end.kexec && read(m.sim, func() bool { return m.faults[KexecHangs] }) {
			m.halt(freeze)
		} else if end.reboot {
			m.start(b.delays.Boot)
		} else {
			m.halt(powerCut)
		}
	})
	<-ctx.Done()
	return ctx.Err()
}
