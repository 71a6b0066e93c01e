package talos

import (
	"context"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	networkpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/network"
	"github.com/siderolabs/talos/pkg/machinery/proto"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// partitions reads the system volumes. One that Talos is still preparing stays unknown.
func (c *Client) partitions(ctx context.Context) (found [2]cluster.Partition, err error) {
	err = each(ctx, c, func(r *block.VolumeStatus) {
		i := slices.Index([]string{cluster.State.String(), cluster.Ephemeral.String()}, r.Metadata().ID())
		switch status := r.TypedSpec(); {
		case i < 0:
		case status.Phase == block.VolumePhaseFailed:
			found[i].Encryption = cluster.Unopened
		case status.Phase == block.VolumePhaseReady:
			found[i] = cluster.Partition{Encryption: cluster.Unencrypted, Size: status.Size, Disk: status.ParentLocation}
			if status.EncryptionProvider != block.EncryptionProviderNone {
				found[i].Encryption = cluster.EncryptionOf(status.ConfiguredEncryptionKeys...)
			}
		}
	})
	return found, err
}

func link(r *network.LinkStatus) cluster.Link {
	return cluster.Link{Name: r.Metadata().ID(), AltNames: r.TypedSpec().AltNames, Physical: r.TypedSpec().Physical(), Status: asProto(r, &networkpb.LinkStatusSpec{})}
}

// asProto gives a resource in the form on which Talos evaluates selectors, or nil.
func asProto[M proto.Message](r resource.Resource, message M) (none M) {
	if proto.ResourceSpecToProto(r, message) != nil {
		return none
	}
	return message
}

// moved reports whether a member has a peer address that is no client address of
// it. Talos rewrites the first at once, and etcd publishes the second only when it starts.
func moved(member *machine.EtcdMember) bool {
	clients := member.GetClientUrls()
	return len(clients) > 0 && slices.ContainsFunc(member.GetPeerUrls(), func(peer string) bool {
		return !slices.ContainsFunc(clients, func(client string) bool { return cluster.EndpointHost(client) == cluster.EndpointHost(peer) })
	})
}
