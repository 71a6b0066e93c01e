package talos

import (
	"context"
	"io"
	"regexp"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	talosclient "github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// InstallOutcome is what has become of a call to Install.
type InstallOutcome int

// The values of an InstallOutcome.
const (
	// NotInstalled means that the installer never started, or failed.
	NotInstalled InstallOutcome = iota
	Installing
	Installed
	// InstallForgotten means that the machine's log no longer reaches back so far.
	InstallForgotten
)

// LastInstall finds out whether the last installer of this boot was that of an
// image, and how it ended. It goes on when its caller has gone, and only
// machined's log tells. The caller must have applied a config just before its Install.
func (c *Client) LastInstall(ctx context.Context, image string) (InstallOutcome, error) {
	// The lock goes first. It is released after the end is logged, so once it is free, the log is final.
	if busy, err := c.installerBusy(ctx); busy || err != nil {
		return Installing, err
	}
	stream, err := c.machine.Logs(ctx, &machine.LogsRequest{Namespace: constants.SystemContainerdNamespace, Id: "machined", TailLines: -1})
	if err != nil {
		return 0, err
	}
	reader, err := talosclient.ReadStream(stream)
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	log, err := io.ReadAll(reader)
	if err != nil {
		return 0, err
	}
	// A stream that was cancelled on the way ends as if all were well.
	return outcomeIn(string(log), image), ctx.Err()
}

// installerBusy asks for an upgrade to no image. Talos takes the installer's lock
// before it looks at the request, so the refusal says whether another holds that.
func (c *Client) installerBusy(ctx context.Context) (bool, error) {
	stream, err := machine.NewLifecycleServiceClient(c.route).Upgrade(ctx, &machine.LifecycleServiceUpgradeRequest{Containerd: systemImages})
	if err == nil {
		_, err = stream.Recv()
	}
	switch code := status.Code(err); {
	case code == codes.InvalidArgument:
		return false, nil
	case code == codes.FailedPrecondition && strings.Contains(err.Error(), "in progress"):
		return true, nil
	}
	return false, err
}

// Talos 1.13 writes these lines as text, and 1.14 with fields in JSON.
var (
	upgradeStarted = regexp.MustCompile(`starting upgrade\b.*\binstaller_image(?:=|": ?")([^\s,"]+)`)
	upgradeEnded   = regexp.MustCompile(`upgrade (?:completed|failed)\b.*\bexit_code(?:=|": ?)(-?\d+)`)
)

// outcomeIn reads machined's log, at a time when no installer runs.
func outcomeIn(log, image string) InstallOutcome {
	// An end whose start has left the log is that of the install which was marked.
	outcome, started := InstallForgotten, image
	for line := range strings.Lines(log) {
		if !strings.Contains(line, "upgrade") {
			// A log that holds the config before the install would hold the install too.
			if outcome == InstallForgotten && strings.Contains(line, "apply config request") {
				outcome = NotInstalled
			}
			continue
		}
		if match := upgradeStarted.FindStringSubmatch(line); match != nil {
			outcome, started = NotInstalled, match[1]
		} else if match := upgradeEnded.FindStringSubmatch(line); match != nil {
			if outcome = NotInstalled; match[1] == "0" && started == image {
				outcome = Installed
			}
		}
	}
	return outcome
}
