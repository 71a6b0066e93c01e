package cluster

import "fmt"

// kubernetesMinors is the range of Kubernetes 1.x that each supported Talos 1.x
// runs. Machinery has the same table but does not know Talos 1.14; a test
// holds the two together.
var kubernetesMinors = map[int][2]int{10: {28, 33}, 11: {29, 34}, 12: {30, 35}, 13: {31, 36}, 14: {32, 37}}

// NewestContract is the newest Talos version whose config defaults can be generated.
var NewestContract = Version{Major: 1, Minor: 13}

// KubernetesRange gives the oldest and newest minor versions of Kubernetes that
// a Talos version runs, or an error if that Talos version is not supported.
func KubernetesRange(talos Version) (oldest, newest Version, err error) {
	minors, ok := kubernetesMinors[talos.Minor]
	if !ok || talos.Major != 1 {
		return oldest, newest, fmt.Errorf("this provider does not support Talos %s; use a release from 1.10 to 1.14", talos)
	}
	return Version{Major: 1, Minor: minors[0]}, Version{Major: 1, Minor: minors[1]}, nil
}

// CheckPair reports why a Talos version cannot run a Kubernetes version.
func CheckPair(talos, kubernetes Version) error {
	oldest, newest, err := KubernetesRange(talos)
	if err != nil {
		return err
	}
	if series := kubernetes.Series(); series.Compare(oldest) < 0 || series.Compare(newest) > 0 {
		return fmt.Errorf("%s is outside the range that Talos %s runs, which is Kubernetes %s to %s; choose a version in that range, or another talosVersion",
			kubernetes, talos.Short(), oldest.Short(), newest.Short())
	}
	return nil
}

// HasLifecycleAPI reports whether a Talos version has the image and lifecycle
// services, with which an upgrade installs in one call and reboots in another.
func HasLifecycleAPI(talos Version) bool {
	return talos.Series().Compare(Version{Major: 1, Minor: 13}) >= 0
}

// Requirement is a document or field of a config, and the first Talos that can
// read it. The zero value requires nothing.
type Requirement struct {
	Talos   Version
	Setting string
}

// MetBy reports whether a Talos version can read the setting. One that is not known passes.
func (r Requirement) MetBy(talos Version) bool {
	return talos.IsZero() || talos.Series().Compare(r.Talos) >= 0
}
