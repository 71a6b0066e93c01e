package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// stack is a Pulumi project with one stack, a file backend and a home of its own.
type stack struct {
	t        *testing.T
	machines *simtest.Sim
	dir      string
	// env is the whole environment of the CLI and the provider. Tests may add to it.
	env []string
	// patience bounds one command.
	patience time.Duration

	mu  sync.Mutex
	cli *os.Process
}

// launcher is the script that starts each provider. It notes the process ID, for killProvider.
var launcher = fmt.Sprintf("home/plugins/resource-%s-v%s/%s", provider.Name, provider.Version, pluginName)

// newStack makes an empty stack. machines is nil for a test that needs none.
func newStack(t *testing.T, machines *simtest.Sim) *stack {
	t.Helper()
	return newStackIn(t, machines, t.TempDir())
}

func newStackIn(t *testing.T, machines *simtest.Sim, dir string) *stack {
	t.Helper()
	s := &stack{t: t, machines: machines, dir: dir, patience: simtest.Patience}
	s.env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + s.dir, "USER=test", "PULUMI_HOME=" + s.path("home"),
		"PULUMI_BACKEND_URL=file://" + s.dir, "PULUMI_CONFIG_PASSPHRASE=test",
		"PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true", "PULUMI_DISABLE_REGISTRY_RESOLVE=true",
	}
	s.write(launcher, fmt.Sprintf("#!/bin/sh\necho $$ >> '%s'\nexec '%s' \"$@\"\n", s.path("provider.pids"), program(pluginName)))
	return s
}

func (s *stack) path(name string) string { return filepath.Join(s.dir, name) }

// write puts a file in the stack's folder, and returns its path.
func (s *stack) write(name, text string) string {
	s.t.Helper()
	require.NoError(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	// A process that another test forks meanwhile would hold the file open for
	// writing, and then it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(text), 0o700))
	return s.path(name)
}

// copy copies the files of one of the checkout's folders.
func (s *stack) copy(dir string) {
	s.t.Helper()
	entries, err := os.ReadDir(filepath.Join(root, dir))
	require.NoError(s.t, err)
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			s.write(entry.Name(), readFile(s.t, filepath.Join(root, dir, entry.Name())))
		}
	}
}

var machineNumber = regexp.MustCompile(`@\d+`)

// declare replaces the program by some top-level sections of Pulumi YAML. In
// them, @0 stands for the first machine's address, @1 for the second's, and so on.
func (s *stack) declare(sections ...string) {
	s.t.Helper()
	s.useProject("name: test\nruntime: yaml\n" + machineNumber.ReplaceAllStringFunc(strings.Join(sections, "\n"), func(number string) string {
		i, _ := strconv.Atoi(number[1:])
		return s.machines.Address(i)
	}))
}

// useProject replaces the whole Pulumi.yaml.
func (s *stack) useProject(text string) {
	s.t.Helper()
	_, err := os.Stat(s.path("Pulumi.yaml"))
	s.write("Pulumi.yaml", text+"\n")
	if err != nil {
		s.pulumi("stack", "init", "test").succeeds()
	}
}

func (s *stack) preview(flags ...string) result {
	s.t.Helper()
	return s.pulumi(append([]string{"preview", "--diff"}, flags...)...)
}

func (s *stack) up(flags ...string) result      { s.t.Helper(); return s.change("up", flags) }
func (s *stack) refresh(flags ...string) result { s.t.Helper(); return s.change("refresh", flags) }
func (s *stack) destroy(flags ...string) result { s.t.Helper(); return s.change("destroy", flags) }

// change skips the preview, which would double the cost of each step.
func (s *stack) change(command string, flags []string) result {
	s.t.Helper()
	return s.pulumi(append([]string{command, "--yes", "--skip-preview"}, flags...)...)
}

// pulumi runs the CLI to its end.
func (s *stack) pulumi(args ...string) result {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), s.patience)
	defer cancel()
	command := exec.CommandContext(ctx, program("pulumi"), append([]string{"--non-interactive", "--color", "never"}, args...)...)
	var output strings.Builder
	command.Dir, command.Env, command.Stdout, command.Stderr = s.dir, s.env, &output, &output
	command.WaitDelay = time.Second
	s.write("provider.pids", "")

	s.mu.Lock()
	began := time.Now()
	err := command.Start()
	s.cli = command.Process
	s.mu.Unlock()
	require.NoError(s.t, err)

	err = command.Wait()
	if !command.ProcessState.Exited() {
		s.killProvider()
	}
	ran := result{t: s.t, command: "pulumi " + strings.Join(args, " "), output: output.String(), err: err}
	require.NoError(s.t, ctx.Err(), "%s did not end:\n%s", ran.command, ran.output)
	if os.Getenv("E2E_TRACE") != "" {
		s.t.Logf("$ %s (%.1fs)\n%s", ran.command, time.Since(began).Seconds(), ran.output)
	}
	return ran
}

// signalCLI signals the running CLI. A simulator hook may call it.
func (s *stack) signalCLI(signal os.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.cli.Signal(signal); err != nil {
		s.t.Errorf("signal the CLI: %v", err)
	}
}

// killProvider kills the providers that the last CLI started. A simulator hook may call it.
func (s *stack) killProvider() {
	pids, _ := os.ReadFile(s.path("provider.pids"))
	for pid := range strings.FieldsSeq(string(pids)) {
		// One that has ended may have passed its ID on to another process.
		environment, _ := os.ReadFile("/proc/" + pid + "/environ")
		if number, err := strconv.Atoi(pid); err == nil && strings.Contains(string(environment), "PULUMI_HOME="+s.path("home")) {
			_ = syscall.Kill(number, syscall.SIGKILL)
		}
	}
}
