//go:build unix

package inferx

import (
	"os"

	"github.com/charmbracelet/x/term"
	"golang.org/x/sys/unix"
)

// drawsTable reports whether the CLI is drawing its table. It does not tell a
// provider, but the two share a terminal, which is raw only for that display.
// A shell's line editor reads key by key too, but leaves Ctrl-C to the terminal.
// A wrong answer costs only looks: the status is sent either way.
func drawsTable() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	state, err := term.GetState(terminal.Fd())
	return err == nil && state.Lflag&(unix.ICANON|unix.ISIG) == 0
}
