package hetzner

import "github.com/pulumi/pulumi-go-provider/infer"

const describeCSI = "Hetzner's volume driver, with the StorageClass `hcloud-volumes`. Defaults to not running it. Changing it deploys, updates or removes the driver, and never deletes a volume."

// CSISettings shape Hetzner's volume driver.
type CSISettings struct {
	Enabled              *bool   `pulumi:"enabled,optional"`
	DefaultStorageClass  *bool   `pulumi:"defaultStorageClass,optional"`
	EncryptionPassphrase *string `pulumi:"encryptionPassphrase,optional" provider:"secret"`
}

// Annotate describes the settings.
func (s *CSISettings) Annotate(a infer.Annotator) {
	a.Describe(&s, "Hetzner's volume driver, which gives each PersistentVolumeClaim of the class `hcloud-volumes` a volume.")
	a.Describe(&s.Enabled, "Whether to run it. Defaults to false. Changing it to false is refused while the cluster has a PersistentVolume of the driver.")
	a.Describe(&s.DefaultStorageClass, "Whether claims that name no class get `hcloud-volumes`. Defaults to true. Changing it affects only later claims.")
	a.Describe(&s.EncryptionPassphrase, "Encrypts new volumes with LUKS. Defaults to no encryption. "+
		"Changing or removing it is refused while the cluster has a PersistentVolume that was encrypted with it.")
}
