package process

import (
	"os/exec"
	"syscall"
)

// dieWithParent also gives the child its own process group, so that Ctrl-C
// reaches only the simulator, which then stops it in order.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
