package talos

import (
	"cmp"
	"context"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	talosclient "github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/talos-native/pulumi-talos-native/provider/internal/cluster"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/redact"
)

// troubleDeadline bounds the search for a cause. A look is sound without one.
const troubleDeadline = 2 * time.Second

// quoterFor knows the program's secrets and those of the machine's own config.
func (c *Client) quoterFor(config *cluster.Config) quoter {
	return newQuoter(c.secrets, c.knowsPatches, config)
}

// Quoter makes the words of a machine with this config fit for a message.
func (c *Connector) Quoter(config *cluster.Config) func(string) string {
	return newQuoter(c.Secrets, c.KnowsPatches, config)
}

func newQuoter(program redact.Secrets, knowsPatches bool, config *cluster.Config) quoter {
	secrets := sync.OnceValue(func() redact.Secrets {
		if knowsPatches {
			return program.With(config)
		}
		return program.WithAll(config)
	})
	return func(text string) string {
		if text == "" {
			return ""
		}
		return secrets().Line(text)
	}
}

var (
	crashEvent = regexp.MustCompile(`^Error running \S+ going to restart [^:]*: (.*)`)
	lastLog    = regexp.MustCompile(`^(.*?) \(last log (".*")\)$`)
)

// service reads one entry of the service list. Its Detail has yet to be quoted.
func service(info *machine.ServiceInfo) cluster.Service {
	service := cluster.Service{State: info.GetState()}
	if service.Healthy = service.Running() && info.GetHealth().GetHealthy(); service.Healthy {
		return service
	}
	events := info.GetEvents().GetEvents()
	if len(events) > 0 {
		service.Detail = events[len(events)-1].GetMsg()
	}
	if failure := info.GetHealth().GetLastMessage(); service.Running() && failure != "" {
		service.Detail = "health check: " + dial.Meaning(failure)
	}
	// Talos restarts a crashed service every 5 seconds, so a look may find it running.
	for _, event := range slices.Backward(events) {
		if crash := crashEvent.FindStringSubmatch(event.GetMsg()); crash != nil {
			service.Crashed, service.Detail = true, crash[1]
			break
		}
		// A health check that ends while it runs is newer news than any crash.
		checked := strings.HasPrefix(event.GetMsg(), "Health check")
		if running := event.GetState() == "Running"; running == checked {
			break
		}
	}
	return service
}

// explainServices finds the last words of a kubelet or an etcd that has crashed, and
// how the kubelet's pull is going. It quotes what every service says.
func (c *Client) explainServices(ctx context.Context, seen, last *cluster.Machine, quote quoter) {
	for id, service := range seen.Services {
		if id == "kubelet" && seen.Config != nil {
			// A pull that is over by the next look needs no explaining.
			if service.State == "Preparing" && (last.BootID == "" || last.Services[id].State == "Preparing") {
				service.Detail = cmp.Or(c.kubeletPull(ctx, seen.Config), service.Detail)
			} else if words := abandonedPull(service, seen.Config); words != "" {
				service.LacksImage, service.Detail = true, words
			}
		}
		if service.Crashed && (id == "kubelet" || id == "etcd") {
			service.Detail = c.lastWords(ctx, id, service.Detail)
			// A service that has just been started again may have the flag no more.
			service.Refuses = !service.Running() && refusesConfig(service.Detail, id, seen.Config)
		}
		service.Detail = quote(service.Detail)
		seen.Services[id] = service
	}
}

// kubeletPull is the console's last news of the kubelet's image. To pull that is all
// that its service does while it prepares, and Talos retries for 20 minutes.
func (c *Client) kubeletPull(ctx context.Context, config *cluster.Config) string {
	image := "kubelet:" + config.Components[cluster.Kubelet].String()
	var progress installProgress
	c.followConsole(ctx, &machine.DmesgRequest{}, func(line string) {
		if strings.Contains(line, image) {
			progress = progress.read(line)
		}
	})
	return progress.said
}

var failedPull = regexp.MustCompile(`failed to pull image "([^"]+)".*`)

// abandonedPull is why a service has stopped for want of an image that the config
// still names, or else empty. Talos pulls again only when the service is restarted.
func abandonedPull(service cluster.Service, config *cluster.Config) string {
	match := failedPull.FindStringSubmatch(service.Detail)
	// A pull that a restart cuts short fails too, for a moment.
	if service.State != "Failed" || match == nil || !incurable.MatchString(match[0]) || !slices.Contains(strings.Fields(string(config.Data)), match[1]) {
		return ""
	}
	return padding.ReplaceAllString(match[0], "")
}

// lastWords goes to the log only if the line in Talos's event is not the error.
func (c *Client) lastWords(ctx context.Context, id, crash string) (words string) {
	if parts := lastLog.FindStringSubmatch(crash); parts != nil {
		line, _ := strconv.Unquote(parts[2])
		var isError bool
		if words, isError = entry(line); isError {
			return words
		}
		crash = parts[1]
	}
	return cmp.Or(lastError(c.tail(ctx, constants.SystemContainerdNamespace, id)), words, crash)
}

// requiredVolumes are those without which the kubelet or etcd never starts.
var requiredVolumes = []string{constants.StatePartitionLabel, constants.EphemeralPartitionLabel, "ETCD", "CRI", "KUBELET", "LOG"}

// bootFailure finds what holds a boot up below the services: a volume, or a task.
func (c *Client) bootFailure(ctx context.Context, seen, last *cluster.Machine, quote quoter) (failure cluster.BootFailure) {
	kubelet, etcd := seen.Services["kubelet"], seen.Services["etcd"]
	awaited := kubelet.Detail + etcd.Detail
	// A boot that has started cri is past its tasks, and a service names the volume that it awaits.
	started := seen.Services["cri"].Running()
	if seen.Stage != "booting" || started && !strings.Contains(awaited, "volume") {
		return failure
	}
	_ = each(ctx, c, func(r *block.VolumeStatus) {
		id, volume := r.Metadata().ID(), r.TypedSpec()
		if volume.Phase == block.VolumePhaseFailed && failure.Words == "" && (slices.Contains(requiredVolumes, id) || strings.Contains(awaited, strconv.Quote(id))) {
			// Other failures can pass, as when a key server or a disk comes late.
			failure = cluster.BootFailure{Volume: id, Words: quote(volume.ErrorMessage), Lasting: strings.Contains(volume.ErrorMessage, "type mismatch")}
		}
	})
	switch {
	case failure.Volume != "" || started:
		return failure
	case last.BootID == seen.BootID && last.BootFailure.Task != "":
		return last.BootFailure
	}
	// machined's own log has the same lines, but each of our calls adds three to it.
	stream, err := c.machine.Dmesg(ctx, &machine.DmesgRequest{})
	if err != nil {
		return failure
	}
	log, err := talosclient.ReadStream(stream)
	if err != nil {
		return failure
	}
	defer log.Close()
	text, _ := io.ReadAll(io.LimitReader(log, mostLogBytes))
	task, words := failedTask(string(text))
	return cluster.BootFailure{Task: task, Words: quote(words), Lasting: task != ""}
}

var (
	kernelPrefix = regexp.MustCompile(`\w+: +\w+: \[\d{4}-[^\]]+\]: `)
	pausedTask   = regexp.MustCompile(`(\w+) failed, rebooting in \d+ minutes\.[^\n]*error:\s*((?s).*)`)
	errorCount   = regexp.MustCompile(`^\d+ errors? occurred:`)
)

// failedTask finds in the kernel's log a task at which Talos has stopped the
// boot. It then waits 35 minutes, reboots, and stops there again.
func failedTask(dmesg string) (task, words string) {
	match := pausedTask.FindStringSubmatch(kernelPrefix.ReplaceAllString(dmesg, "\n"))
	if match == nil {
		return "", ""
	}
	first, rest, _ := strings.Cut(match[2], "\n")
	if !errorCount.MatchString(first) {
		return match[1], first
	}
	var causes []string
	for line := range strings.Lines(rest) {
		if cause, listed := strings.CutPrefix(strings.TrimSpace(strings.ReplaceAll(line, `\x09`, " ")), "* "); listed {
			causes = append(causes, cause)
		}
	}
	return match[1], strings.Join(causes, "; ")
}

// diagnostics lists what Talos itself warns of. Their messages are fixed texts, unlike their details.
func (c *Client) diagnostics(ctx context.Context) (found []cluster.Diagnostic) {
	// They only explain, so a look does not fail for want of them.
	_ = each(ctx, c, func(r *runtime.Diagnostic) {
		found = append(found, cluster.Diagnostic{ID: r.Metadata().ID(), Message: r.TypedSpec().Message})
	})
	return found
}

// explainTrouble fills in the node's own account of whatever is wrong with it.
func (c *Client) explainTrouble(ctx context.Context, seen, last *cluster.Machine, quote quoter) {
	ctx, cancel := context.WithTimeout(ctx, troubleDeadline)
	defer cancel()
	c.explainServices(ctx, seen, last, quote)
	seen.BootFailure = c.bootFailure(ctx, seen, last, quote)
}
