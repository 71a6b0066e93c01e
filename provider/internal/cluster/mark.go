package cluster

// AnnotationPrefix begins every annotation that the provider writes.
const AnnotationPrefix = "talos-native/"

// Mark says whose a node is. It lives in machine.nodeAnnotations, so it can be
// read from the machine and from its Kubernetes Node. It is added after
// rendering, and hashes and diffs ignore it.
type Mark struct {
	// Owner stands for the component's URN. A stack of the same name in another
	// backend has the same one, so alone it proves nothing: see Record.Owns.
	Owner string
	// IntentToken and NodesToken are drawn by the Create of those two children.
	// A Delete resets nothing if a node shows another token in its slot.
	IntentToken string
	NodesToken  string
	// Node is the name under which the machine was declared.
	Node string
	// Pool is set instead of Node on a machine that an autoscaler made.
	Pool string
	// Config identifies what such a machine was made from, since none is updated.
	Config string
	// Contract lets a Create that retakes the node render the same config.
	Contract string
	// KubeconfigEndpoint tells a health check that holds only a talosconfig
	// where users reach the API. It is set on control planes, if it differs.
	KubeconfigEndpoint string
	// Trial is set while the config is only being tried. Talos shows no other
	// sign that a config is about to be rolled back.
	Trial string
	// Restore names the last restore that this machine took part in, and how far that got.
	Restore string
	// RestoreFrom names the file that it took from a folder.
	RestoreFrom string
	// Install names a boot and the installer that was run in it. Until the next
	// boot Talos shows no other sign that it is going to start another version.
	Install string
	// Reboot names a boot in which the machine took a config that is in force only
	// from the next. Talos shows no sign of that either.
	Reboot string
	// Adopted is set on a machine that was taken over, so that a run whose state
	// was lost still knows not to reset it by default.
	Adopted string
	// Creating is set on a control plane from its first config until the create
	// of its cluster has succeeded. Only then may Intent's Delete reset anything.
	Creating string
	// Founder is set on the one control plane that may be asked to bootstrap. Talos
	// keeps an accepted request in memory, and shows no sign of it until etcd runs.
	Founder string
	// Returned is set on a dropped node that has configured itself again after its reset.
	Returned string
	// Reinstalled holds the triggers with which the machine joined.
	Reinstalled Reinstalls
}

func (m *Mark) fields() map[string]*string {
	return map[string]*string{
		"owner": &m.Owner, "intent": &m.IntentToken, "token": &m.NodesToken, "node": &m.Node, "pool": &m.Pool, "config": &m.Config,
		"contract": &m.Contract, "kubeconfig-endpoint": &m.KubeconfigEndpoint, "trial": &m.Trial, "restore": &m.Restore,
		"install": &m.Install, "reboot": &m.Reboot, "adopted": &m.Adopted, "creating": &m.Creating, "restore-from": &m.RestoreFrom,
		"reinstall": &m.Reinstalled.Cluster, "node-reinstall": &m.Reinstalled.Node, "founder": &m.Founder, "returned": &m.Returned,
	}
}

// Annotations is the mark in the form in which it is written.
func (m Mark) Annotations() map[string]string {
	annotations := map[string]string{}
	for key, value := range m.fields() {
		if *value != "" {
			annotations[AnnotationPrefix+key] = *value
		}
	}
	return annotations
}

// MarkFrom reads the mark among a node's annotations. It is zero if there is none.
func MarkFrom(annotations map[string]string) Mark {
	var mark Mark
	for key, value := range mark.fields() {
		*value = annotations[AnnotationPrefix+key]
	}
	return mark
}
