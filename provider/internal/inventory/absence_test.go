package inventory_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
)

func TestWhyAMachineIsAbsent(t *testing.T) {
	now, home := time.Now(), cluster.Address{Host: "192.0.2.1"}
	blank := &cluster.Machine{Presence: cluster.Blank, Certificate: "first boot"}
	blankAgain := &cluster.Machine{Presence: cluster.Blank, Certificate: "second boot"}
	up := &cluster.Machine{Presence: cluster.Ours, ID: "id", Config: &cluster.Config{}, Stage: "running", Address: home}
	longAgo := inventory.Expected{Configured: blank, ConfiguredAt: now.Add(-time.Minute)}
	denied := cluster.FirstInstall{BootID: "boot", Said: "401 Unauthorized", Incurable: true}
	refused := &cluster.Machine{Presence: cluster.Ours, Stage: "installing", Install: denied}
	fellBack := &cluster.Machine{Presence: cluster.Blank, Certificate: "third boot", Install: denied}
	for name, c := range map[string]struct {
		machine  *cluster.Machine
		expected inventory.Expected
		cause    inventory.Cause
	}{
		"blank and never configured":           {blank, inventory.Expected{}, inventory.Present},
		"still in the boot that took a config": {blank, longAgo, inventory.Busy},
		"a new certificate at once":            {blankAgain, inventory.Expected{Configured: blank, ConfiguredAt: now}, inventory.Busy},
		"blank in a later boot":                {blankAgain, longAgo, inventory.InstallFailed},
		"silent":                               {&cluster.Machine{}, inventory.Expected{}, inventory.Unreachable},
		"silent after its config":              {&cluster.Machine{}, inventory.Expected{Sent: true}, inventory.SilentAfterConfig},
		"silent after a reboot":                {&cluster.Machine{}, inventory.Expected{Rebooted: true}, inventory.SilentAfterReboot},
		"installing":                           {&cluster.Machine{Presence: cluster.Ours, Stage: "installing"}, inventory.Expected{}, inventory.Busy},
		"refused its installer":                {refused, longAgo, inventory.InstallFailed},
		"refused that of an earlier run":       {refused, inventory.Expected{}, inventory.Busy},
		"blank after that of an earlier run":   {fellBack, inventory.Expected{}, inventory.Present},
		"blank right after it was installing":  {fellBack, inventory.Expected{Configured: blank, ConfiguredAt: now}, inventory.InstallFailed},
		"yet to go down":                       {up, inventory.Expected{Rebooted: true, SameBoot: true}, inventory.Busy},
		"back":                                 {up, inventory.Expected{Rebooted: true, Address: home}, inventory.Present},
		"at another address":                   {up, inventory.Expected{Address: cluster.Address{Host: "192.0.2.2"}}, inventory.Misplaced},
	} {
		require.Equal(t, c.cause, inventory.Diagnose(c.machine, c.expected, now).Cause, name)
	}
}
