package render

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// argumentsOf reads the flags, feature gates and admission plugins of the
// components that a config runs.
func argumentsOf(t tree, config *cluster.Config) (found []cluster.Argument) {
	controlPlane := config.Role == cluster.ControlPlane
	for _, section := range []struct {
		component cluster.Component
		at        path
		runs      bool
	}{
		{cluster.APIServer, pathOf("cluster", "apiServer"), controlPlane},
		{cluster.ControllerManager, pathOf("cluster", "controllerManager"), controlPlane && !isTrue(t.text("machine", "controlPlane", "controllerManager", "disabled"))},
		{cluster.Scheduler, pathOf("cluster", "scheduler"), controlPlane && !isTrue(t.text("machine", "controlPlane", "scheduler", "disabled"))},
		{cluster.Proxy, pathOf("cluster", "proxy"), config.HasProxy},
		{cluster.Kubelet, pathOf("machine", "kubelet"), true},
	} {
		at := section.at.with(keyStep("extraArgs"))
		flags, _ := t.at(at.keys()...).(tree)
		for _, flag := range slices.Sorted(maps.Keys(flags)) {
			if section.runs {
				found = append(found, argumentsIn(section.component, at.with(keyStep(flag)).String(), flag, flags[flag])...)
			}
		}
	}
	at := pathOf("machine", "kubelet", "extraConfig", "featureGates")
	gates, _ := t.at(at.keys()...).(tree)
	for _, gate := range slices.Sorted(maps.Keys(gates)) {
		found = append(found, cluster.Argument{
			Component: cluster.Kubelet, Kind: cluster.FeatureGate, Name: gate, Enabled: isTrue(gates.text(gate)), Path: at.with(keyStep(gate)).String(),
		})
	}
	return found
}

// argumentsIn gives a flag, and the gates or plugins that it lists.
func argumentsIn(component cluster.Component, at, flag string, value any) []cluster.Argument {
	// Kubernetes reads an underscore in a flag as a dash.
	flag = strings.ReplaceAll(flag, "_", "-")
	found := []cluster.Argument{{Component: component, Kind: cluster.Flag, Name: flag, Path: at}}
	switch flag {
	case "feature-gates":
		for _, item := range listed(value) {
			name, text, _ := strings.Cut(item, "=")
			enabled, _ := strconv.ParseBool(strings.TrimSpace(text))
			name = strings.TrimPrefix(strings.TrimSpace(name), "kube:")
			found = append(found, cluster.Argument{Component: component, Kind: cluster.FeatureGate, Name: name, Enabled: enabled, Path: at})
		}
	case "enable-admission-plugins", "disable-admission-plugins":
		for _, name := range listed(value) {
			found = append(found, cluster.Argument{Component: component, Kind: cluster.AdmissionPlugin, Name: strings.TrimSpace(name), Path: at})
		}
	}
	return found
}

// listed splits a flag's value, or each of several, at its commas.
func listed(value any) (items []string) {
	switch value := value.(type) {
	case scalar:
		return strings.Split(value.text, ",")
	case []any:
		for _, each := range value {
			items = append(items, listed(each)...)
		}
	}
	return items
}
