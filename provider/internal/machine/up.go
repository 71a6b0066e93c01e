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

// Result is the outcome of Up, whether it failed or not.
type Result struct {
	Record Record
	// Changed is set if a machine may have been changed.
	Changed bool
}

// Up brings the machine to the spec. It opens no connection if the record
// satisfies the spec already.
func Up(ctx context.Context, env Env, spec Spec, record Record) (Result, error) {
	if record.Satisfies(spec) {
		return Result{Record: record}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
	defer cancel()
	s, err := open(ctx, env, spec)
	if err != nil {
		return Result{Record: record}, err
	}
	defer s.close()

	r := newRun(spec, record)
	changed, err := s.drive(ctx, r)
	r.record.Unfinished = err != nil
	if err == nil {
		s.show(nameOf(spec), "the config is "+string(r.record.Status(spec.Config)))
		for _, warning := range r.warnings(record) {
			env.Report.Warn(warning)
		}
	}
	return Result{Record: r.record, Changed: changed}, err
}

func (s *session) drive(ctx context.Context, r *run) (changed bool, err error) {
	name := nameOf(r.spec)
	wait := waitFor("Check the address, the machine's power and that port 50000 is open.", "Talos does not answer at %s", r.spec.Address)
	for ; ; s.rest(ctx, wait) {
		next, ok := s.decide(ctx, r)
		switch {
		case !ok:
			return changed, gaveUp(ctx, name, r.spec.Timeout, wait)
		case next.verb == finish:
			return changed, nil
		case next.verb == refuse && changed:
			return changed, fmt.Errorf("%s", next.text)
		case next.verb == refuse:
			return changed, fmt.Errorf("%s. Nothing was changed", next.text)
		case next.verb == await:
			wait = next
			s.show(name, next.text)
			continue
		}

		s.show(name, next.text)
		before := r.record
		r.begin(next)
		switch err := s.perform(ctx, r.spec, next); {
		case rejected(err):
			r.record = before
			return changed, fmt.Errorf("%s: Talos refused to %s: %w", name, next.text, err)
		case err != nil:
			// The call may have worked. The next look tells.
			wait = waitFor(inventory.AtConsole, "the call to %s failed (%s)", next.text, talos.Explain(err))
		default:
			r.did(next, time.Now())
			wait = waitFor(inventory.AtConsole, "it has not answered since the call to %s", next.text)
		}
		changed = true
	}
}

// decide looks and picks a move. A look that the context cut short gives none.
func (s *session) decide(ctx context.Context, r *run) (next move, ok bool) {
	snapshot := s.look(places(r.spec, r.record))
	if ctx.Err() != nil {
		return move{}, false
	}
	if next = r.next(snapshot); next.verb != finish || !r.owesBootstrap() {
		return next, true
	}
	if snapshot = s.lookAtCluster(r.spec); ctx.Err() != nil {
		return move{}, false
	}
	return r.nextForEtcd(snapshot), true
}

func (s *session) perform(ctx context.Context, spec Spec, m move) error {
	return s.call(ctx, m.machine, func(ctx context.Context, client *talos.Client) error {
		switch m.verb {
		case reboot:
			return client.Reboot(ctx)
		case bootstrap:
			return client.Bootstrap(ctx)
		default:
			return client.Apply(ctx, spec.Config.Data, m.mode)
		}
	})
}

// warnings names what a finished run leaves for the user to do.
func (r *run) warnings(before Record) []string {
	warnings, name := r.standing, nameOf(r.spec)
	if r.record.Status(r.spec.Config) == Pending {
		warnings = append(warnings, pendingWarning(name))
	}
	if before.MachineID != "" && before.MachineID != r.record.MachineID && before.ConfigHash != "" && before.Address != r.record.Address {
		warnings = append(warnings, fmt.Sprintf("%s is another machine now. The earlier one, at %s, was not touched: if it still exists, reset it, since it holds the cluster's secrets.", name, before.Address))
	}
	if r.configured != nil && before.Bootstrapped && len(r.spec.ControlPlanes) == 1 {
		warnings = append(warnings, fmt.Sprintf("%s was blank, and etcd is never bootstrapped twice. If it was the only control plane, recover etcd from a snapshot with `talosctl bootstrap --recover-from`.", name))
	}
	return warnings
}

func pendingWarning(name string) string {
	return fmt.Sprintf("%s: the config is staged and pending. It takes effect when the machine next boots.", name)
}

func nameOf(spec Spec) string {
	if spec.Config == nil {
		return spec.Address.String()
	}
	return cmp.Or(spec.Config.Hostname, spec.Address.String())
}

// Refresh takes one look, and records only what it shows of the config. Bad
// news is a warning, never an error.
func Refresh(ctx context.Context, env Env, spec Spec, record Record) (Record, error) {
	s, err := open(ctx, env, spec)
	if err != nil {
		return record, err
	}
	defer s.close()
	snapshot := s.look(places(spec, record))
	if err := ctx.Err(); err != nil {
		return record, fmt.Errorf("look at %s: %w", nameOf(spec), err)
	}
	record, warning := refreshed(spec, record, snapshot)
	if warning != "" {
		env.Report.Warn(warning)
	}
	if machine := recorded(spec, record, snapshot); machine != nil && machine.Up() {
		for _, warning := range standingOn(spec, machine, false) {
			env.Report.Warn(warning)
		}
	}
	return record, nil
}

func refreshed(spec Spec, record Record, snapshot cluster.Snapshot) (_ Record, warning string) {
	name := nameOf(spec)
	machine := recorded(spec, record, snapshot)
	if machine == nil {
		machine = snapshot.At(cmp.Or(record.Address, spec.Address))
	}
	absent := record
	absent.ConfigHash, absent.StagedHash, absent.Silent = "", "", false
	switch {
	case machine.Presence == cluster.Blank:
		return absent, fmt.Sprintf("%s: the machine at %s is in maintenance mode. The next `pulumi up` configures it.", name, machine.Address)
	case machine.Presence == cluster.Foreign:
		return absent, fmt.Sprintf("%s: %s now belongs to %s.", name, machine.Address, machine.Problem)
	case !machine.Up():
		record.Silent = true
		return record, fmt.Sprintf("%s: its config could not be read at %s (%s).", name, machine.Address, cmp.Or(machine.Problem, "it is "+cmp.Or(machine.Stage, "starting")))
	case record.MachineID != "" && machine.ID != record.MachineID:
		return absent, fmt.Sprintf("%s: the machine at %s, %s, is not the one on record.", name, machine.Address, machine.Hostname)
	}
	switch record = record.reading(machine); record.Status(spec.Config) {
	case Pending:
		warning = pendingWarning(name)
	case Differs:
		warning = fmt.Sprintf("%s: its config is not the declared one. The next `pulumi up` applies that again.", name)
	}
	return record, warning
}
