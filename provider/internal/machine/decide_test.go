package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// These cases take minutes on a machine, or need its Kubernetes API.

var here = cluster.Address{Host: "192.0.2.1"}

func configWith(t *testing.T, section string) *cluster.Config {
	t.Helper()
	config, err := render.Inspect([]byte("machine: {type: controlplane, " + section + "}"))
	require.NoError(t, err)
	return config
}

func running(config *cluster.Config) *cluster.Machine {
	return &cluster.Machine{Address: here, Presence: cluster.Ours, ID: "id", BootID: "boot", Stage: "running", Hostname: "cp-1", Config: config,
		Etcd: cluster.EtcdView{HasData: cluster.No}}
}

func showing(machine *cluster.Machine, after time.Duration) cluster.Snapshot {
	return cluster.Snapshot{Now: time.Time{}.Add(after), Machines: map[cluster.Address]*cluster.Machine{here: machine}}
}

func TestATrialThatTalosRolledBackIsNotRepeated(t *testing.T) {
	old, bad := configWith(t, "network: {}"), configWith(t, "network: {nameservers: [192.0.2.9]}")
	r := newRun(Spec{Address: here, Config: bad, Mode: Try}, Record{MachineID: "id", ConfigHash: old.Hash})
	r.did(r.next(showing(running(old), 0)), time.Time{})
	require.Equal(t, await, r.next(showing(running(bad), time.Second)).verb, "an answer this early proves nothing")
	require.Equal(t, move{verb: refuse, text: "the machine at 192.0.2.1 stopped answering with the config on trial, and Talos has rolled it back. Correct its network settings"},
		r.next(showing(running(old), time.Minute)))
}

func TestAFailedInstallationIsNotRepeated(t *testing.T) {
	r := newRun(Spec{Address: here, Config: configWith(t, ""), Mode: Auto}, Record{})
	r.did(r.next(showing(&cluster.Machine{Address: here, Presence: cluster.Blank, Certificate: "first"}, 0)), time.Time{})
	next := r.next(showing(&cluster.Machine{Address: here, Presence: cluster.Blank, Certificate: "second"}, time.Minute))
	require.Equal(t, refuse, next.verb)
	require.Contains(t, next.text, "the installation failed")
}

func TestAReadyAPIProvesThatTheClusterExists(t *testing.T) {
	config := configWith(t, "")
	r := newRun(Spec{Address: here, Config: config, ControlPlanes: []cluster.Address{here}}, Record{})
	snapshot := showing(running(config), 0)
	require.Equal(t, bootstrap, r.nextForEtcd(snapshot).verb)
	snapshot.Kubernetes.Answered = true
	require.Equal(t, finish, r.nextForEtcd(snapshot).verb)
	require.True(t, r.record.Bootstrapped)
}

func TestAPreviewSaysWhatEachModeDoes(t *testing.T) {
	old, changed := configWith(t, ""), configWith(t, "env: {PASSWORD: hunter2}")
	record := Record{MachineID: "id", Address: here, ConfigHash: old.Hash}
	for mode, want := range map[Mode]string{
		Auto:   "apply the config to 192.0.2.1 and reboot it, with no drain, for machine.env.PASSWORD",
		Reboot: "apply the config to 192.0.2.1 and reboot it, with no drain",
		Staged: "stage the config on 192.0.2.1, to take effect at its next boot",
	} {
		text, err := Preview(Spec{Address: here, Config: changed, Mode: mode}, record, old)
		require.NoError(t, err)
		require.Equal(t, "`pulumi up` will:\n  - "+want+"\nConfig changes on 192.0.2.1:\n  + machine.env.PASSWORD", text)
	}
	_, err := Preview(Spec{Address: here, Config: changed, Mode: NoReboot}, record, old)
	require.ErrorContains(t, err, "takes effect only after a reboot")
}
