package machine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Preview says in words what Up will do, from the record alone. previous is the
// config that the last inputs gave, or nil. The text is empty if there is
// nothing to do.
func Preview(spec Spec, record Record, previous *cluster.Config) (string, error) {
	if record.Satisfies(spec) {
		return "", nil
	}
	name := nameOf(spec)
	var steps, changes []string
	switch {
	case record.ConfigHash == "" || record.InstanceID != spec.InstanceID:
		steps = append(steps, fmt.Sprintf("configure the machine at %s as a %s, after checking who answers there", spec.Address, spec.Config.Role.Noun()))
	case record.holds(spec):
		steps = append(steps, fmt.Sprintf("check %s at %s", name, spec.Address))
	case record.ConfigHash == spec.Config.Hash:
		steps = append(steps, "drop the config that is staged on "+name)
	case previous == nil || previous.Hash != record.ConfigHash:
		steps = append(steps, describeChange(spec.Mode, name, ", if the change needs that"))
	case previous.Role != spec.Config.Role && record.Address == spec.Address:
		return "", fmt.Errorf("the machine at %s is the %s %s, and would be sent a %s's config. Correct machineConfig; to change a machine's role, reset it and run `pulumi refresh` first",
			spec.Address, previous.Role.Noun(), record.Hostname, spec.Config.Role.Noun())
	default:
		change := rebootsFor(recordedChange(spec, record, previous))
		var why string
		if len(change.Reboot) > 0 {
			if spec.Mode == NoReboot || spec.Mode == Try {
				return "", errors.New(rebootRefusal(spec.Mode, change.Reboot))
			}
			why = ", for " + strings.Join(change.Reboot, ", ")
		}
		steps, changes = append(steps, describeChange(spec.Mode, name, why)), change.Lines
	}
	if len(spec.ControlPlanes) > 0 && !record.Bootstrapped {
		steps = append(steps, fmt.Sprintf("bootstrap etcd on %s once every control plane is configured, unless the cluster turns out to exist", spec.ControlPlanes[0]))
	}
	text := "`pulumi up` will:\n  - " + strings.Join(steps, "\n  - ")
	if len(changes) > 0 {
		text += "\nConfig changes on " + name + ":\n  " + strings.Join(changes, "\n  ")
	}
	return text, nil
}

// describeChange words a change of config. why is empty if it needs no reboot.
func describeChange(mode Mode, name, why string) string {
	switch {
	case mode == Staged:
		return fmt.Sprintf("stage the config on %s, to take effect at its next boot", name)
	case mode == Try:
		return fmt.Sprintf("try the config on %s, and keep it if the machine still answers", name)
	case mode == Reboot:
		return fmt.Sprintf("apply the config to %s and reboot it, with no drain", name)
	case mode == Auto && why != "":
		return fmt.Sprintf("apply the config to %s and reboot it, with no drain%s", name, why)
	}
	return fmt.Sprintf("apply the config to %s, with no reboot", name)
}
