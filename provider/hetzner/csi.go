package hetzner

import (
	"context"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/cloud"
	"github.com/talos-native/pulumi-talos-native/provider/hetzner/internal/controllers"
	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/inferx"
)

const describeCSI = "Hetzner's volume driver, with the StorageClass `hcloud-volumes`. Defaults to not running it. Changing it deploys, updates or removes the driver, and never deletes a volume."

// CSISettings shape Hetzner's volume driver.
type CSISettings struct {
	Enabled              *bool   `pulumi:"enabled,optional"`
	DefaultStorageClass  *bool   `pulumi:"defaultStorageClass,optional"`
	EncryptionPassphrase *string `pulumi:"encryptionPassphrase,optional" provider:"secret"`
}

// Annotate describes the settings.
func (s *CSISettings) Annotate(a infer.Annotator) {
	a.Describe(&s, "Hetzner's volume driver, which gives each PersistentVolumeClaim of the class `hcloud-volumes` a volume that outlasts the claim and the cluster.")
	a.Describe(&s.Enabled, "Whether to run it. Defaults to false. Changing it to false is refused while a claim has one of its volumes.")
	a.Describe(&s.DefaultStorageClass, "Whether claims that name no class get `hcloud-volumes`. Defaults to true. Changing it leaves the claims that have a class as they are.")
	a.Describe(&s.EncryptionPassphrase, "Encrypts new volumes with LUKS. Defaults to no encryption. "+
		"Changing it, or removing it, is refused while the cluster has a PersistentVolume that was encrypted with it.")
}

func checkCSI(settings inferx.Input) {
	if passphrase, known := settings.Get("encryptionPassphrase").Text(); known && passphrase == "" {
		settings.Get("encryptionPassphrase").Failf("it is empty, so nothing would be encrypted; give a passphrase, or leave it out")
	}
	if settings.IsSet() && !settings.IsUnknown() && !settings.Get("enabled").IsSet() {
		settings.Get("enabled").Failf("the driver is off by default; set it to true or false, or remove csi")
	}
}

func readVolumeDriver(ctx context.Context, in inferx.Input) deployment {
	settings := in.Get("csi")
	enabled, _ := settings.Get("enabled").Bool()
	isDefault, said := settings.Get("defaultStorageClass").Bool()
	return readDeployment(ctx, in, enabled, func(access controllers.Access) controllers.Controller {
		return controllers.VolumeDriver{
			Access: access, Prefix: in.Get("prefix").TextOr(""), Location: in.Get("location").TextOr(""),
			DefaultClass: isDefault || !said, Passphrase: settings.Get("encryptionPassphrase").TextOr(""),
		}
	})
}

// homes are Sweep's inputs that say where the cluster is to have nodes.
func (c *construction) homes() values {
	var workloads, controlPlanes []string
	for _, m := range c.members {
		isControlPlane := m.pool.Role() == cluster.ControlPlane
		if isControlPlane {
			controlPlanes = append(controlPlanes, m.Location)
		}
		if !isControlPlane || c.traits[m.pool.Name].schedulable {
			workloads = append(workloads, m.Location)
		}
	}
	for _, p := range c.pools {
		for _, group := range p.Groups(c.prefix) {
			if group.Max > 0 {
				workloads = append(workloads, group.Location)
			}
		}
	}
	inputs := values{}
	for name, locations := range map[string][]string{"workloadLocations": workloads, "controlPlaneLocations": controlPlanes} {
		slices.Sort(locations)
		inputs[name] = c.ofAllPools(c.layout(texts(slices.Compact(locations))))
	}
	return inputs
}

func checkVolumes(ctx context.Context, c sweepCall) error {
	scope := cloud.Scope{Prefix: c.ref.Name, Network: readID(c.Inputs.Get("networkId"))}
	homes := cloud.Homes{Workloads: readTexts(c.Inputs.Get("workloadLocations")), ControlPlanes: readTexts(c.Inputs.Get("controlPlaneLocations"))}
	return c.cloud.CheckVolumes(ctx, c.ref.Owner, scope, homes)
}
