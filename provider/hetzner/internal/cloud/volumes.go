package cloud

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// Homes are the locations in which a cluster is to have nodes.
type Homes struct {
	// Workloads are those where a node takes ordinary pods.
	Workloads, ControlPlanes []string
}

// CheckVolumes refuses homes that leave no node for a volume that is in use. A volume
// attaches only in its own location, so its pod would be drained and never run again.
func (c *Client) CheckVolumes(ctx context.Context, owner string, scope Scope, homes Homes) error {
	volumes, err := c.api.Volume.AllWithOpts(ctx, hcloud.VolumeListOpts{ListOpts: labelled("")})
	volumes = slices.DeleteFunc(volumes, func(v *hcloud.Volume) bool {
		return v.Server == nil || slices.Contains(homes.Workloads, v.Location.Name)
	})
	if err != nil || len(volumes) == 0 {
		return explain("list the volumes", err)
	}
	counted, err := c.servers().list(ctx, labelled(ownedBy(owner)))
	if err != nil {
		return explain("list the cluster's servers", err)
	}
	scaled, err := c.autoscaled(ctx, scope)
	if err != nil {
		return err
	}
	var stranded []string
	for _, server := range slices.Concat(counted, scaled) {
		// A pod that runs on one control plane can run on the next.
		if server.Labels[roleLabel] == string(cluster.ControlPlane) && slices.Contains(homes.ControlPlanes, server.Location.Name) {
			continue
		}
		for _, volume := range volumes {
			if volume.Server.ID == server.ID {
				stranded = append(stranded, describeVolume(volume, server))
			}
		}
	}
	if len(stranded) == 0 {
		return nil
	}
	return fmt.Errorf("a volume cannot leave its location, and no node would be left there for %s. Keep a worker in that location, "+
		"or first stop the pods that use the volume, so that it is detached. No server was created or deleted", strings.Join(stranded, "; "))
}

func describeVolume(volume *hcloud.Volume, server *hcloud.Server) string {
	name := volume.Name
	if claim := volume.Labels["pvc-name"]; claim != "" {
		name += " (claim " + volume.Labels["pvc-namespace"] + "/" + claim + ")"
	}
	return fmt.Sprintf("%s in %s, attached to %s", name, volume.Location.Name, server.Name)
}
