package render

import (
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// allowBackups lets the scheduled backups ask Talos for a snapshot. It comes after
// the patches and only adds, so what they allow stays, in whatever form they said it.
func (g generator) allowBackups(d *draft) error {
	if !g.isControlPlane() || !g.spec.Backup.Scheduled() {
		return nil
	}
	access := ensure(&ensure(&d.main.MachineConfig.MachineFeatures).KubernetesTalosAPIAccessConfig)
	// Turning it on would also grant whatever a patch has listed and left off.
	if !access.Enabled() && (access.AccessEnabled != nil || len(access.AccessAllowedRoles)+len(access.AccessAllowedKubernetesNamespaces) > 0) {
		return nodeFault("backup.schedule", g.Node, "it needs machine.features.kubernetesTalosAPIAccess, which a patch sets and leaves off; set enabled to true there, or remove that section")
	}
	access.AccessEnabled = new(true)
	if !slices.Contains(access.AccessAllowedRoles, cluster.BackupRole) {
		access.AccessAllowedRoles = append(access.AccessAllowedRoles, cluster.BackupRole)
	}
	if !slices.Contains(access.AccessAllowedKubernetesNamespaces, cluster.BackupNamespace) {
		access.AccessAllowedKubernetesNamespaces = append(access.AccessAllowedKubernetesNamespaces, cluster.BackupNamespace)
	}
	return nil
}
