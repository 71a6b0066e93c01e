package health

import (
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// BootCondition is False if the machine's boot has stopped below its services.
func BootCondition(machine *cluster.Machine) Condition {
	switch failure := machine.BootFailure; {
	case failure.Volume != "":
		return fails("VolumeFailed", quoting(fmt.Sprintf("its volume %s has failed", failure.Volume), failure.Words)).lastingIf(failure.Lasting)
	case failure.Task != "":
		return fails("BootStopped", quoting(fmt.Sprintf("its boot has stopped, since %s failed", failure.Task), failure.Words)).lastingIf(failure.Lasting)
	}
	return holds("Booting")
}

// ServiceCondition names the lowest layer that keeps a Talos service from being healthy.
func ServiceCondition(name string, machine *cluster.Machine) Condition {
	switch service, boot := machine.Services[name], BootCondition(machine); {
	case service.Healthy:
		return holds("Healthy")
	case boot.Status == False && !service.Running():
		return boot
	case service.LacksImage:
		return fails("PullFailed", quoting(fmt.Sprintf("its %s's image cannot be pulled", name), service.Detail)).lastingIf(true)
	case service.Crashed:
		return fails("ServiceCrashed", quoting(fmt.Sprintf("its %s service has crashed", name), service.Detail)).lastingIf(service.Refuses)
	case service.Running():
		return fails("ServiceUnhealthy", describeService(name, service))
	default:
		return fails("ServiceNotRunning", describeService(name, service))
	}
}

func describeService(name string, service cluster.Service) string {
	state := strings.ToLower(service.State)
	switch {
	case state == "":
		return fmt.Sprintf("its %s service has not started", name)
	case service.Running():
		state = "running but not healthy"
	case state == "failed" || state == "finished":
		state = "stopped"
	}
	return quoting(fmt.Sprintf("its %s service is %s", name, state), service.Detail)
}

// quoting adds the node's own words, if it has any.
func quoting(finding, words string) string {
	if words == "" {
		return finding
	}
	return finding + " (" + words + ")"
}
