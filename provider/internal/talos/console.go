package talos

import (
	"context"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
)

// followConsole hands on each line that a program writes to the kernel's log,
// until the context or the connection ends. The kernel's own are left out.
func (c *Client) followConsole(ctx context.Context, request *machine.DmesgRequest, use func(line string)) {
	stream, err := c.machine.Dmesg(ctx, request)
	if err != nil {
		return
	}
	for {
		data, err := stream.Recv()
		if err != nil {
			return
		}
		// A record reads "user: warning: [2026-01-01T00:00:00Z]: [talos] pulling …".
		if head, line, ok := strings.Cut(string(data.GetBytes()), "]: "); ok && strings.HasPrefix(head, "user:") {
			use(strings.TrimSpace(line))
		}
	}
}

// pullError reads the line with which Talos notes, once, an error that it goes on to retry.
func pullError(line string) (text string, ok bool) {
	text, ok = strings.CutPrefix(line, "[talos] retrying error: ")
	return padding.ReplaceAllString(text, ""), ok && strings.Contains(text, "image")
}
