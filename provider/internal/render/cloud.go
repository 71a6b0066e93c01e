package render

import (
	"cmp"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// CloudSettings are the settings of a config that a cloud must agree with.
type CloudSettings struct {
	// Flannel is set if Talos installs it.
	Flannel     bool
	FlannelArgs []string
	PodSubnets  []string
	NodeLabels  map[string]string
	// SetsCloudProvider is set if the config says whether there is an external one.
	SetsCloudProvider        bool
	SchedulesOnControlPlanes bool
}

// CloudSettingsOf reads them from a rendered config.
func CloudSettingsOf(config *cluster.Config) (CloudSettings, error) {
	t, _, err := readTree(config.Data)
	if err != nil {
		return CloudSettings{}, err
	}
	texts := func(keys ...string) (list []string) {
		items, _ := t.at(keys...).([]any)
		for _, item := range items {
			value, _ := item.(scalar)
			list = append(list, value.text)
		}
		return list
	}
	cni := t.text("cluster", "network", "cni", "name")
	found := CloudSettings{
		Flannel:     cni == "" || cni == string(cluster.Flannel),
		FlannelArgs: texts("cluster", "network", "cni", "flannel", "extraArgs"),
		PodSubnets:  texts("cluster", "network", "podSubnets"),
		NodeLabels:  map[string]string{},

		SetsCloudProvider:        t.text("cluster", "externalCloudProvider", "enabled") != "",
		SchedulesOnControlPlanes: isTrue(cmp.Or(t.text(dotted(allowScheduling)...), t.text("cluster", "allowSchedulingOnMasters"))),
	}
	labels, _ := t.at("machine", "nodeLabels").(tree)
	for key := range labels {
		found.NodeLabels[key] = labels.text(key)
	}
	return found, nil
}
