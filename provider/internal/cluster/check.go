package cluster

import "time"

// Check is a condition on Kubernetes objects. It must hold for each that
// matches, and one must match.
type Check struct {
	// Path is the input that holds it, such as rollout.checks[0].
	Path                           string
	APIVersion, Kind               string
	Name, Namespace, LabelSelector string
	// Expr is CEL over `object`.
	Expr string
	// Timeout is zero where Timeouts.Health applies.
	Timeout time.Duration
	// Secret keeps all but the Path out of messages.
	Secret bool
}

// CheckResult is one look at a Check. It is zero if that holds.
type CheckResult struct {
	// Problem begins with the path of the input.
	Problem string
	// Faulty is set if the check cannot hold in this cluster, and Undefined if that is
	// only because the cluster lacks its kind.
	Faulty, Undefined bool
}

// Holds reports whether the check was met.
func (r CheckResult) Holds() bool { return r.Problem == "" }

// ChecksSettle is how long the checks must have held, at every look, before a node
// goes. A controller takes a moment to notice a reboot, and until it has, its status
// still says that all is well.
const ChecksSettle = 10 * time.Second
