// Command talos-sim runs simulated Talos machines on loopback addresses.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const usage = `talos-sim runs simulated Talos machines on loopback addresses.

  talos-sim serve  --dir D --machines N [--first-address 127.20.0.1] [--talos-version V] [--delays visible|fast]
                   [--hetzner [--autoscaler-speed N]]
  talos-sim status --dir D
  talos-sim do     --dir D power-off|power-on|hang|wipe|swap|reboot|keep-config ADDRESS
  talos-sim do     --dir D fail-pulls|deny-pulls|cut-registry|stall-pulls|allow-pulls|fail-install|allow-install ADDRESS

serve stays in the foreground, and creates D/ready once the machines answer.
With --hetzner it also runs a fake Hetzner Cloud: export the lines of D/env.
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()

	if err != nil {
		fmt.Fprintln(os.Stderr, "talos-sim:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	if len(args) == 0 {
		return fmt.Errorf("no command\n\n%s", usage)
	}

	var err error
	switch args[0] {
	case "serve":
		err = serve(ctx, args[1:], out)
	case "status":
		err = status(ctx, args[1:], out)
	case "do":
		err = do(ctx, args[1:], out)
	case "help", "-h", "--help":
		err = flag.ErrHelp
	default:
		err = fmt.Errorf("unknown command %q\n\n%s", args[0], usage)
	}

	if errors.Is(err, flag.ErrHelp) {
		_, err = io.WriteString(out, usage)
	}
	return err
}

// commandLine is a command's flags, with the --dir that all of them need.
type commandLine struct {
	*flag.FlagSet

	dir string
}

func newCommandLine(name string) *commandLine {
	c := &commandLine{FlagSet: flag.NewFlagSet(name, flag.ContinueOnError)}
	c.SetOutput(io.Discard)
	c.StringVar(&c.dir, "dir", "", "")
	return c
}

func (c *commandLine) parse(args []string, operands int) error {
	if err := c.Parse(args); err != nil {
		return fmt.Errorf("%s: %w", c.Name(), err)
	}
	if c.dir == "" {
		return fmt.Errorf("%s needs --dir", c.Name())
	}
	if c.NArg() != operands {
		return fmt.Errorf("%s takes %d arguments after its flags, not %d\n\n%s", c.Name(), operands, c.NArg(), usage)
	}
	return nil
}
