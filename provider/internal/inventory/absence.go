package inventory

import (
	"cmp"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// leaveMaintenance is how long a machine may still look blank after it has
// accepted its config.
const leaveMaintenance = 15 * time.Second

// AtConsole is the remedy where Talos can tell us no more.
const AtConsole = "Look at its console."

// Expected is what has been done to a machine, and so what it should show.
type Expected struct {
	// Configured is the blank machine that took its first config at ConfiguredAt,
	// and Installer words the image that it then has to pull.
	Configured   *cluster.Machine
	ConfiguredAt time.Time
	Installer    string
	// AtHome is what was seen of an install at the machine's own address, which it
	// may have only for as long as it has its config.
	AtHome cluster.FirstInstall
	// Sent is set if it was sent a config and has yet to answer with it.
	Sent bool
	// Rebooted is set if it was told to reboot, and SameBoot if it has yet to.
	Rebooted, SameBoot bool
	// Address is where it should answer by now. It is zero if anywhere will do.
	Address cluster.Address
}

// Cause is why a machine cannot be worked on.
type Cause int

// The values of a Cause.
const (
	// Present is a machine that is up, or blank and ready for its first config.
	Present Cause = iota
	InstallFailed
	// Busy answers, and is on its way up or down.
	Busy
	SilentAfterConfig
	SilentAfterReboot
	Unreachable
	// Misplaced answers at another address than its own.
	Misplaced
)

// Absence is a Cause in words.
type Absence struct {
	Cause          Cause
	Reason, Remedy string
}

// Diagnose says why a machine cannot be worked on now.
func Diagnose(machine *cluster.Machine, expected Expected, now time.Time) Absence {
	blank, silent := machine.Presence == cluster.Blank, machine.Presence == cluster.Silent
	switch boot := health.BootCondition(machine); {
	case blank && expected.Configured == nil:
		return Absence{}
	case blank && cameBackBlank(machine, expected, now):
		return failedInstall(machine, expected)
	case machine.Stage == "installing":
		return installing(machine, expected)
	case blank:
		return Absence{Busy, "it accepted its config and is still in maintenance mode", AtConsole}
	case silent && expected.Sent:
		return Absence{SilentAfterConfig, fmt.Sprintf("it was sent its config and does not answer at %s yet (%s)", machine.Address, machine.Problem), AtConsole}
	case silent && expected.Rebooted:
		return Absence{SilentAfterReboot, fmt.Sprintf("it has not come back from its reboot at %s (%s)", machine.Address, machine.Problem), AtConsole}
	case silent:
		return Absence{Unreachable, fmt.Sprintf("Talos does not answer at %s (%s)", machine.Address, machine.Problem),
			"Check the address, the machine's power and that port 50000 is open."}
	case expected.SameBoot:
		return Absence{Busy, "it was told to reboot and has not gone down", AtConsole}
	case !machine.Up() && boot.Status == health.False:
		return Absence{Busy, boot.Message, health.Finding{Condition: boot}.Remedy()}
	case !machine.Up():
		return Absence{Busy, "it is " + cmp.Or(machine.Stage, "starting"), AtConsole}
	case !expected.Address.IsZero() && machine.Address != expected.Address:
		return Absence{Misplaced, fmt.Sprintf("it answers at %s, but not at its address %s", machine.Address, expected.Address),
			"Correct address, or add a patch that gives the machine that address."}
	}
	return Absence{}
}

// cameBackBlank reports whether a machine that took its config is in maintenance
// mode in a later boot. That mode makes a new certificate at each boot.
func cameBackBlank(machine *cluster.Machine, expected Expected, now time.Time) bool {
	sawInstall := machine.Install.BootID != expected.Configured.Install.BootID
	return machine.Certificate != expected.Configured.Certificate && (sawInstall || now.Sub(expected.ConfiguredAt) > leaveMaintenance)
}

func failedInstall(machine *cluster.Machine, expected Expected) Absence {
	absence := Absence{InstallFailed, "it accepted its config and came back in maintenance mode, so the installation failed",
		"Look at its console, and check its disk, its boot order and that it can pull " + expected.Installer + "."}
	if install := cmp.Or(machine.Install, expected.AtHome); install.Said != "" && install.BootID != expected.Configured.Install.BootID {
		absence.Reason += ". Its last words: " + install.Said
	}
	return absence
}

// installing gives up only on an install that this run began. That of an earlier run
// may have an installer that the program has since corrected: Talos ends it by
// itself, and the machine is then configured anew.
func installing(machine *cluster.Machine, expected Expected) Absence {
	switch install := machine.Install; {
	case install.Incurable && expected.Configured != nil:
		return Absence{InstallFailed, "it cannot pull its installer: " + install.Said,
			"Correct the installer's version or schematic, or the registry's credentials, and run `pulumi up` again. " +
				"Talos returns to maintenance mode when it has given up, after up to 20 minutes; to be quicker, reboot the machine."}
	case install.Said != "":
		return Absence{Busy, "it is installing: " + install.Said, "Check its disk, and that it can reach the registry of its installer."}
	}
	return Absence{Busy, "it is installing", AtConsole}
}
