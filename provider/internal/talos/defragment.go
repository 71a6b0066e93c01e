package talos

import (
	"context"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Defragment rewrites the database of the machine's member, which serves nothing meanwhile.
func (c *Client) Defragment(ctx context.Context) error {
	_, err := c.machine.EtcdDefragment(ctx, &emptypb.Empty{})
	// Each further attempt would stop the member again, and fill the disk again.
	if err != nil && strings.Contains(err.Error(), "no space left on device") {
		return &RejectedError{Reason: "its disk has no room for a copy of the database. Free some space under /var, then run `pulumi up` again"}
	}
	return verdict(err)
}

// DisarmNoSpace clears etcd's NOSPACE alarms. Talos can only clear every alarm at
// once, so it looks for CORRUPT at the last moment, and then clears none.
func (c *Client) DisarmNoSpace(ctx context.Context) error {
	alarms, err := c.alarms(ctx)
	switch {
	case err != nil || len(alarms) == 0:
	case slices.Contains(alarms, cluster.Corrupt):
		return &RejectedError{Reason: "etcd has raised the alarm CORRUPT, which Talos would clear with it"}
	default:
		_, err = c.machine.EtcdAlarmDisarm(ctx, &emptypb.Empty{})
	}
	return verdict(err)
}

// alarms lists those of all members.
func (c *Client) alarms(ctx context.Context) (raised []string, err error) {
	reply, err := c.machine.EtcdAlarmList(ctx, &emptypb.Empty{})
	for _, message := range reply.GetMessages() {
		for _, alarm := range message.GetMemberAlarms() {
			if alarm.GetAlarm() != machine.EtcdMemberAlarm_NONE {
				raised = append(raised, alarm.GetAlarm().String())
			}
		}
	}
	return raised, err
}
