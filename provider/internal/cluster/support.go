package cluster

import "fmt"

// kubernetesMinors is the range of Kubernetes 1.x that each supported Talos 1.x
// runs. Machinery has the same table but does not know Talos 1.14; a test
// holds the two together.
var kubernetesMinors = map[int][2]int{12: {30, 35}, 13: {31, 36}, 14: {32, 37}}

// NewestContract is the newest Talos version whose config defaults can be generated.
var NewestContract = Version{Major: 1, Minor: 13}

// KubernetesRange gives the oldest and newest minor versions of Kubernetes that
// a Talos version runs, or an error if that Talos version is not supported.
func KubernetesRange(talos Version) (oldest, newest Version, err error) {
	minors, ok := kubernetesMinors[talos.Minor]
	if !ok || talos.Major != 1 {
		return oldest, newest, fmt.Errorf("this provider does not support Talos %s; use a 1.12, 1.13 or 1.14 release", talos)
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
