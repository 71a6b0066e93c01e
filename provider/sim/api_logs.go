package sim

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
)

// logCapacity is how many bytes of a log Talos keeps. It is also about the size
// of the kernel's.
const logCapacity = 1 << 20

const machinedLog = "machined"

// logBook holds the logs of one boot. It has a lock of its own, so a line can be
// written with or without the simulator's.
type logBook struct {
	mu     sync.Mutex
	kernel logRing
	byID   map[string]*logRing
}

type logRing struct {
	lines []string
	// dropped counts the lines that later ones have pushed out.
	dropped, size int
	// grown is closed at the next line. It is nil while nobody waits.
	grown chan struct{}
}

func (l *logBook) write(ring *logRing, line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ring.lines, ring.size = append(ring.lines, line+"\n"), ring.size+len(line)+1
	for ring.size > logCapacity {
		ring.lines, ring.dropped, ring.size = ring.lines[1:], ring.dropped+1, ring.size-len(ring.lines[0])
	}
	if ring.grown != nil {
		close(ring.grown)
		ring.grown = nil
	}
}

// log adds a line to the log of a service.
func (b *boot) log(id, format string, args ...any) {
	l := &b.logs
	l.mu.Lock()
	if l.byID == nil {
		l.byID = map[string]*logRing{}
	}
	if l.byID[id] == nil {
		l.byID[id] = &logRing{}
	}
	ring := l.byID[id]
	l.mu.Unlock()
	l.write(ring, fmt.Sprintf(format, args...))
}

// kmsg writes to the kernel's log as a program does, one record for each line.
func (b *boot) kmsg(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		b.logs.write(&b.logs.kernel, fmt.Sprintf("user: warning: [%s]: %s", b.hardware.now().UTC().Format(time.RFC3339Nano), line))
	}
}

// console is machined's own logger, which writes to its log and to the kernel's.
func (b *boot) console(format string, args ...any) {
	text := "[talos] " + fmt.Sprintf(format, args...)
	b.kmsg(text)
	b.log(machinedLog, "%s", text)
}

// stream sends the last tail lines, or all if that is negative, and with follow those that come later.
func (l *logBook) stream(ctx context.Context, ring *logRing, tail int, follow bool, out grpc.ServerStreamingServer[common.Data]) error {
	l.mu.Lock()
	next := 0
	if tail >= 0 {
		next = ring.dropped + len(ring.lines) - tail
	}
	l.mu.Unlock()

	for {
		l.mu.Lock()
		lines := ring.lines[max(next-ring.dropped, 0):]
		if next = ring.dropped + len(ring.lines); ring.grown == nil {
			ring.grown = make(chan struct{})
		}
		grown := ring.grown
		l.mu.Unlock()

		for _, line := range lines {
			if err := out.Send(&common.Data{Bytes: []byte(line)}); err != nil {
				return err
			}
		}
		if !follow {
			return nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil
		}
	}
}

// Logs serves the log of a service or of a control plane pod.
func (a machineAPI) Logs(request *machine.LogsRequest, stream machine.MachineService_LogsServer) error {
	if request.GetNamespace() != constants.SystemContainerdNamespace && request.GetId() != serviceKubelet {
		return a.containerLog(request, stream)
	}
	a.logs.mu.Lock()
	ring := a.logs.byID[request.GetId()]
	a.logs.mu.Unlock()
	if ring == nil {
		return fmt.Errorf("log %q was not registered", request.GetId())
	}
	return a.logs.stream(stream.Context(), ring, int(request.GetTailLines()), request.GetFollow(), stream)
}

// Dmesg serves the kernel's log.
func (a machineAPI) Dmesg(request *machine.DmesgRequest, stream machine.MachineService_DmesgServer) error {
	tail := -1
	if request.GetTail() {
		tail = 0
	}
	return a.logs.stream(stream.Context(), &a.logs.kernel, tail, request.GetFollow(), stream)
}

// FloodLog pushes everything out of machined's log, as a few thousand calls do.
func (m *Machine) FloodLog() {
	const lines = 256
	if b := read(m.sim, func() *boot { return m.boot }); b != nil {
		for range lines {
			b.log(machinedLog, "%*s", logCapacity/lines, "machined OK [/machine.MachineService/Version] unary Success")
		}
	}
}
