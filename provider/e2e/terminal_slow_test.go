//go:build slow

package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/hinshun/vt10x"
	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner"
	"github.com/talos-native/pulumi-talos-native/provider/sim/hetzner/hetznertest"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestANarrowTerminalShowsTheStepTheNodeAndWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	hardware := simtest.MachinesOn("v1.13.9", 2)
	hardware[0].Faults = []sim.Fault{sim.EtcdWaitsForTimeSync}
	machines := simtest.Start(t, sim.Options{Machines: hardware})
	s := newStack(t, machines)
	s.declare(clusterOf(twoNodes, "talosVersion: v1.13.9", "kubernetesVersion: v1.36.2"))
	s.inTerminal(80, "up", sight{`\d+ of \d+: wait for cp-1 +its etcd service is waiting`, func() { machines.At(0).Clear(sim.EtcdWaitsForTimeSync) }}).countsToTheEnd()

	t.Log("Pulumi lists the changed inputs, which alone fill the line.")
	s.declare(clusterOf(twoNodes, "talosVersion: v1.13.10", "kubernetesVersion: v1.36.3"))
	machines.At(1).PowerOff()
	reboot, allow := context.WithCancel(t.Context())
	defer allow()
	machines.AddHook(sim.Hook{Match: sim.Method("Reboot", machines.Address(1)), Before: func(context.Context, sim.Call) error { <-reboot.Done(); return nil }})
	s.inTerminal(80, "up",
		sight{`\d+ of \d+: wait for w-1 +Talos does not answer`, func() { machines.At(1).PowerOn() }},
		sight{`\d+ of \d+: upgrade w-1 +from Talos v1.13.9 to v1.13.10`, allow}).countsToTheEnd()

	t.Log("A log gets no rows, though a shell's line editor holds the terminal.")
	s.declare(clusterOf(twoNodes, "talosVersion: v1.13.10", "kubernetesVersion: v1.36.3", "patches: [{machine: {nodeLabels: {tier: gold}}}]"))
	logged := s.behindAPrompt("up")
	require.Regexp(t, `talos-native:index:ClusterNodes cluster .*\d of \d: `, logged)
	require.NotRegexp(t, `(?m)^ *\d of \d: `, logged)

	destroyed := s.inTerminal(120, "destroy", sight{`(?s)deleting.*1 of 2: reset w-1 +at 127`, nil})
	destroyed.countsToTheEnd()
	require.Contains(t, destroyed.screen, "Done: reset 2 nodes")
	machines.RequireNoViolations()
}

func TestANarrowTerminalShowsTheStepsOfAHetznerCluster(t *testing.T) {
	t.Parallel()
	s := onHetzner(t, hetznertest.StartOn(t, withoutKubernetes(t, nil), hetzner.Options{}))
	s.declareCluster(untilEtcd, `cloudControllerManager: {enabled: false}`)
	s.inTerminal(80, "up", sight{`1 of 3: start an image builder`, nil}, sight{`\d of \d: \D+ k8s-\S*cp-\S+ +\S`, nil}, sight{`\d of \d: done`, nil})
	s.inTerminal(80, "destroy", sight{`delete 1 server`, nil})
}

// sight is a pattern that the screen must come to show, and what happens then.
type sight struct {
	pattern string
	then    func()
}

// watched is what a terminal showed.
type watched struct {
	t *testing.T
	// steps are the counts that were ever on the screen, in the order in which they came.
	steps  [][2]int
	screen string
}

var stepRow = regexp.MustCompile(`─ (\d+) of (\d+): `)

// inTerminal runs a command that must succeed in a terminal of 24 lines, and requires each sight in turn.
func (s *stack) inTerminal(columns int, operation string, sights ...sight) watched {
	s.t.Helper()
	const lines = 24
	ctx, cancel := context.WithTimeout(s.t.Context(), s.patience)
	defer cancel()
	command := exec.CommandContext(ctx, program("pulumi"), operation, "--yes", "--skip-preview")
	command.Dir, command.Env = s.dir, append(slices.Clone(s.env), "TERM=xterm-256color")
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Cols: uint16(columns), Rows: lines})
	require.NoError(s.t, err)
	defer terminal.Close()
	defer context.AfterFunc(ctx, s.killProvider)()

	// The emulator answers the CLI's questions, as a terminal does.
	emulator, output := vt10x.New(vt10x.WithSize(columns, lines), vt10x.WithWriter(terminal)), bufio.NewReader(terminal)
	seen := watched{t: s.t}
	for {
		// Reading fails once the CLI has closed its end.
		character, _, err := output.ReadRune()
		if err != nil {
			break
		}
		if _, _ = emulator.Write([]byte(string(character))); character != '\n' {
			continue
		}
		seen.screen = emulator.String()
		seen.noteSteps()
		if len(sights) > 0 && regexp.MustCompile(sights[0].pattern).MatchString(seen.screen) {
			s.t.Log("\n" + strings.TrimRight(seen.screen, " \n"))
			if sights[0].then != nil {
				sights[0].then()
			}
			sights = sights[1:]
		}
	}
	err = command.Wait()
	require.Empty(s.t, sights, "this never came in sight; the screen ended as:\n%s", seen.screen)
	require.NoError(s.t, err, seen.screen)
	return seen
}

// behindAPrompt runs a command into a log, with the terminal as bash leaves it at its prompt.
func (s *stack) behindAPrompt(operation string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), s.patience)
	defer cancel()
	var log strings.Builder
	command := exec.CommandContext(ctx, "sh", "-c", `PATH=$0 stty -icanon -echo && exec "$@" 2>&1`, os.Getenv("PATH"), program("pulumi"), operation, "--yes", "--skip-preview")
	command.Dir, command.Env, command.Stdout = s.dir, s.env, &log
	terminal, err := pty.Start(command)
	require.NoError(s.t, err)
	defer terminal.Close()
	defer context.AfterFunc(ctx, s.killProvider)()
	require.NoError(s.t, command.Wait(), &log)
	return log.String()
}

func (w *watched) noteSteps() {
	for _, row := range stepRow.FindAllStringSubmatch(w.screen, -1) {
		at, _ := strconv.Atoi(row[1])
		total, _ := strconv.Atoi(row[2])
		if step := [2]int{at, total}; !slices.Contains(w.steps, step) {
			w.steps = append(w.steps, step)
		}
	}
}

// countsToTheEnd requires that neither number ever fell, and that they met.
func (w watched) countsToTheEnd() {
	w.t.Helper()
	require.Greater(w.t, len(w.steps), 1, w.screen)
	for i, step := range w.steps[1:] {
		require.True(w.t, step[0] >= w.steps[i][0] && step[1] >= w.steps[i][1], "the count went back: %v", w.steps)
	}
	last := w.steps[len(w.steps)-1]
	require.Equal(w.t, last[1], last[0], "the count ended early: %v", w.steps)
}
