//go:build slow

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

// user has an empty folder outside the checkout, and a Pulumi with no plugins.
type user struct{ *stack }

func newUser(t *testing.T, machines *simtest.Sim) user {
	t.Helper()
	s := newStack(t, machines)
	require.NoError(t, os.RemoveAll(s.path("home")))
	// The CLI is in bin/, but the provider beside it must not be found.
	s.env = append(s.env, "PATH="+filepath.Join(root, "bin")+":"+os.Getenv("PATH"), "PULUMI_IGNORE_AMBIENT_PLUGINS=true")
	return user{s}
}

// run runs a program in the user's folder, with Pulumi's settings on top of the
// test's own environment. HOME stays, for the caches and settings of Go, npm and pip.
func (u user) run(args ...string) result {
	u.t.Helper()
	// Long enough to download and compile with empty caches.
	ctx, cancel := context.WithTimeout(u.t.Context(), 15*time.Minute)
	defer cancel()
	// env looks the program up in the user's PATH.
	command := exec.CommandContext(ctx, "env", args...)
	command.Dir, command.WaitDelay = u.dir, time.Second
	command.Env = append(slices.Concat(os.Environ(), []string{"TALOS_NATIVE_PROXY="}, u.env), "HOME="+os.Getenv("HOME"),
		"MAKEFLAGS=", "NO_PROXY=127.0.0.0/8,"+os.Getenv("NO_PROXY"))
	began := time.Now()
	output, err := command.CombinedOutput()
	ran := result{t: u.t, command: strings.Join(args, " "), output: string(output), err: err}
	if os.Getenv("E2E_TRACE") != "" {
		u.t.Logf("$ %s (%.1fs)\n%s", ran.command, time.Since(began).Seconds(), ran.output)
	}
	return ran
}

// make runs a target of the checkout. What it builds goes to the user's dist/.
func (u user) make(args ...string) result {
	u.t.Helper()
	return u.run(append([]string{"make", "-C", root, "DIST=" + u.path("dist")}, args...)...)
}
