//go:build slow

package sim_test

import (
	"fmt"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/stretchr/testify/require"
)

func TestTwoMembersThatMoveWithoutARestartAreAViolation(t *testing.T) {
	options := etcdOnly(2)
	for i := range options.Machines {
		options.Machines[i].ExtraAddresses = []string{fmt.Sprint("2001:db8::", i+1)}
	}
	o := operate(t, options, 2, "cluster: {etcd: {advertisedSubnets: [127.0.0.0/8]}}")
	const moved = `cluster: {etcd: {advertisedSubnets: ["2001:db8::/64"]}}`
	o.apply(0, machine.ApplyConfigurationRequest_NO_REBOOT, moved)
	require.Contains(t, o.At(0).Status().NotInForce, "etcd's address")
	o.RequireNoViolations()

	o.apply(1, machine.ApplyConfigurationRequest_NO_REBOOT, moved)
	require.Len(t, o.Violations(), 1)
	require.Contains(t, o.Violations()[0], "both tell etcd an address at which they do not listen")
}
