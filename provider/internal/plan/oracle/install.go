package oracle

import (
	"fmt"
	"strings"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// installed ends the mark of an install that has succeeded.
const installed = "/installed"

// installMark stands for the run of one installer in the machine's present boot.
func installMark(machine *cluster.Machine, image string) string {
	return cluster.Digest(machine.BootID) + "/" + cluster.Digest(image)
}

// pendingInstall is the mark of an install that the machine has yet to boot, if any.
func pendingInstall(machine *cluster.Machine) string {
	if machine == nil || machine.Config == nil || !strings.HasPrefix(machine.Config.Mark.Install, cluster.Digest(machine.BootID)) {
		return ""
	}
	return machine.Config.Mark.Install
}

// sameMark overlooks the install of an earlier boot, which the next config drops.
func sameMark(have, want cluster.Mark) bool {
	have.Install = want.Install
	return have == want
}

func (p *planner) install(n *node) Step {
	step := n.step(Install, fmt.Sprintf("install Talos %s on %s", p.spec.TalosVersion, n.name))
	step.Image, step.Config, step.Mark = n.final.InstallerImage, n.machine.Config, n.mark
	step.Mark.Install = installMark(n.machine, step.Image)
	step.Installed = step.Mark.Install + installed
	return step
}
