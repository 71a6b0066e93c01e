package talos

import (
	"context"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
)

// FollowInstall reports how a first install is going, until the context or the
// connection ends. Only the console tells, and a failed install reboots within
// seconds, so a poll would miss the cause.
func (c *Client) FollowInstall(ctx context.Context, installing *cluster.Machine, report func(cluster.FirstInstall)) {
	quote := c.quoterFor(installing.Config)
	var progress installProgress
	c.followConsole(ctx, &machine.DmesgRequest{Follow: true}, func(line string) {
		if next := progress.read(line); next != progress {
			progress = next
			report(cluster.FirstInstall{BootID: installing.BootID, Said: quote(withoutValues(progress.said)), Incurable: progress.incurable})
		}
	})
}

// installProgress is the last thing worth telling of a first install.
type installProgress struct {
	said              string
	failed, incurable bool
}

// read takes in a line of the console. It passes on only lines that it knows,
// since the installer also prints the kernel's arguments and parts of the config.
func (p installProgress) read(line string) installProgress {
	if text, ok := pullError(line); ok {
		return installProgress{said: text, failed: true, incurable: incurable.MatchString(text)}
	}
	text := strings.TrimPrefix(line, "[talos] ")
	starts := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	switch task := starts("task install "); {
	case p.failed && (task || strings.HasSuffix(text, ": starting...")):
		// Talos logs an error only once, but the start of every retry. The task's own failure only sums up.
		return p
	case starts("Error: "), task && strings.Contains(text, ": failed: "):
		return installProgress{said: text, failed: true}
	case starts("failed to pull image "):
		return installProgress{said: text, failed: true, incurable: incurable.MatchString(text)}
	case starts("pulling image "), starts("running Talos installer "), task && strings.HasSuffix(text, "install successful"):
		return installProgress{said: text}
	}
	return p
}
