package resources

import (
	"context"
	"fmt"
	"sync"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// MachineConfigApply is the resource that keeps one config on one machine.
func MachineConfigApply() infer.InferredResource {
	return inferx.Resource[MachineConfigApplyArgs, MachineConfigApplyState](inferx.Meta{
		Token: "index:MachineConfigApply",
		Description: "Keeps one config on one machine, for programs that order the work themselves. It checks who answers before it writes, and reads back what it applied. " +
			"Unlike `Cluster` it neither drains a node nor guards etcd's quorum, so chain the control planes with `dependsOn`. A preview opens no connection.",
	}, &applyResource{})
}

type (
	applyRequest  = inferx.Request[MachineConfigApplyState]
	applyResponse = inferx.Response[MachineConfigApplyState]
)

type applyResource struct {
	// taken holds the machine IDs that this update has configured. A renamed or
	// replaced resource is created before its predecessor is deleted, and with no
	// mark on the machine nothing else keeps that delete from wiping it.
	taken sync.Map
}

func (*applyResource) Check(ctx context.Context, in inferx.Input) {
	if config := checkApply(in).Config; config != nil {
		warn(ctx, render.FirewallWarnings(map[string]*cluster.Config{"this machine": config}, render.Peers{}))
	}
	warn(ctx, render.Warnings(readPatches(in.Get("patches"))))
}

func (*applyResource) Diff(ctx context.Context, req applyRequest) bool {
	before, after := readApply(req.OldInputs), readApply(req.Inputs)
	if after.Config == nil || !req.State.record().Satisfies(after) || applyFingerprint(before) != applyFingerprint(after) ||
		req.State.OnDestroy != string(readOnDestroy(req.Inputs)) || placeIsSecret(req.Inputs) != placeIsSecret(req.OldInputs) {
		return true
	}
	// No update follows that would say this. A config that the machine has is never refused.
	warnings, _ := machine.PreviewSettings(after, req.State.record(), before.Config)
	warn(ctx, warnings)
	return false
}

func (r *applyResource) Create(ctx context.Context, req applyRequest) (applyResponse, error) {
	return r.Update(ctx, req)
}

func (r *applyResource) Update(ctx context.Context, req applyRequest) (applyResponse, error) {
	spec, record := checkApply(req.Inputs), req.State.record()
	if err := req.Inputs.Faults().Err(); err != nil {
		return applyResponse{}, err
	}
	if req.Preview {
		return previewApply(ctx, req, spec)
	}
	result, err := machine.Up(ctx, machineEnvOf(ctx), spec, record)
	if result.Record.MachineID != "" {
		r.taken.Store(result.Record.MachineID, true)
	}
	// A failed update keeps its old inputs, and onDestroy must be changeable on
	// a machine that will never answer again.
	onDestroy := readOnDestroy(req.Inputs)
	if exists := req.State.OnDestroy != ""; err != nil && !result.Changed && (!exists || req.State.OnDestroy == string(onDestroy)) {
		return applyResponse{}, err
	}
	return applyResponseOf(result.Record, spec.Config, onDestroy), inferx.Partial(err)
}

func (*applyResource) Read(ctx context.Context, req applyRequest) (applyResponse, error) {
	spec := readApply(req.Inputs)
	record, err := machine.Refresh(ctx, machineEnvOf(ctx), spec, req.State.record())
	return applyResponseOf(record, spec.Config, cluster.OnDestroy(req.State.OnDestroy)), err
}

func (r *applyResource) Delete(ctx context.Context, req applyRequest) error {
	if cluster.OnDestroy(req.State.OnDestroy) != cluster.Reset {
		return nil
	}
	if _, taken := r.taken.Load(req.State.MachineID); taken {
		inferx.Log(ctx).Warn(fmt.Sprintf("%s is not reset: another resource has just taken the machine over.", req.State.Hostname))
		return nil
	}
	return machine.Reset(ctx, machineEnvOf(ctx), readApply(req.Inputs), req.State.record())
}

func previewApply(ctx context.Context, req applyRequest, spec machine.Spec) (applyResponse, error) {
	previous, record := readApply(req.OldInputs).Config, req.State.record()
	if spec.Config != nil && (record.ConfigHash == "" || !req.Inputs.Get("instanceId").IsUnknown()) {
		warnings, err := machine.PreviewSettings(spec, record, previous)
		if err != nil {
			return applyResponse{}, err
		}
		warn(ctx, warnings)
	}
	if req.Inputs.HasUnknown() {
		var unknown []string
		for name, input := range req.Inputs.Entries() {
			if input.HasUnknown() {
				unknown = append(unknown, name)
			}
		}
		subject := "the machine"
		if !spec.Address.IsZero() && !req.Inputs.Get("address").HasSecret() {
			subject += " at " + spec.Address.String()
		}
		inferx.Log(ctx).Info(fmt.Sprintf("`pulumi up` will bring %s to its config, once these inputs are known: %s", subject, health.List(unknown)))
		return applyResponse{}, nil
	}
	if previous != nil && req.OldInputs.Get("machineConfig").TextOr("") != req.Inputs.Get("machineConfig").TextOr("") {
		previous = withValuesHidden(previous)
	}
	text, err := machine.Preview(spec, record, previous)
	if err != nil {
		return applyResponse{}, err
	}
	if text == "" {
		return applyResponseOf(record, spec.Config, readOnDestroy(req.Inputs)), nil
	}
	inferx.Log(ctx).Info(fold(text))
	return applyResponse{}, nil
}

func placeIsSecret(in inferx.Input) [2]bool {
	return [2]bool{in.Get("address").HasSecret(), in.Get("instanceId").HasSecret()}
}

func machineEnvOf(ctx context.Context) machine.Env {
	return machine.Env{Dial: configOf(ctx).dial, Report: inferx.Log(ctx)}
}
