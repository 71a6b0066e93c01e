package cluster

import (
	"fmt"
	"strings"
)

// Component is a part of Kubernetes whose version a machine config sets.
type Component int

// The components, in the order in which Kubernetes is upgraded.
const (
	APIServer Component = iota
	ControllerManager
	Scheduler
	Proxy
	Kubelet
	componentCount
)

func (c Component) String() string {
	return [...]string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"}[c]
}

// Components gives each Component a version, since an upgrade passes through
// mixed states. A worker's config has only the kubelet's; the rest are zero.
type Components [componentCount]Version

// AllAt puts every component at one version.
func AllAt(version Version) Components {
	return Components{version, version, version, version, version}
}

// Lowest is the oldest version among those known.
func (c Components) Lowest() Version {
	var lowest Version
	for _, version := range c {
		if !version.IsZero() && (lowest.IsZero() || version.Compare(lowest) < 0) {
			lowest = version
		}
	}
	return lowest
}

// MarshalText writes the versions in order, separated by commas.
func (c Components) MarshalText() ([]byte, error) {
	parts := make([]string, len(c))
	for i, version := range c {
		parts[i] = version.String()
	}
	return []byte(strings.Join(parts, ",")), nil
}

// UnmarshalText reads what MarshalText wrote.
func (c *Components) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), ",")
	if len(parts) != len(c) {
		return fmt.Errorf("%q does not hold %d component versions", text, len(c))
	}
	for i, part := range parts {
		if err := c[i].UnmarshalText([]byte(part)); err != nil {
			return err
		}
	}
	return nil
}
