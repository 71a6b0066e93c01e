package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/removed"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
	"github.com/talos-native/pulumi-talos-native/provider/resources"
)

// autoscaledServer is what is known of every server that the autoscaler makes.
// Nobody dials one, so its config can only be judged beforehand.
var autoscaledServer = &cluster.Machine{Hardware: cluster.Hardware{
	Installer: cluster.Installer{Platform: platform},
	Links:     []cluster.Link{{Name: "eth0", Physical: true}, {Name: "eth1", Physical: true}},
}}

// checkPoolSettings refuses a config with which no autoscaled server would join.
// It only warns of a fault that the pool has already, so that it can be updated.
func checkPoolSettings(ctx context.Context, req autoscalerRequest) error {
	faults, warnings := poolFaults(ctx, req.Inputs)
	var held []string
	if len(faults) > 0 && req.OldInputs.Get("workerPools").IsSet() {
		held, _ = poolFaults(ctx, req.OldInputs)
	}
	var errs []error
	for _, fault := range faults {
		if slices.Contains(held, fault) {
			warnings = append(warnings, fault)
		} else {
			errs = append(errs, errors.New(fault))
		}
	}
	for _, warning := range warnings {
		inferx.Log(ctx).Warn(warning)
	}
	return errors.Join(errs...)
}

// poolFaults leaves out what cannot be rendered yet. The cluster's own check reports the rest.
func poolFaults(ctx context.Context, in inferx.Input) (faults, warnings []string) {
	spec := resources.ReadSettings(ctx, in).Spec
	if spec.TalosVersion.IsZero() || spec.KubernetesVersion.IsZero() {
		return nil, nil
	}
	// A record that is not known yet has no pins.
	record, _ := cluster.DecodeRecord(in.Get("record").TextOr("{}"))
	for _, p := range readWorkerPools(in.Get("workerPools"), in.Get("location").TextOr("")) {
		if !p.Autoscaled {
			continue
		}
		spec.Nodes = map[string]cluster.Node{p.Name: p.template}
		renderer, err := render.New(spec, pki.Placeholder())
		if err != nil {
			continue
		}
		config, err := renderer.Render(cluster.Rendering{
			Node: p.Name, ClusterName: cmp.Or(spec.Name, "cluster"), Contract: record.Pins.Contract,
			Endpoint: cmp.Or(spec.KubernetesEndpoint, cluster.Endpoint("192.0.2.1", cluster.KubernetesPort)),
		})
		if err != nil {
			continue
		}
		ofPool := func(texts []string) (lines []string) {
			for _, text := range texts {
				lines = append(lines, fmt.Sprintf("The servers of pool %s: %s", p.Name, text))
			}
			return lines
		}
		machine := *autoscaledServer
		if p.Private {
			machine.Links = machine.Links[:1]
		}
		verdict := settings.Judge(settings.Case{Want: config, Machine: &machine})
		for _, argument := range config.Arguments {
			if removal, gone := removed.Argument(argument, spec.KubernetesVersion); gone {
				verdict.Refusals = append(verdict.Refusals, removal.Words(argument, config.Hides(argument.Path))+" would not start. Take it out of the patch that sets it.")
			}
		}
		faults, warnings = append(faults, ofPool(verdict.Refusals)...), append(warnings, ofPool(verdict.Standing)...)
	}
	return faults, warnings
}
