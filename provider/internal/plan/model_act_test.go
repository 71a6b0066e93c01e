package plan_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

var errNoAPI = errors.New("the Kubernetes API is not ready")

// act carries out a step, however harmful it is.
func (c *model) act(step plan.Step) error {
	switch step.Kind {
	case plan.Forget, plan.Backup:
		return nil
	case plan.Drain, plan.Uncordon, plan.Label, plan.DeleteNode, plan.SyncManifests:
		return c.actOnKubernetes(step)
	}
	m := c.target(step)
	if m.stage != maintenance && m.stage != booting && m.stage != running {
		return errors.New("the machine is busy")
	}
	var config *cluster.Config
	if step.Config != nil {
		config = new(*step.Config)
		config.Mark = step.Mark
	}
	switch step.Kind {
	case plan.Configure:
		m.config = config
		// A machine that booted from an ISO installs the version in its config.
		m.nextTalos = tagOf(config.InstallerImage)
		c.enter(m, accepted)
	case plan.Claim, plan.Apply, plan.Try:
		m.config, m.staged = config, nil
	case plan.Stage:
		m.staged = config
	case plan.Reboot:
		m.staged = config
		c.takeDown(m)
	case plan.Upgrade:
		m.nextTalos = tagOf(step.Image)
		c.takeDown(m)
	case plan.Reset:
		m.wipes = true
		c.takeDown(m)
	case plan.Bootstrap:
		m.founding = true
	case plan.LeaveEtcd, plan.RemoveMember:
		return c.actOnEtcd(step, m)
	default:
		panic(fmt.Sprintf("the model cannot %s", step.Kind))
	}
	return nil
}

func (c *model) takeDown(m *machine) {
	if m.stage == booting {
		c.enter(m, stopping)
	} else {
		c.enter(m, told)
	}
}

func tagOf(image string) cluster.Version { return version(image[strings.LastIndex(image, ":")+1:]) }

func version(text string) cluster.Version {
	parsed, err := cluster.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

// target is the machine to which a step's call goes.
func (c *model) target(step plan.Step) *machine {
	if step.Machine.Via.IsZero() {
		return c.at(step.Machine.Address.Host)
	}
	return c.at(step.Machine.Peer)
}

func (c *model) actOnEtcd(step plan.Step, m *machine) error {
	switch {
	case !c.votes(m) || !c.quorum():
		return errors.New("etcd has no leader")
	case step.Kind == plan.LeaveEtcd:
		c.removeMember(m.member)
		m.member, m.left, m.founding = 0, true, false
	default:
		c.removeMember(step.MemberID)
	}
	return nil
}

func (c *model) actOnKubernetes(step plan.Step) error {
	node := c.nodes[step.KubeNode.Name]
	switch {
	case !c.api():
		return errNoAPI
	case step.Kind == plan.SyncManifests:
		c.manifests = step.Config.Manifests
	case step.Kind == plan.DeleteNode:
		delete(c.nodes, step.KubeNode.Name)
	case node == nil:
		return errors.New("there is no such Node")
	case step.Kind == plan.Label:
		node.Extras = step.Config.Extras.Fingerprint()
	case step.Kind == plan.Uncordon:
		node.Cordon = cluster.Cordon{}
	case step.Evict:
		node.Cordon = cluster.Cordon{State: cluster.Drained, ChangeID: step.ChangeID}
	default:
		node.Cordon = cluster.Cordon{State: cluster.Abandoned, ChangeID: step.ChangeID}
	}
	return nil
}

// harm says what is wrong with taking a step now, by the true state of the model
// and not by what was observed of it. It is empty if nothing is.
func (s *stack) harm(step plan.Step, destroy bool) string {
	switch step.Kind {
	case plan.Forget, plan.Backup, plan.SyncManifests:
		return ""
	case plan.Drain, plan.Uncordon, plan.Label, plan.DeleteNode:
		return s.harmToNode(step)
	}
	m := s.target(step)
	node, declared := s.spec.Nodes[step.Who.Name]
	itsPlace := declared && (node.Address.Host == m.host || node.MaintenanceAddress.Host == m.host)
	switch {
	case step.Kind == plan.RemoveMember:
		return s.harmOfRemoval(step.MemberID)
	case m.foreign, m.outsider && (!itsPlace || !s.spec.Adopt.Allowed()):
		return "it writes to a stranger"
	case step.Kind == plan.Configure && (!itsPlace || m.stage > accepted || node.MAC != "" && node.MAC != m.mac):
		return "it configures a machine that is not the node's"
	case step.Config != nil && m.config != nil && (m.config.Role != step.Config.Role || !m.outsider && m.config.Mark.Node != step.Who.Name):
		return "it sends " + m.name() + " the config of another node"
	case destroy:
		return ""
	case node.Paused && itsPlace:
		return "it changes a paused node"
	case step.Kind == plan.Bootstrap:
		return s.harmOfBootstrap(m)
	case (step.Kind == plan.Reset || step.Kind == plan.LeaveEtcd) && s.wanted(m):
		return "it removes a machine that is declared"
	case step.Kind == plan.LeaveEtcd:
		return s.harmOfRemoval(m.member)
	case step.Kind == plan.Reset || step.Kind == plan.Reboot || step.Kind == plan.Upgrade:
		return s.harmOfStop(step, m)
	}
	return ""
}

// wanted reports whether the program declares a machine, under the name that it has.
func (s *stack) wanted(m *machine) bool {
	if m.config == nil || m.wipes {
		return false
	}
	node := s.spec.Nodes[m.config.Mark.Node]
	return node.Address.Host == m.host && node.MaintenanceAddress.IsZero()
}

func (s *stack) harmToNode(step plan.Step) string {
	node := s.nodes[step.KubeNode.Name]
	switch {
	case node == nil:
	case node.outsider && !s.spec.Adopt.Allowed():
		return "it writes to a stranger's Node"
	case step.Kind == plan.DeleteNode && slices.ContainsFunc(s.machines, func(m *machine) bool { return m.id == node.machineID && s.wanted(m) }):
		return "it deletes the Node of a machine that is declared"
	}
	return ""
}

// harmOfBootstrap overlooks the data on a machine that neither state nor the
// program knows of, since nobody could ask that one.
func (s *stack) harmOfBootstrap(founder *machine) string {
	if s.record.Bootstrapped {
		return "it bootstraps a cluster that state knows to exist"
	}
	for _, m := range s.machines {
		if m != founder && (m.member != 0 || m.founding) && (s.wanted(m) || s.servesAPI(m)) {
			return "it starts a second etcd beside that of " + m.name()
		}
	}
	return ""
}

func (s *stack) harmOfRemoval(id uint64) string {
	member := s.member(id)
	if member == nil {
		return ""
	}
	voters, _, staying := s.census()
	had := 2*staying > voters
	for _, m := range s.machines {
		switch {
		case m.member != id:
		case m.outsider || s.wanted(m):
			return "it removes the member of " + m.name() + ", which is to stay"
		case s.votes(m) && m.stage == running:
			staying--
		}
	}
	if !member.Learner && had && 2*staying <= voters-1 {
		return fmt.Sprintf("it costs the quorum: %d of %d members stay up", staying, voters-1)
	}
	return ""
}

func (s *stack) harmOfStop(step plan.Step, m *machine) string {
	voters, _, staying := s.census()
	member := s.member(m.member)
	// One or two members cannot keep a quorum through a reboot.
	warned := voters <= 2 && step.Kind != plan.Reset && step.Warning != ""
	switch node := s.nodes[m.name()]; {
	case m.stage != running:
	case step.Kind == plan.Reset && member != nil && !member.Learner && !s.quorum():
		return "it wipes etcd data while there is no quorum"
	case s.votes(m) && 2*staying > voters && 2*(staying-1) <= voters && !warned:
		return fmt.Sprintf("it costs the quorum: %d of %d members stay up", staying-1, voters)
	case !m.controlPlane() && node != nil && node.machineID == m.id && node.Cordon.State != cluster.Drained && node.Cordon.State != cluster.Abandoned:
		return "it takes a worker down undrained"
	}
	return ""
}
