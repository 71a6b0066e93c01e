package plan

// label writes through the Kubernetes API the labels and taints that a worker
// may not give itself.
func label(s *state) (tasks []task) {
	for _, n := range s.nodes {
		have := n.Record.Seen.Extras
		if s.Snapshot.Kubernetes.Listed {
			have = n.Kube.Extras
		}
		if n.Spec.Paused || have == n.final.Extras.Fingerprint() {
			continue
		}
		step := n.step(Label, "set the labels and taints of "+n.Name+" through the Kubernetes API")
		if step.Config = n.final; n.Kube.Name == "" {
			step.needs = unhealthy(n)
		}
		tasks = append(tasks, task{phase: phaseLabel, steps: []Step{step}, needs: queuedIf(!s.usable(n) || !s.bootstrapped, n.Name+" must be up first")})
	}
	return tasks
}
