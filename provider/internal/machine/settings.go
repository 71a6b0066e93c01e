package machine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
	"github.com/talos-native/pulumi-talos-native/provider/internal/settings"
)

// settingsCase is the declared config on a machine that runs have, or nil if it is blank.
func settingsCase(spec Spec, have *cluster.Config, machine *cluster.Machine) settings.Case {
	c := settings.Case{
		Have: have, Want: spec.Config, Machine: machine,
		Wipe: "reset the machine, which wipes STATE and EPHEMERAL, and run `pulumi refresh`",
		Move: "move Talos: erase that disk, boot an ISO and run `pulumi refresh`",
	}
	// With a private address the kubelet has subnets of its own, and the node may be dialled at any other.
	if len(spec.Config.Settings.KubeletUses) == 0 {
		c.Host = spec.Address.Host
	}
	return c
}

// rebootsFor is the change to the declared config, with every reason for a reboot.
func rebootsFor(c settings.Case) cluster.Change {
	return settings.Reboots(c, render.Diff(c.Have, c.Want))
}

// unfit says why the config must not be sent to a machine that answers, or is empty.
func unfit(c settings.Case, mode Mode) string {
	reasons := settings.Judge(c).Refusals
	if len(reasons) == 0 && c.Have != nil && c.Have.Hash != c.Want.Hash {
		var cause string
		switch needed := len(rebootsFor(c).Reboot) > 0; {
		case mode == Reboot || mode == Auto && needed:
			cause = settings.Unbootable(c, c.Want)
		case mode == Staged:
			cause = settings.Locked(c)
		}
		if cause != "" {
			reasons = []string{"the change needs a reboot, but " + cause}
		}
	}
	return strings.TrimSuffix(strings.Join(reasons, "\n"), ".")
}

func (r *run) unfit(machine *cluster.Machine) string {
	if config := r.spec.Config; config.TooNewFor(machine.Talos) {
		return fmt.Sprintf("it runs Talos %s, which cannot read %s. Upgrade it to Talos 1.14 or boot it from such an image, or take that out of the config",
			machine.Talos, health.List(config.Newer))
	}
	return unfit(settingsCase(r.spec, machine.Config, machine), r.spec.Mode)
}

// standingOn words the faults of the declared config that a machine has already.
func standingOn(spec Spec, machine *cluster.Machine, restarted bool) []string {
	if spec.Config == nil {
		return nil
	}
	c := settingsCase(spec, machine.Config, machine)
	c.Restarted = restarted
	return warningsOf(spec, settings.Verdict{Standing: settings.Judge(c).Standing})
}

// recordedCase is the declared config on the machine as state has it. It reports
// false if the config that the machine runs is not known.
func recordedCase(spec Spec, record Record, previous *cluster.Config) (settings.Case, bool) {
	switch {
	case record.ConfigHash == "" || record.InstanceID != spec.InstanceID:
		// It may turn out to run the config already, but that cannot be counted on.
		return settingsCase(spec, nil, &cluster.Machine{}), true
	case record.ConfigHash == spec.Config.Hash:
		previous = spec.Config
	case previous == nil || previous.Hash != record.ConfigHash || record.Address != spec.Address:
		return settings.Case{}, false
	}
	return recordedChange(spec, record, previous), true
}

func recordedChange(spec Spec, record Record, previous *cluster.Config) settings.Case {
	c := settingsCase(spec, previous, &cluster.Machine{
		Hostname: record.Hostname, Hardware: cluster.Hardware{Talos: record.Talos, SystemDisk: cmp.Or(record.Deviation.SystemDisk, previous.InstallDisk)},
	})
	c.Recorded = record.Deviation
	return c
}

// PreviewSettings refuses what would stop the machine, from the record alone, and
// gives the warnings. It needs no input but the config.
func PreviewSettings(spec Spec, record Record, previous *cluster.Config) (warnings []string, err error) {
	c, known := recordedCase(spec, record, previous)
	if !known {
		return nil, nil
	}
	if reason := unfit(c, spec.Mode); reason != "" {
		return nil, errors.New(nameOf(spec) + ": " + reason)
	}
	verdict := settings.Judge(c)
	if newer := spec.Config.Newer; len(newer) > 0 && record.ConfigHash != spec.Config.Hash {
		verdict.Notices = append(verdict.Notices, "only Talos 1.14 can validate "+health.List(newer)+", which the machine does when it is sent the config. An older Talos is sent nothing.")
	}
	return warningsOf(spec, verdict), nil
}

func warningsOf(spec Spec, verdict settings.Verdict) (warnings []string) {
	for _, text := range append(verdict.Standing, verdict.Notices...) {
		warnings = append(warnings, nameOf(spec)+": "+text)
	}
	return warnings
}
