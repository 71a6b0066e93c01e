package plan_test

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/pki"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/render"
)

// keyring is the secrets as Secrets and ClusterNodes keep them. It is zero where configs hold none.
type keyring struct {
	settled   *pki.Secrets
	rotations pki.Rotations
	lineage   cluster.Lineage
	// elsewhere is what talosctl has put on the machines.
	elsewhere  *pki.Secrets
	autoscaled bool
}

func newKeyring(settled *pki.Secrets, rotations pki.Rotations) keyring {
	k := keyring{settled: settled, rotations: rotations}
	k.lineage = k.newest().Lineage()
	return k
}

func (k keyring) newest() *pki.Secrets {
	newest, err := k.settled.Follow(k.rotations)
	if err != nil {
		panic(err)
	}
	return newest
}

// settle is the keyring after an update that succeeded.
func (k keyring) settle() keyring {
	if !k.lineage.Rotating() {
		return k
	}
	settled := newKeyring(k.newest(), k.rotations)
	settled.autoscaled = k.autoscaled
	return settled
}

func configsWith(secrets *pki.Secrets) func(cluster.Spec) plan.Configs {
	return func(spec cluster.Spec) plan.Configs {
		renderer, err := render.New(spec, secrets)
		if err != nil {
			panic(err)
		}
		return rendered{renderer}
	}
}

func (s *story) draw(name, value string) pki.Rotations {
	var triggers pki.Triggers
	*map[string]*string{"talosCa": &triggers.TalosCA, "kubernetesCa": &triggers.KubernetesCA, "tokens": &triggers.Tokens}[name] = value
	rotations, err := s.keys.rotations.Draw(pki.Placeholder(), triggers, time.Now())
	require.NoError(s.t, err)
	return rotations
}

// rotate does what Secrets does ahead of an update. It reads the words after the command.
func (s *story) rotate(words string) {
	rotations := s.keys.rotations
	switch name, value, _ := strings.Cut(words, " "); {
	case name == "autoscaled":
		s.keys.autoscaled = true
		return
	case strings.HasPrefix(value, "with talosctl"):
		_, behind, _ := strings.Cut(value, ", which stops before the last pass on ")
		s.rotateByHand(name, behind)
		return
	case name == "secretsYaml":
		var err error
		rotations, err = rotations.Take(pki.Placeholder(), s.keys.elsewhere)
		require.NoError(s.t, err)
	default:
		rotations = s.draw(name, value)
	}
	s.keys.rotations = rotations
	s.keys.lineage, s.configs = s.keys.newest().Lineage(), configsWith(s.keys.newest())
}

// rotateByHand gives the machines a secret that the stack has never heard of. behind
// names a node that is left in the second pass, or is empty.
func (s *story) rotateByHand(name, behind string) {
	other := s.clone()
	other.keys = newKeyring(s.keys.settled, s.draw(name, "by hand"))
	other.configs = configsWith(other.keys.newest())
	var left machine
	if behind != "" {
		other.up(s.faults("and kill it after: switch " + behind))
		left = *other.at(home(behind))
	}
	require.Equal(s.t, converged, other.up(faults{}).end)
	if behind != "" {
		*other.at(home(behind)) = left
		other.pass(leaseLife)
	}
	keys := s.keys
	*s.model = *other.model
	s.keys, s.keys.elsewhere = keys, other.keys.settled
}

// cutOff reports whether a machine's kubelet cannot talk to the API. It may meet any
// API server, and it keeps its certificate for as long as its own node trusts the CA.
func (c *model) cutOff(m *machine) bool {
	own := m.config.Credentials.Kubernetes
	if c.keys.settled == nil {
		return false
	}
	return slices.ContainsFunc(c.machines, func(server *machine) bool {
		if !c.servesAPI(server) {
			return false
		}
		theirs := server.config.Credentials.Kubernetes
		if m.kubeletCA == "" || !own.Has(m.kubeletCA) {
			m.kubeletCA = theirs.Issuer
		}
		return !own.Has(theirs.Issuer) || !theirs.Has(m.kubeletCA)
	})
}

// unknownCA reports whether a machine's certificate is from a CA that the provider does not trust.
func (c *model) unknownCA(m *machine) bool {
	return c.keys.settled != nil && m.stage > accepted && !slices.Contains(c.keys.lineage.Talos.Live, m.config.Credentials.Talos.Issuer)
}

// harmOfCredentials judges a step by every declared machine, even one that is off.
func (s *stack) harmOfCredentials(step plan.Step) string {
	if !s.keys.lineage.Rotating() {
		return ""
	}
	var target *machine
	if step.Config != nil && (step.Rolls() || step.Kind == plan.Configure) {
		target = s.target(step)
	}
	admitted := false
	for _, m := range s.machines {
		if !s.wanted(m) || m == target {
			continue
		}
		has := m.config.Credentials
		if step.Kind == plan.RevokeTokens && has.Tokens != s.keys.lineage.Newest().Tokens {
			return "it revokes the token of " + m.name()
		}
		if target == nil {
			continue
		}
		gets := step.Config.Credentials
		admitted = admitted || m.controlPlane() && has.Tokens == gets.Tokens
		switch controlPlane := step.Role == cluster.ControlPlane; {
		case controlPlane && (!has.Talos.Has(gets.Talos.Issuer) || !has.Kubernetes.Has(gets.Kubernetes.Issuer)):
			return "it uses a CA that " + m.name() + " does not trust"
		case !gets.Talos.Has(has.Talos.Issuer) || m.controlPlane() && !gets.Kubernetes.Has(has.Kubernetes.Issuer):
			return "it drops a CA that " + m.name() + " uses"
		case controlPlane && !m.controlPlane() && !gets.Kubernetes.Has(cmp.Or(m.kubeletCA, has.Kubernetes.Issuer)):
			return "it cuts off the kubelet of " + m.name()
		case !controlPlane && m.controlPlane() && gets.Talos.Accepted == "" && has.Talos.Accepted != "" && has.Talos.Issuer == gets.Talos.Issuer && target.config != nil && target.config.Credentials.Talos != gets.Talos:
			return "it leaves the worker trusting the old CA, which " + m.name() + " still hands out"
		}
	}
	if target != nil && step.Role == cluster.Worker && !admitted {
		return "no control plane knows the worker's token"
	}
	return ""
}

// unrotated names a machine that has anything but the newest secrets, or is empty.
func (s *stack) unrotated() string {
	for _, m := range s.machines {
		if s.keys.settled != nil && s.wanted(m) && m.config.Credentials != s.keys.lineage.Newest() {
			return m.name() + " still has an old secret"
		}
	}
	return ""
}
