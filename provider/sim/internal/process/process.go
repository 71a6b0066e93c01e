// Package process runs child programs that cannot outlive the simulator.
package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Run runs a program until it exits or ctx ends, with its output in logPath.
// An exit of its own is an error that quotes the end of the log.
func Run(ctx context.Context, logPath, program string, args ...string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	// Nothing is inherited, least of all a proxy. Collecting garbage less often
	// saves a good part of the start-up's CPU time.
	cmd.Env = []string{"GOGC=400", "GOMEMLIMIT=1GiB"}
	dieWithParent(cmd)

	// The kernel takes the forking thread for the parent, so it must stay alive.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	err = cmd.Run()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("%s ended (%w); its log ends with:\n%s", filepath.Base(program), err, tail(logPath))
}

func tail(path string) []byte {
	const size = 2000

	text, _ := os.ReadFile(path)
	return text[max(0, len(text)-size):]
}
