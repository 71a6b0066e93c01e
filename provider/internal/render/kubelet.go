package render

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
)

// kubeletProblems reads machine.kubelet.extraConfig as the node will. Talos does
// so only after it has accepted the config, and then starts no kubelet.
func (d *draft) kubeletProblems() []string {
	settings := orZero(d.main.MachineConfig.MachineKubelet).KubeletExtraConfig.Object
	var problems []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		var parsed kubeletconfig.KubeletConfiguration
		err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(map[string]any{key: settings[key]}, &parsed, true)
		if err == nil {
			continue
		}
		// The converter's own message may quote the value.
		cause := "must be " + kubeletType(key) + ", or the kubelet would not start; check its quotes and indentation"
		if runtime.IsStrictDecodingError(err) {
			cause = "has a key that the kubelet does not know, so it would not start; check its spelling"
		}
		problems = append(problems, fmt.Sprintf("machine.kubelet.extraConfig.%s %s", key, cause))
	}
	return problems
}

// kubeletType words the type of one of the kubelet's settings.
func kubeletType(key string) string {
	for field := range reflect.TypeFor[kubeletconfig.KubeletConfiguration]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != key {
			continue
		}
		switch t := indirect(field.Type); {
		case t.Name() == "Duration":
			return "a duration such as 30s"
		case t.Kind() == reflect.Map && t.Elem().Kind() != reflect.Slice:
			return "a mapping whose values are each " + expected(t.Elem())
		case t.Kind() == reflect.Map || t.Kind() == reflect.Struct || t.Kind() == reflect.Slice:
			return expected(t) + " with values of the right types"
		default:
			return expected(t)
		}
	}
	return "of another type"
}
