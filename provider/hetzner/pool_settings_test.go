package hetzner_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnAutoscaledPoolWhoseServersWouldNotBootIsRefused(t *testing.T) {
	t.Parallel()
	cloud := startCloud(t)
	e, snapshot := newEngine(t, cloud), withSnapshot(cloud)
	for patch, says := range map[string]string{
		`{machine: {files: [{path: /etc/motd, op: create, content: hello}]}}`: "The servers of pool a: machine.files[0].path (/etc/motd) is created outside /var",
		`{apiVersion: v1alpha1, kind: LinkConfig, name: enp7s0, mtu: 1400}`:   "names a link that the machine lacks. It has eth0 and eth1",
		`{machine: {kubelet: {extraArgs: {iptables-drop-bit: "15"}}}}`:        "Kubernetes 1.31 no longer has the flag iptables-drop-bit, so kubelet would not start",
	} {
		require.ErrorContains(t, e.up(snapshot, `workerPools: {a: {autoscale: {min: 0, max: 1}, serverType: cx23, patches: [`+patch+`]}}`), says)
	}
}
