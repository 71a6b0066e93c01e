package machine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inventory"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// deadAfter is how long a reset waits for a machine that does not answer. Its
// VM may be gone, and a destroy must still end.
const deadAfter = 20 * time.Second

// Reset returns the machine on record to maintenance mode, and touches no other.
// It neither drains the node nor needs a healthy cluster.
func Reset(ctx context.Context, env Env, spec Spec, record Record) error {
	name := cmp.Or(record.Hostname, nameOf(spec))
	notReset := func(why string) error {
		env.Report.Warn(fmt.Sprintf("%s was not reset: %s. A machine that was not reset still holds the cluster's secrets: wipe its disk.", name, why))
		return nil
	}
	if record.MachineID == "" {
		return notReset("it never answered as configured")
	}
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
	defer cancel()
	spec.ControlPlanes = nil
	s, err := open(ctx, env, spec)
	if err != nil {
		return err
	}
	defer s.close()

	// told is the boot that was told to reset, and sent whether any call was made.
	var told string
	var sent bool
	wait := waitFor(inventory.AtConsole, "Talos does not answer at %s", record.Address)
	for ; ; s.rest(ctx, wait) {
		snapshot := s.look(places(spec, record))
		if ctx.Err() != nil {
			return gaveUp(ctx, name, spec.Timeout, wait)
		}
		machine, there := recorded(spec, record, snapshot), snapshot.At(record.Address)
		silentFor := snapshot.Now.Sub(there.SilentSince)
		switch {
		case machine != nil && (machine.BootID == told || !machine.Up()):
			wait = waitFor(inventory.AtConsole, "it has not gone down for its reset")
		case machine != nil:
			sent, wait = true, waitFor(inventory.AtConsole, "it was told to reset")
			if err := s.reset(ctx, name, machine); rejected(err) {
				return fmt.Errorf("%s: Talos refused the reset: %w", name, err)
			} else if err != nil {
				wait.text = fmt.Sprintf("the call to reset it failed (%s)", talos.Explain(err))
			} else {
				told = machine.BootID
			}
		case there.Presence == cluster.Blank, sent && snapshot.At(spec.MaintenanceAddress).Presence == cluster.Blank:
			s.show(name, "it is in maintenance mode")
			return nil
		case there.Presence == cluster.Foreign || there.ID != "":
			return notReset(fmt.Sprintf("another machine answers at %s, and was not touched", there.Address))
		case there.Presence == cluster.Silent && !sent && silentFor > min(deadAfter, spec.Timeout/2):
			return notReset(fmt.Sprintf("Talos does not answer at %s (%s)", there.Address, there.Problem))
		case there.Presence == cluster.Silent && sent && silentFor > spec.Timeout/2:
			// Without its config it may well have another address.
			env.Report.Warn(fmt.Sprintf("%s was told to reset, and was not seen back in maintenance mode at %s. %s", name, there.Address, inventory.AtConsole))
			return nil
		case sent:
			wait = waitFor(inventory.AtConsole, "it is not back in maintenance mode yet")
		}
		s.show(name, wait.text)
	}
}

// reset first takes a voter out of etcd, or the members that stay would count
// it as failed for ever. A destroy goes on if that does not work.
func (s *session) reset(ctx context.Context, name string, machine *cluster.Machine) error {
	if machine.Etcd.Voting() && len(machine.Etcd.Members) > 1 {
		if err := s.call(ctx, machine, func(ctx context.Context, client *talos.Client) error { return client.LeaveEtcd(ctx) }); err != nil && ctx.Err() == nil {
			s.env.Report.Warn(fmt.Sprintf("%s could not leave etcd (%s). If the cluster lives on, remove its member with `talosctl etcd remove-member`.", name, talos.Explain(err)))
		}
	}
	return s.call(ctx, machine, func(ctx context.Context, client *talos.Client) error { return client.Reset(ctx, false) })
}
