package sim

import "time"

// Delays sets how long the simulated work takes. Start from Fast or Visible
// and change what matters. The start of the real etcd and kube-apiserver comes
// on top.
type Delays struct {
	Boot      time.Duration // from power-on until Talos runs
	Install   time.Duration // one run of the installer, also in an upgrade
	Shutdown  time.Duration // stopping pods and services
	ImagePull time.Duration // of one image that the machine does not hold
	Etcd      time.Duration // before the etcd service bootstraps, joins or starts
	Kubelet   time.Duration // from the kubelet's start until it is healthy
	APIServer time.Duration // from the start of an API server pod until it answers
	Pod       time.Duration // for any other pod to start, or to stop

	// PodStatus is how late Talos learns of a change to a static pod. Talos: up to
	// 15 s, and a minute after the first start.
	PodStatus time.Duration
	// Linger is how long apid outlives machined at a shutdown, and fails every call.
	// Talos: seconds.
	Linger time.Duration

	// Retry is the pause between Talos's attempts to join etcd, to be promoted
	// and to restart a crashed service. Talos: 3 to 15 s.
	Retry time.Duration
	// EtcdHealth is the period of the etcd service's health check. Talos: 20 s.
	EtcdHealth time.Duration
	// Drain is how long Talos's own drain tries before it goes on regardless.
	// Talos: 5 min.
	Drain time.Duration
	// LeaseRenew is the kubelet's heartbeat, and NodeGrace how long a silent Node
	// stays Ready. Kubernetes: 10 s and 50 s. Both stretch when the simulator
	// starts with so many machines that heartbeats would pass 50 a second.
	LeaseRenew, NodeGrace time.Duration
}

// Fast is the profile for tests: every state is brief, but they all occur.
func Fast() Delays {
	return Delays{
		Boot:       100 * time.Millisecond,
		Install:    100 * time.Millisecond,
		Shutdown:   100 * time.Millisecond,
		ImagePull:  10 * time.Millisecond,
		Etcd:       20 * time.Millisecond,
		Kubelet:    100 * time.Millisecond,
		APIServer:  100 * time.Millisecond,
		Pod:        100 * time.Millisecond,
		PodStatus:  200 * time.Millisecond,
		Retry:      200 * time.Millisecond,
		EtcdHealth: time.Second,
		Drain:      20 * time.Second,
		LeaseRenew: 3 * time.Second,
		NodeGrace:  15 * time.Second,
	}
}

// Visible is the profile for people: slow enough to watch each stage go by.
func Visible() Delays {
	return Delays{
		Boot:       2 * time.Second,
		Install:    3 * time.Second,
		Shutdown:   time.Second,
		ImagePull:  time.Second,
		Etcd:       time.Second,
		Kubelet:    time.Second,
		APIServer:  time.Second,
		Pod:        time.Second,
		PodStatus:  3 * time.Second,
		Linger:     500 * time.Millisecond,
		Retry:      500 * time.Millisecond,
		EtcdHealth: 2 * time.Second,
		Drain:      time.Minute,
		LeaseRenew: 5 * time.Second,
		NodeGrace:  25 * time.Second,
	}
}

// forMachines fills in the periods that cannot be zero, and caps the load of
// heartbeats on the API server.
func (d Delays) forMachines(count int) Delays {
	fast := Fast()
	if d == (Delays{}) {
		d = fast
	}
	for period, fallback := range map[*time.Duration]time.Duration{
		&d.Retry: fast.Retry, &d.EtcdHealth: fast.EtcdHealth, &d.Drain: fast.Drain,
		&d.LeaseRenew: fast.LeaseRenew, &d.NodeGrace: fast.NodeGrace,
	} {
		if *period <= 0 {
			*period = fallback
		}
	}
	if floor := time.Duration(count) * time.Second / 50; floor > d.LeaseRenew {
		d.LeaseRenew, d.NodeGrace = floor, max(d.NodeGrace, 5*floor)
	}
	return d
}
