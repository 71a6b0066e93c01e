package resources

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/machine"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

const defaultApplyTimeout = 10 * time.Minute

// readApply reads the inputs of MachineConfigApply. What is unknown or faulty
// is left zero.
func readApply(in inferx.Input) machine.Spec {
	talosconfig := inferx.Parse(in.Get("talosconfig"), pki.ParseTalosconfig)
	spec := machine.Spec{
		Client: talosconfig.Client, Endpoints: talosconfig.Endpoints, Config: readMachineConfig(in),
		Mode:               cmp.Or(machine.Mode(readEnum[ApplyMode](in.Get("mode"))), machine.Auto),
		Address:            inferx.Parse(in.Get("address"), cluster.ParseAddress),
		MaintenanceAddress: inferx.Parse(in.Get("maintenanceAddress"), cluster.ParseAddress),
		MAC:                inferx.Parse(in.Get("macAddress"), parseMAC),
		InstanceID:         in.Get("instanceId").TextOr(""),
		Timeout:            cmp.Or(inferx.Parse(in.Get("timeout"), parseDuration), defaultApplyTimeout),
	}
	for _, item := range in.Get("bootstrap").Get("controlPlanes").Items() {
		spec.ControlPlanes = append(spec.ControlPlanes, inferx.Parse(item, cluster.ParseAddress))
	}
	slices.SortFunc(spec.ControlPlanes, func(a, b cluster.Address) int { return strings.Compare(a.String(), b.String()) })
	spec.ControlPlanes = slices.Compact(spec.ControlPlanes)
	return spec
}

func readOnDestroy(in inferx.Input) cluster.OnDestroy {
	return cmp.Or(cluster.OnDestroy(readEnum[OnDestroy](in.Get("onDestroy"))), cluster.Leave)
}

// readMachineConfig gives the patched config, or nil while a part of it is unknown.
func readMachineConfig(in inferx.Input) *cluster.Config {
	patches := readPatches(in.Get("patches"))
	text, known := in.Get("machineConfig").Text()
	if !known || in.Get("patches").HasUnknown() {
		for _, patch := range patches {
			failRendering(in, render.CheckPatch(patch))
		}
		return nil
	}
	config, err := render.Apply([]byte(text), patches)
	failRendering(in, err)
	return config
}

// checkApply is readApply, and also records the faults between inputs. They are
// not held against inputs in state, which must stay destroyable.
func checkApply(in inferx.Input) machine.Spec {
	spec := readApply(in)
	readOnDestroy(in)
	if spec.Config != nil && spec.Client.Cert != nil {
		if err := machine.CheckAccess(spec.Client, spec.Config); err != nil {
			in.Get("talosconfig").Failf("%v", err)
		}
	}
	listed := in.Get("bootstrap").Get("controlPlanes")
	switch {
	case !listed.IsSet() || in.Get("bootstrap").IsUnknown():
	case spec.Config != nil && spec.Config.Role != cluster.ControlPlane:
		in.Get("bootstrap").Failf("machineConfig is a worker's, and etcd runs on control planes; set bootstrap on one of those")
	case !listed.HasUnknown() && !spec.Address.IsZero() && !slices.Contains(spec.ControlPlanes, spec.Address):
		listed.Failf("it lacks this machine's address %s; list every control plane, so that none with etcd data is overlooked", in.Get("address").Quoted())
	}
	return spec
}

// applyFingerprint covers the inputs that a later refresh or destroy reads from
// state, however they were spelled.
func applyFingerprint(spec machine.Spec) string {
	var hash string
	if spec.Config != nil {
		hash = spec.Config.Hash
	}
	return digestOf([]any{spec.Client, hash, spec.Address, spec.Timeout})
}

// withValuesHidden keeps a diff to its paths. A machineConfig is one secret,
// and nothing tells which of its values came from a secret patch.
func withValuesHidden(config *cluster.Config) *cluster.Config {
	hidden := *config
	hidden.Hidden = []string{render.Everything}
	return &hidden
}
