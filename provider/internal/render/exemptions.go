package render

import "slices"

// dropRepeatedExemptions lists each PodSecurity exemption once. A patch's list is
// added to the generated one, which has kube-system, and the API server does not
// start with a repeat. It comes after all patches, which may count a list's items.
func (d *draft) dropRepeatedExemptions() {
	for _, plugin := range orZero(d.main.ClusterConfig.APIServerConfig).AdmissionControlConfig {
		if plugin == nil || plugin.PluginName != "PodSecurity" {
			continue
		}
		exemptions, _ := plugin.PluginConfiguration.Object["exemptions"].(map[string]any)
		for key, value := range exemptions {
			list, isList := value.([]any)
			if !isList {
				continue
			}
			seen := map[string]bool{}
			exemptions[key] = slices.DeleteFunc(list, func(item any) bool {
				name, isText := item.(string)
				repeated := isText && seen[name]
				seen[name] = true
				return repeated
			})
		}
	}
}
