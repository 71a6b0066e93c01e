//go:build slow

package e2e

import (
	"encoding/json"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/sim"
	"github.com/talos-native/pulumi-talos-native/provider/sim/simtest"
)

func TestMakeTestRealPassesOnASeparateSimulator(t *testing.T) {
	t.Parallel()
	u := newUser(t, nil)
	first := simtest.ClaimAddresses(t, 4)
	var addresses []string
	for address := netip.MustParseAddr(first); len(addresses) < 4; address = address.Next() {
		addresses = append(addresses, address.String())
	}

	serve := exec.Command(program("talos-sim"), "serve", "--dir", u.path("sim"), "--machines", "4", "--first-address", first, "--delays", "fast")
	serve.Stderr = os.Stderr
	require.NoError(t, serve.Start())
	t.Cleanup(func() {
		require.NoError(t, serve.Process.Signal(syscall.SIGTERM))
		require.NoError(t, serve.Wait())
	})
	require.Eventually(t, func() bool { _, err := os.Stat(u.path("sim/ready")); return err == nil }, simtest.Patience, 50*time.Millisecond)
	env, err := os.ReadFile(u.path("sim/env"))
	require.NoError(t, err)
	u.env = append(u.env, strings.Fields(string(env))...)

	u.make("test-real", "ADDRESSES=").fails("Give two or more machines")
	list := strings.Join(addresses, ",")
	u.make("test-real", "ADDRESSES="+list, "DISK=/dev/sda").succeeds("WIPES them: "+list, "--- PASS: TestOnProvidedMachines")

	var status sim.Status
	require.NoError(t, json.Unmarshal([]byte(u.run("talos-sim", "status", "--dir", "sim").succeeds().output), &status))
	require.Empty(t, status.Violations)
	require.Len(t, status.Machines, 4)
	for _, machine := range status.Machines {
		require.Equal(t, sim.StageMaintenance, machine.Stage, machine.Address)
		require.Greater(t, machine.Boots, 1, machine.Address)
	}
}
