package render

import "slices"

// readAtBoot lists what Talos accepts at once, and then does not act on until
// the next boot: its API can restart neither etcd nor the container runtime.
var readAtBoot = []string{
	"cluster.etcd.image", "cluster.etcd.extraArgs", "cluster.etcd.advertisedSubnets", "cluster.etcd.listenSubnets", "cluster.etcd.subnet",
	"EnvironmentConfig", "TrustedRootsConfig", "SecurityProfileConfig",
}

// credentials lists what the container runtime reads when it starts. Mirrors and TLS settings it reads at each pull.
var credentials = []string{"RegistryAuthConfig", "machine.registries.config.*.auth"}

// restartsAPIServer lists what is part of the API server's pod, or of the files
// whose one version that pod shares with the scheduler's.
var restartsAPIServer = []string{
	"cluster.apiServer", "cluster.scheduler", "machine.controlPlane.scheduler", "cluster.controlPlane", "cluster.ca", "cluster.acceptedCAs",
	"cluster.network.serviceSubnets", "cluster.network.dnsDomain", "cluster.externalCloudProvider.enabled",
	"KubeAPIServerConfig", "KubeAuthenticationConfig",
}

// classDeferred notes what a changed path needs beyond being applied.
func (d *differ) classDeferred(at path, name string) {
	if at.under(credentials...) {
		d.change.Credentials = append(d.change.Credentials, name)
	}
	if at.under(credentials...) || at.under(readAtBoot...) || d.modules && at.under("machine.kernel.modules") {
		d.change.Reboot, d.change.Deferred = append(d.change.Reboot, name), append(d.change.Deferred, name)
	}
	// A new Kubernetes version is a step of its own.
	for _, section := range restartsAPIServer {
		if at.under(section) && !at.under("cluster.*.image") {
			d.change.APIServer = append(d.change.APIServer, section)
		}
	}
}

// changedModules reports whether a kernel module is dropped or gets other
// parameters. Talos loads a new one at once, and never unloads any.
func changedModules(before, after tree) bool {
	olds, _ := before.at("machine", "kernel", "modules").([]any)
	news, _ := after.at("machine", "kernel", "modules").([]any)
	return slices.ContainsFunc(olds, func(old any) bool {
		module, _ := old.(tree)
		return !slices.ContainsFunc(news, func(item any) bool {
			other, _ := item.(tree)
			return other.text("name") == module.text("name") && slices.Equal(other.texts("parameters"), module.texts("parameters"))
		})
	})
}
