package plan_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
)

var errNoAPI = errors.New("the Kubernetes API is not ready")

// act carries out a step, however harmful it is.
func (c *model) act(step plan.Step) error {
	if err := c.pull(step); err != nil {
		return err
	}
	switch step.Kind {
	case plan.Forget, plan.Backup, plan.SpendRestore, plan.RenewAutoscaled, plan.RestartPods, plan.RevokeTokens:
		return nil
	case plan.Resize, plan.PowerOn, plan.EndResize:
		return c.actOnCloud(step)
	case plan.VerifySnapshot, plan.ScheduleBackups, plan.UnscheduleBackups:
		return c.actOnBackups(step)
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
		if len(config.Newer) > 0 && strings.Contains(string(config.Data), "interval: -") {
			return finalError{errors.New("interval cannot be negative")}
		}
	}
	switch step.Kind {
	case plan.Configure:
		m.config = config
		m.install(config)
		c.enter(m, accepted)
	case plan.Claim, plan.Apply, plan.Try:
		m.config, m.staged = config, nil
	case plan.Stage:
		m.staged = config
	case plan.Reboot, plan.Rejoin:
		m.staged = config
		c.takeDown(m)
	case plan.Install:
		// The installer runs to its end even if its caller does not.
		m.config, m.staged, m.nextTalos = config, nil, tagOf(step.Image)
	case plan.Upgrade:
		if m.talos.Minor < 13 {
			m.nextTalos = tagOf(step.Image)
		}
		c.takeDown(m)
	case plan.Reset, plan.Wipe:
		m.wipes, m.wipesDisk, m.staysOff = true, step.WholeDisk, step.PowerOff
		c.takeDown(m)
	case plan.WipeEtcd:
		m.wipesEtcd = true
		c.takeDown(m)
	case plan.RestartKubelet, plan.Pull, plan.DryRun:
	case plan.Bootstrap, plan.Recover:
		m.founding, m.gaveUp = true, false
	case plan.Compact, plan.Defragment, plan.Disarm:
		return c.maintain(step, m)
	case plan.LeaveEtcd, plan.RemoveMember:
		return c.actOnEtcd(step, m)
	default:
		panic(fmt.Sprintf("the model cannot %s", step.Kind))
	}
	return nil
}

// installTicks is how much longer than other steps an install takes.
const installTicks = 6

// finishInstall writes the mark that follows the installer.
func (c *model) finishInstall(step plan.Step) error {
	m := c.target(step)
	if !m.answers() || m.boot != step.Machine.BootID {
		return errors.New("the machine went away")
	}
	m.config = new(*m.config)
	m.config.Mark.Install = step.Installed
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
	case c.refusesWrites() && step.Kind != plan.DeleteNode:
		return errNoSpace
	case step.Kind == plan.SyncManifests:
		c.manifests = step.Sync.ID
	case step.Kind == plan.DeleteNode:
		if delete(c.nodes, step.KubeNode.Name); step.KubeNode.Cordon.State == cluster.Drained {
			c.pool.returned, c.pool.missing = c.now, step.KubeNode.Name
		}
	case node == nil:
		return errors.New("there is no such Node")
	case step.Kind == plan.Label:
		node.Extras = step.Config.Extras.Fingerprint()
	case step.Kind == plan.Uncordon:
		node.Cordon, c.pool.returned = cluster.Cordon{}, c.now
	case step.Drain.Skip:
		node.Cordon = cluster.Cordon{State: cluster.Skipped, ChangeID: step.ChangeID}
	case step.Evict:
		node.Cordon, node.skipped = cluster.Cordon{State: cluster.Drained, ChangeID: step.ChangeID}, false
	default:
		node.Cordon = cluster.Cordon{State: cluster.Abandoned, ChangeID: step.ChangeID}
		node.skipped = c.target(step).trouble != kubeletCrashes && step.KubeNode.LeaseFresh
	}
	return nil
}
