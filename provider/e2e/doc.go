// Package e2e tests the provider as a user meets it: the real Pulumi CLI runs
// YAML programs against simulated machines. It needs the tools of `make build`.
//
//	machines := simtest.Start(t, sim.Options{Machines: simtest.Machines(1)})
//	s := newStack(t, machines)
//	s.declare(clusterOf(`nodes: {cp-1: {role: controlplane, address: @0}}`))
//	s.up().succeeds()
//	s.preview("--expect-no-changes").succeeds()
//
// A cluster with Kubernetes costs about 10 CPU-seconds. Where a test needs only
// Talos and etcd, use withoutKubernetes and `waitFor: etcd`. With
// E2E_TRACE=1, `go test -v` prints each command and its output.
package e2e
