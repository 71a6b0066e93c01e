package cluster

// Inherited is where the config of an adopted machine keeps what Talos's own
// generator gave it, in place of this provider's defaults. It holds only while
// no input and no patch says otherwise, and goes with the machine.
type Inherited struct {
	// AutoHostname leaves the name to the machine, and not to its key in nodes.
	AutoHostname bool `json:"autoHostname,omitempty"`
	// Unlisted holds, with spaces between them, the hosts that the node and the
	// endpoint had at the adoption. They are not added to certSANs.
	Unlisted string `json:"unlisted,omitempty"`
	// Labels and Taints hold the keys, with spaces between them, of the Extras that
	// stay in a worker's config. Once they are on its Node, Talos has nothing to write.
	Labels string `json:"labels,omitempty"`
	Taints string `json:"taints,omitempty"`
	// UnusedDisk is the machine.install.disk that stands beside a disk selector.
	UnusedDisk string `json:"unusedDisk,omitempty"`
	// Installer is the machine.install.image, which `talosctl upgrade` never updates.
	// It stands for the image whose Digest is InstallerFor, and for no other.
	Installer    string `json:"installer,omitempty"`
	InstallerFor string `json:"installerFor,omitempty"`
}

// SharedPatch is a patch that some of a list of configs need.
type SharedPatch struct {
	// Configs holds their places in the list.
	Configs []int
	Text    string
}
