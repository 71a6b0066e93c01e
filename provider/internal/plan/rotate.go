package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/health"
)

// A CA is replaced in three passes: every node trusts the new one, every node issues
// with it, and every node drops the old one. Each phase waits for all steps before it,
// the wait for a node that is off included, so no two nodes are ever two passes apart.
// Both CAs go through the passes together. The tokens need no passes of their own: they
// change with the configs, before any of this.

// rotate lists what is left of a rotation, once every other change is laid out.
func (r *rollout) rotate() []task {
	lineage := r.goal.Lineage
	if !lineage.Rotating() {
		return nil
	}
	newest := lineage.Newest()
	talos, kubernetes := newest.Talos.Issuer, newest.Kubernetes.Issuer
	passes := &rotation{rollout: r, at: map[*node]cluster.Credentials{}}
	for _, n := range r.nodes {
		passes.at[n] = n.credentials
	}
	workers := r.nodes[len(r.controlPlanes):]
	issue := func(c cluster.Credentials) cluster.Credentials {
		c.Talos, c.Kubernetes = c.Talos.Issuing(talos), c.Kubernetes.Issuing(kubernetes)
		return c
	}

	tasks := slices.Concat(r.awaitPaused(), r.awaitKubelets(), r.awaitCertificates())
	tasks = append(tasks, passes.lay(phaseTrust, r.nodes, "make %s trust the new %s", func(c cluster.Credentials) cluster.Credentials {
		c.Talos, c.Kubernetes = c.Talos.Accepting(talos), c.Kubernetes.Accepting(kubernetes)
		return c
	})...)
	issuers := passes.lay(phaseIssue, r.controlPlanes, "switch %s to the new %s", issue)
	// No control plane switches before this is done, so once all have, it is.
	if len(issuers) > 0 {
		tasks = slices.Concat(tasks, r.renewAutoscaled(phaseRenewFirst, "trust the old CA and the new", r.trustingAll()), issuers)
	}
	// Pods are given the issuing CA alone, so they are cut off from the API from here on.
	tasks = append(tasks, r.restartPods()...)
	tasks = append(tasks, passes.lay(phaseIssueWorkers, workers, "switch %s to the new %s", issue)...)
	retire := func(c cluster.Credentials) cluster.Credentials {
		c.Talos, c.Kubernetes = newest.Talos, newest.Kubernetes
		return c
	}
	// A worker's Talos API trusts what a control plane last told it to, so those go first.
	tasks = append(tasks, passes.lay(phaseRetireTalos, r.controlPlanes, "make %s drop the old %s", func(c cluster.Credentials) cluster.Credentials {
		c.Talos = newest.Talos
		return c
	})...)
	// A kubelet keeps its certificate until its own node drops the old CA, and an autoscaled
	// server's for good. Were the API servers first, every worker would be cut off meanwhile.
	tasks = append(tasks, passes.lay(phaseRetireWorkers, workers, "make %s drop the old %s", retire)...)
	tasks = append(tasks, r.renewAutoscaled(phaseRenewLast, "have only the new secrets", newest)...)
	tasks = append(tasks, passes.lay(phaseRetire, r.controlPlanes, "make %s drop the old %s", retire)...)
	return append(tasks, r.revokeTokens()...)
}

// rotation lays out the passes of a rollout that change only CAs.
type rotation struct {
	*rollout
	// at holds what each node has after the passes laid out so far.
	at map[*node]cluster.Credentials
}

// lay makes a task for each of some nodes that a pass changes. text takes the node and the CAs.
func (r *rotation) lay(phase phase, nodes []*node, text string, next func(cluster.Credentials) cluster.Credentials) []task {
	var result pass
	for _, n := range nodes {
		have, from, to := r.configs[n], r.at[n], next(r.at[n])
		if have == nil || from == to {
			continue
		}
		r.at[n] = to
		want := r.renderAt(n.with(to), r.pinsFor(n), have.Components, r.out).On(r.talosBy(n))
		// A patch may keep a CA among the accepted ones.
		if have.Hash == want.Hash {
			continue
		}
		step := r.reconfigure(n, have, want)
		if step.Kind == Stage {
			r.out.refuse("%s: a CA cannot be rotated while a config change waits for a reboot. Set rollout.allowReboot to true, or make one change at a time.", n.Name)
			return nil
		}
		step.Text = fmt.Sprintf(text, n.Name, changedCAs(from, to))
		step.dropsKubernetesCA = from.Kubernetes.Accepted != "" && to.Kubernetes.Accepted == ""
		r.configs[n], result.changes = want, append(result.changes, change{node: n, step: step})
	}
	tasks := r.tasks(phase, []pass{result})
	for i := range tasks {
		// An ordinary repair does not wait for the earlier passes, which would cut its node off.
		tasks[i].repair = (phase == phaseRetireWorkers || phase == phaseRetire) && r.stranded(tasks[i].node)
	}
	return tasks
}

// with is the node as it would be with other credentials, for rendering.
func (n *node) with(credentials cluster.Credentials) *node {
	other := *n
	other.credentials = credentials
	return &other
}

func changedCAs(from, to cluster.Credentials) string {
	switch {
	case from.Kubernetes == to.Kubernetes:
		return "Talos CA"
	case from.Talos == to.Talos:
		return "Kubernetes CA"
	}
	return "Talos and Kubernetes CAs"
}

// awaitPaused stops a rotation at a node that it would cut off. One that is down has an Await already.
func (r *rollout) awaitPaused() (tasks []task) {
	var names []string
	for _, n := range r.nodes {
		if n.Spec.Paused && r.outOfReach(n) {
			names = append(names, n.Name)
			tasks = append(tasks, waitFor(n.step(Await, "wait for "+n.Name), &Blocker{Fatal,
				"it is paused, and the rotation would cut it off", "Unpause it, or drop it from nodes. Until the rotation ends, the old credentials may still work."}))
		}
	}
	if len(names) > 0 && r.progress.Offline {
		r.out.warn("`pulumi up` will fail before the rotation ends, since that would cut off what is paused: %s. Unpause each, or drop it from nodes.", health.List(names))
	}
	return tasks
}

// awaitKubelets waits for each kubelet that this run has made give up its certificate.
// Its Node stays Ready for most of a minute, whether it gets a new one or not.
func (r *rollout) awaitKubelets() (tasks []task) {
	for _, n := range r.nodes {
		done := r.progress.Done[n.who()][Apply]
		if done.dropsKubernetesCA && r.usable(n) && r.progress.Peak[n.Name] >= cluster.LevelRegistered && !n.Kube.LastBeat.After(done.At) {
			tasks = append(tasks, waitFor(n.step(Await, "wait for the kubelet of "+n.Name), &Blocker{HealthTimeout,
				"its kubelet has not renewed its lease since it dropped the old CA", "Read `talosctl logs kubelet`: it needs the bootstrap token to get a new certificate."}))
		}
	}
	return tasks
}

// awaitCertificates waits for each node that has switched to the new Talos CA, and still
// shows a certificate from the old one. No control plane could reach it after the last pass.
func (r *rollout) awaitCertificates() (tasks []task) {
	talos := r.goal.Lineage.Newest().Talos.Issuer
	for _, n := range r.nodes {
		if r.usable(n) && n.credentials.Talos.Issuer == talos && n.Machine.Issuer != "" && n.Machine.Issuer != talos {
			tasks = append(tasks, waitFor(n.step(Await, "wait for the new certificate of "+n.Name), &Blocker{HealthTimeout,
				"it still shows a certificate from the old Talos CA", "A worker gets a new one from a control plane's port 50001, so check that it can reach that."}))
		}
	}
	return tasks
}

// stranded reports whether a node's kubelet is cut off by an API server that
// has dropped the old CA. It goes out of turn: its last pass is the very cure.
func (r *rollout) stranded(n *node) bool {
	newest := r.goal.Lineage.Newest()
	switched := n.credentials.Talos.Issuer == newest.Talos.Issuer && n.credentials.Kubernetes.Issuer == newest.Kubernetes.Issuer
	if !switched || n.credentials.Kubernetes == newest.Kubernetes || !r.recovering(n) || !r.runsDesired(n) {
		return false
	}
	// That pass also drops the old Talos CA, which must be due.
	if slices.ContainsFunc(r.controlPlanes, func(other *node) bool { return other.credentials.Talos != newest.Talos }) {
		return false
	}
	ahead := func(other *node) bool { return r.usable(other) && other.credentials.Kubernetes == newest.Kubernetes }
	// One API server restarts at a time.
	return slices.ContainsFunc(r.controlPlanes, ahead) && !slices.ContainsFunc(r.controlPlanes, func(other *node) bool { return ahead(other) && r.unavailable(other) })
}

// trustingAll suits a worker in every pass.
func (r *rollout) trustingAll() cluster.Credentials {
	lineage, all := r.goal.Lineage, r.goal.Lineage.Newest()
	all.Talos, all.Kubernetes = cluster.NewTrust(all.Talos.Issuer, lineage.Talos.Live...), cluster.NewTrust(all.Kubernetes.Issuer, lineage.Kubernetes.Live...)
	return all
}

// The steps of a rotation that are for the cluster. Each changes nothing the second
// time, so a run does them anew until one has succeeded.
var (
	autoscaledServers = Who{Name: "autoscaled servers"}
	systemPods        = Who{Name: "system pods"}
	bootstrapTokens   = Who{Name: "bootstrap tokens"}
)

// clusterTask waits until the nodes are back from the last pass.
func (r *rollout) clusterTask(phase phase, step Step) []task {
	t := task{phase: phase, steps: []Step{step}}
	if n := first(r.nodes, r.unavailable); n != nil {
		t.needs = queued(n.Name + " must recover first")
	}
	return []task{t}
}

// renewAutoscaled replaces the servers that nobody can reconfigure. They must trust a
// new CA before an API server uses it, or they could not even be drained.
func (r *rollout) renewAutoscaled(phase phase, aim string, credentials cluster.Credentials) []task {
	step := Step{Kind: RenewAutoscaled, Who: autoscaledServers, Text: "drain and replace each autoscaled server, so that they " + aim, Credentials: credentials, Pins: r.pins}
	if r.goal.Autoscaled {
		if done, ok := r.progress.Done[autoscaledServers][RenewAutoscaled]; ok && done.Credentials == credentials {
			return nil
		}
		return r.clusterTask(phase, step)
	}
	var left []string
	for _, name := range slices.Sorted(maps.Keys(r.Snapshot.Kubernetes.Nodes)) {
		if mark := r.Snapshot.Kubernetes.Nodes[name].Mark; mark.Owner == r.Record.Owner && mark.Pool != "" {
			left = append(left, name)
		}
	}
	if len(left) == 0 || phase != phaseRenewFirst {
		return nil
	}
	return []task{{phase: phase, steps: []Step{step}, needs: &Blocker{Fatal, "no pool is autoscaled any more, and the rotation would cut off " + health.List(left),
		"Declare the pool again until the rotation is done, or delete those servers and their Nodes."}}}
}

func (r *rollout) restartPods() []task {
	n := first(r.controlPlanes, r.usable)
	if !r.goal.Lineage.Kubernetes.Rotating() || n == nil || r.progress.has(systemPods, RestartPods) {
		return nil
	}
	if r.progress.Offline {
		r.out.warn("Pods that use the Kubernetes API lose it when its CA changes, until they restart. `pulumi up` restarts those of Talos's manifests, and names the others.")
	}
	return r.clusterTask(phaseRestartPods, Step{
		Kind: RestartPods, Who: systemPods, Text: "restart the pods of Talos's manifests, so that they trust the new Kubernetes CA",
		Machine: n.Machine, Credentials: r.goal.Lineage.Newest(),
	})
}

// revokeTokens comes last, since Talos puts back the Secret of any control plane's token.
func (r *rollout) revokeTokens() []task {
	if !r.goal.Lineage.Tokens.Rotating() || r.progress.has(bootstrapTokens, RevokeTokens) {
		return nil
	}
	return r.clusterTask(phaseRevoke, Step{Kind: RevokeTokens, Who: bootstrapTokens, Text: "revoke the old bootstrap token"})
}
