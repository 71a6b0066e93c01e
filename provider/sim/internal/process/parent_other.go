//go:build !linux

package process

import "os/exec"

// dieWithParent needs Linux. Elsewhere, children survive a simulator that is
// killed without the chance to stop them.
func dieWithParent(*exec.Cmd) {}
