package sim

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configdiff"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/talos-native/pulumi-talos-native/provider/sim/internal/apid"
)

type applyMode = machine.ApplyConfigurationRequest_Mode

const (
	applyAuto     = machine.ApplyConfigurationRequest_AUTO
	applyNoReboot = machine.ApplyConfigurationRequest_NO_REBOOT
	applyReboot   = machine.ApplyConfigurationRequest_REBOOT
	applyStaged   = machine.ApplyConfigurationRequest_STAGED
	applyTry      = machine.ApplyConfigurationRequest_TRY
)

var applySummaries = map[applyMode]string{
	applyNoReboot: "Applied configuration without a reboot",
	applyTry:      "Applied configuration without a reboot",
	applyReboot:   "Applied configuration with a reboot",
	applyStaged:   "Staged configuration to be applied after the next reboot",
}

func (a machineAPI) ApplyConfiguration(ctx context.Context, request *machine.ApplyConfigurationRequest) (*machine.ApplyConfigurationResponse, error) {
	// Before 1.12 Talos refuses neither a second call at once nor one during its reboot.
	guarded := a.image.version.minor >= 12
	if !guarded {
		a.applying.Lock()
	} else if !a.applying.TryLock() {
		return nil, status.Error(codes.FailedPrecondition, "another apply configuration is already in progress")
	}
	defer a.applying.Unlock()

	var (
		active               *machineConfig
		rebooting, installed bool
	)
	a.update(func() {
		active, rebooting, installed = a.config, a.rebootsToUse, a.m.disk.device != ""
		// Even a dry run or an invalid config keeps a config on trial for good.
		if request.GetMode() != applyTry && apid.IsAdmin(ctx) {
			a.cancelRollback()
		}
	})

	apply := a.applyConfig
	switch {
	case rebooting && guarded:
		return nil, status.Error(codes.FailedPrecondition, "configuration was already applied and node is rebooting")
	case active != nil && !apid.IsAdmin(ctx):
		return nil, apid.ErrNotAuthorized
	case active == nil && a.image.version.minor < 13:
		apply = a.applyInOldMaintenance
	}

	reply, err := apply(ctx, request, active, installed)
	if err != nil {
		return nil, err
	}
	return &machine.ApplyConfigurationResponse{Messages: []*machine.ApplyConfiguration{reply}}, nil
}

func (b *boot) applyConfig(ctx context.Context, request *machine.ApplyConfigurationRequest, active *machineConfig, installed bool) (*machine.ApplyConfiguration, error) {
	cfg, err := b.image.version.parseConfig(request.GetData())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if active != nil && !cfg.CompleteForBoot() {
		return nil, status.Error(codes.InvalidArgument, "the applied machine configuration doesn't contain v1alpha1 config")
	}
	warnings, err := b.validate(ctx, cfg, installed)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	mode, why, err := b.resolveMode(request.GetMode(), active, cfg)
	if err != nil {
		return nil, err
	}

	if request.GetDryRun() {
		var before config.Encoder
		if active != nil {
			before = active.Provider
		}
		diff, err := configdiff.DiffConfigs(before, cfg.Provider)
		return &machine.ApplyConfiguration{Mode: mode, ModeDetails: fmt.Sprintf(
			"Dry run summary:\n%s (skipped in dry-run).\nConfig diff:\n\n%s", applySummaries[mode], cmp.Or(diff, "No changes."),
		)}, err
	}

	b.console("apply config request: mode %s", strings.ToLower(request.GetMode().String()))
	timeout := constants.ConfigTryTimeout
	if request.GetTryModeTimeout() != nil {
		timeout = request.GetTryModeTimeout().AsDuration()
	}
	if cfg.CompleteForBoot() { // anything less leaves the machine in maintenance mode
		b.update(func() { b.takeConfig(cfg, mode, timeout) })
	}
	return &machine.ApplyConfiguration{Mode: mode, Warnings: warnings, ModeDetails: applySummaries[mode] + why}, nil
}

// resolveMode turns the requested mode into the one that is used. Talos 1.14
// never reboots for a config, and no longer says when it should.
func (b *boot) resolveMode(requested applyMode, active, next *machineConfig) (mode applyMode, why string, err error) {
	judgesChanges := active != nil && b.image.version.minor < 14

	switch requested {
	case applyStaged:
		return requested, "", nil
	case applyReboot:
		if active == nil {
			return applyNoReboot, "", nil
		}
		if !judgesChanges {
			return 0, "", status.Error(codes.Unimplemented, "the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead")
		}
		return requested, "", nil
	case applyAuto, applyNoReboot, applyTry:
	default:
		return 0, "", fmt.Errorf("incorrect mode '%s' specified for the apply config call", requested)
	}

	if judgesChanges {
		err = active.checkImmediate(next)
	}
	switch {
	case requested == applyAuto && err != nil:
		return applyReboot, ": " + err.Error(), nil
	case requested == applyAuto:
		return applyNoReboot, "", nil
	case err != nil:
		return 0, "", status.Error(codes.InvalidArgument, err.Error())
	}
	return requested, "", nil
}

func (b *boot) takeConfig(cfg *machineConfig, mode applyMode, tryFor time.Duration) {
	b.judgeKeys(cfg)
	if mode != applyTry {
		b.persist(cfg)
	}

	switch mode {
	case applyTry:
		b.rollBackAfter(tryFor)
		b.setConfig(cfg)
	case applyNoReboot:
		b.setConfig(cfg)
	case applyReboot:
		b.rebootsToUse = true
		b.beginReboot(byForce, true)
	}
}

// rollBackAfter returns to the config that is active now. So a second try
// returns to the first, not to what was saved.
func (b *boot) rollBackAfter(timeout time.Duration) {
	b.cancelRollback()
	if b.config == nil {
		return
	}

	var timer *time.Timer
	previous := b.config
	timer = time.AfterFunc(timeout, func() {
		b.update(func() {
			if b.rollback == timer {
				b.setConfig(previous)
			}
		})
	})
	b.rollback = timer
}

func (b *boot) cancelRollback() {
	if b.rollback != nil {
		b.rollback.Stop()
		b.rollback = nil
	}
}

// applyInOldMaintenance is the maintenance server up to Talos 1.12. It wants an install
// disk on metal even when Talos is installed.
func (b *boot) applyInOldMaintenance(ctx context.Context, request *machine.ApplyConfigurationRequest, _ *machineConfig, _ bool) (*machine.ApplyConfiguration, error) {
	if mode := request.GetMode(); mode == applyNoReboot || mode == applyStaged {
		return nil, status.Errorf(codes.Unimplemented, "apply configuration --mode='%s' is not supported in maintenance mode",
			strings.ReplaceAll(strings.ToLower(mode.String()), "_", "-"))
	}
	cfg, err := b.image.version.parseConfig(request.GetData())
	if err != nil {
		return nil, fmt.Errorf("failed to parse config: %w", err)
	}
	warnings, err := b.validate(ctx, cfg, false)
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "configuration validation failed: %s", err)
	}

	reply := &machine.ApplyConfiguration{Warnings: warnings}
	if request.GetDryRun() {
		reply.ModeDetails = "Dry run summary:\nNode is running in maintenance mode and does not have a config yet."
	} else if cfg.CompleteForBoot() {
		b.update(func() { b.takeConfig(cfg, applyNoReboot, 0) })
	}
	return reply, nil
}
