package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// droppedKubeletFlags were gone by Kubernetes 1.27. There is no kubelet here to
// ask for its flags, so any other is taken as valid.
var droppedKubeletFlags = []string{"cni-bin-dir", "cni-conf-dir", "container-runtime", "docker-endpoint", "dynamic-config-dir", "network-plugin"}

// kubeletError is the last line of a kubelet that cannot start with the config, or "".
func (b *boot) kubeletError() string {
	args := b.config.Machine().Kubelet().ExtraArgs()
	problem := ""
	for _, flag := range slices.Sorted(maps.Keys(args)) {
		if slices.Contains(droppedKubeletFlags, flag) {
			problem = "unknown flag: --" + flag
		}
	}
	if value := strings.Join(args["max-pods"], ""); value != "" {
		if _, err := strconv.ParseInt(value, 0, 32); err != nil {
			problem = fmt.Sprintf(`invalid argument %q for "--max-pods" flag: %v`, value, err)
		}
	}
	if problem == "" {
		return ""
	}
	return fmt.Sprintf(`E0101 00:00:00.000000       1 run.go:72] "command failed" err=%q`, "failed to parse kubelet flag: "+problem)
}

// crash is what Talos shows of a service whose process has failed.
func (b *boot) crash(id, lastLine string) {
	b.log(id, "%s", lastLine)
	b.service(id).enter(stateWaiting,
		fmt.Sprintf("Error running Containerd(%s), going to restart forever: task %q failed: exit code 1 (last log %q)", id, id, lastLine))
}
