package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// How the mark of an install ends, once its outcome is known.
const (
	installSucceeded = "/installed"
	installFailed    = "/failed"
)

// installs are the runs of the installer that a node needs before it is rebooted
// into an upgrade.
//
// Talos has two boot slots, and the installer writes the one that is not the
// default. With v2 installed beside a running v1, an install of v3 would overwrite
// v1, and leave only v2, which never ran, to fall back on. So v1 goes in between.
func installs(s *state, n *node) []Step {
	step, pending := install(s, n), pendingInstall(n.Machine)
	switch {
	case pending == step.Installed:
		return nil
	case pending == "" || pending == step.Mark.Install || strings.HasSuffix(pending, installFailed):
		return []Step{step}
	}
	running := s.runningInstaller(n.Machine).Image(s.Spec.FactoryHost, n.Machine.Talos)
	text := fmt.Sprintf("install Talos %s on %s again, so that it stays the version to fall back on", n.Machine.Talos, n.Name)
	return []Step{installStep(n, running, text), step}
}

func install(s *state, n *node) Step {
	step := installStep(n, n.final.InstallerImage, fmt.Sprintf("install Talos %s on %s", s.Spec.TalosOf(n.Name), n.Name))
	step.Installed, step.InstallFailed = step.Mark.Install+installSucceeded, step.Mark.Install+installFailed
	return step
}

// takeBack makes the running version the one that a node boots again.
func takeBack(s *state, n *node) Step {
	return installStep(n, n.final.InstallerImage,
		fmt.Sprintf("install Talos %s on %s again, so that it does not boot the upgrade that was taken back", s.Spec.TalosOf(n.Name), n.Name))
}

// installStep leaves no mark once it has succeeded.
func installStep(n *node, image, text string) Step {
	step := n.step(Install, text)
	step.Image, step.Config, step.Mark = image, n.Machine.Config, n.mark
	step.Mark.Install = installMark(n, image)
	pending := pendingInstall(n.Machine)
	step.InstallBegun = pending != "" && !strings.HasSuffix(pending, installSucceeded) && !strings.HasSuffix(pending, installFailed)
	return step
}

// installMark stands for the run of one installer in the machine's present boot.
func installMark(n *node, image string) string {
	return cluster.Digest(n.Machine.BootID) + "/" + cluster.Digest(image)
}

// pendingInstall is the mark of an install that the machine has yet to boot, if any.
func pendingInstall(machine *cluster.Machine) string {
	if config := machine.Config; config != nil && config.Mark.Install != "" && strings.HasPrefix(config.Mark.Install, cluster.Digest(machine.BootID)) {
		return config.Mark.Install
	}
	return ""
}

// noControlPlaneInstalled reports whether the run has given up for good on the
// install of every control plane, so that no worker can come to answer.
func (s *state) noControlPlaneInstalled() bool {
	return !s.bootstrapped && !slices.ContainsFunc(s.controlPlanes, func(n *node) bool {
		return n.Machine.Up() || s.progress.Failed[n.who()].Blocked.Timeout != Fatal
	})
}
