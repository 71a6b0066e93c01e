package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
)

// A Call is one request that a machine served for a client. A forwarded call
// is recorded once, on the machine that it was meant for. Of Kubernetes
// requests, only those that write are recorded.
type Call struct {
	Time time.Time
	// Address and Hostname are those of the machine that served the call.
	Address, Hostname string
	// Endpoint is the address that the client dialled. It differs from Address
	// when the call was forwarded, or came in on a VIP or another address.
	Endpoint string
	// Method is the bare name for Talos's MachineService ("ApplyConfiguration",
	// "Bootstrap", "Reset"), and otherwise has the service in front:
	// "LifecycleService.Upgrade", "ImageService.Pull", "State.Get" (COSI),
	// "StorageService.Disks", "Kubernetes.PATCH".
	Method string
	// Changing is true if the call asks to change something, whether or not it
	// succeeds. A dry run does not.
	Changing bool
	// Maintenance is true if the machine was in maintenance mode.
	Maintenance bool

	// Mode is an apply's requested mode: "AUTO", "NO_REBOOT", "REBOOT", "STAGED"
	// or "TRY".
	Mode   string
	DryRun bool
	// Graceful, Reboot and Partitions (those with wipe set) describe a reset.
	Graceful, Reboot bool
	Partitions       []string
	// Image is what is pulled or upgraded to.
	Image string
	// Resource is a COSI type, a file's path, or a Kubernetes request's path.
	Resource string
	// Request is the whole request of a changing Talos call.
	Request proto.Message

	// Err is the outcome, once the call has ended. A call whose reply a hook
	// lost keeps its true outcome.
	Err error
}

// A Hook runs test code around matching calls. Its functions run on the call's
// goroutine, may block, and may use the simulator. Their context ends when the
// client gives up or the machine stops.
type Hook struct {
	// Match selects calls; nil selects all. See Method and Changing.
	Match func(Call) bool
	// Skip lets that many matching calls pass first. Times then bounds how often
	// the hook fires; zero is no bound.
	Skip, Times int

	// Before runs before the machine acts. If it returns an error, the client
	// gets that error and the machine does nothing.
	Before func(context.Context, Call) error
	// After runs when the machine has acted, before the client hears of it.
	After func(context.Context, Call)
	// LoseReply lets the machine act, and tells the client Unavailable.
	LoseReply bool
}

// Method matches calls by name, and by the serving address if any are given.
func Method(name string, addresses ...string) func(Call) bool {
	return func(call Call) bool {
		return call.Method == name && (len(addresses) == 0 || slices.Contains(addresses, call.Address))
	}
}

// Changing matches the calls that ask to change something.
func Changing(call Call) bool { return call.Changing }

// Calls returns the calls that satisfy every filter, oldest first.
func (s *Simulator) Calls(filters ...func(Call) bool) []Call {
	s.calls.mu.Lock()
	calls := make([]Call, len(s.calls.record))
	for i, call := range s.calls.record {
		calls[i] = *call
	}
	s.calls.mu.Unlock()

	for _, keep := range filters {
		calls = slices.DeleteFunc(calls, func(call Call) bool { return !keep(call) })
	}
	return calls
}

// ForgetCalls empties the record, so that a test sees only its next step.
func (s *Simulator) ForgetCalls() {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.record = nil
}

// AddHook installs a hook, and returns the function that removes it.
func (s *Simulator) AddHook(hook Hook) (remove func()) {
	armed := &armedHook{Hook: hook}

	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.hooks = append(s.calls.hooks, armed)

	return func() {
		s.calls.mu.Lock()
		defer s.calls.mu.Unlock()
		s.calls.hooks = slices.DeleteFunc(slices.Clone(s.calls.hooks), func(h *armedHook) bool { return h == armed })
	}
}

// maxRecordedCalls keeps a simulator that is polled for days from growing.
// Past it, the older half of the reading calls is forgotten.
const maxRecordedCalls = 200_000

type callLog struct {
	mu     sync.Mutex
	record []*Call
	hooks  []*armedHook
}

type armedHook struct {
	Hook

	matched int
}

// activeCall is a call in flight, with the hooks that fired for it.
type activeCall struct {
	log   *callLog
	call  *Call
	hooks []Hook
}

// begin records a call and runs its Before hooks. The caller must end it.
func (l *callLog) begin(ctx context.Context, call Call) (*activeCall, error) {
	call.Time = time.Now()
	recorded := call
	active := &activeCall{log: l, call: &recorded}

	l.mu.Lock()
	if len(l.record) >= maxRecordedCalls {
		middle := l.record[len(l.record)/2].Time
		l.record = slices.DeleteFunc(l.record, func(c *Call) bool { return !c.Changing && c.Time.Before(middle) })
	}
	l.record = append(l.record, active.call)
	hooks := l.hooks
	l.mu.Unlock()

	for _, hook := range hooks {
		if (hook.Match != nil && !hook.Match(call)) || !l.fires(hook) {
			continue
		}
		if hook.Before != nil {
			if err := hook.Before(ctx, call); err != nil {
				active.hooks = nil
				return active, err
			}
		}
		active.hooks = append(active.hooks, hook.Hook)
	}
	return active, nil
}

func (l *callLog) fires(hook *armedHook) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	hook.matched++
	return hook.matched > hook.Skip && (hook.Times == 0 || hook.matched <= hook.Skip+hook.Times)
}

func (a *activeCall) losesReply() bool {
	return slices.ContainsFunc(a.hooks, func(hook Hook) bool { return hook.LoseReply })
}

// end records the outcome and runs the After hooks.
func (a *activeCall) end(ctx context.Context, err error) {
	a.log.mu.Lock()
	a.call.Err = err
	call := *a.call
	a.log.mu.Unlock()

	for _, hook := range a.hooks {
		if hook.After != nil {
			hook.After(ctx, call)
		}
	}
}
