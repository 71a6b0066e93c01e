package inferx

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// In a terminal Pulumi draws a table of Type, Name, Status and Info, and cuts it at
// the right edge. A status goes into Info, which begins near column 80, and there
// after the list of changed inputs. Only Type and Name are in sight, and they come
// from the URN. But Pulumi adds a row at the foot of the table for any URN that a
// status names (getRowForURN in pkg/backend/display). So each new status is sent under
// a URN that spells its short form. That URN names no resource, and reaches no state.

const (
	// Type is as wide as its longest entry. These leave room for Name in 80 columns,
	// and for Status in 120.
	mostInType = 48
	mostInName = 44
	// Within Type, a resource's name leaves room for the count, and the step for some of a node's.
	mostInOwner             = 12
	leastInNode, mostInNode = 11, 22

	// Pulumi never drops a row, and draws them all anew each second. So the more
	// there are, the longer a status has to wait for its own.
	shortestGap = 500 * time.Millisecond
	gapPerRow   = 25 * time.Millisecond
	longestGap  = 10 * time.Second
)

// table is the display of the CLI that this process serves.
type table struct {
	// drawn reports whether the table is on a screen. A log gets no rows: the CLI would
	// print them all again at its end, in any order.
	drawn func() bool
	send  func(urn resource.URN, message string)
	// rows counts those that were added, and calls the calls under way that have any.
	rows, calls atomic.Int64
}

type (
	tableKey struct{}
	rowsKey  struct{}
)

// rows shows the statuses of one call. It is safe for concurrent use.
type rows struct {
	table *table
	owner resource.URN
	// The engine masks secret config in a message, but not in a URN. So these keep
	// out of the URN each part of a status that may quote a secret input.
	hideNode, hideDetail bool

	mu sync.Mutex
	// pause runs from each status that was sent, and waiting is the latest since.
	pause   *time.Timer
	waiting *status.Line
	last    resource.URN
	shown   [2]string
}

// withRows gives a call its rows. end sends the status that still waits.
func withRows[I any](ctx context.Context, owner resource.URN, inputs property.Map) (_ context.Context, end func()) {
	table, served := ctx.Value(tableKey{}).(*table)
	if !served || !table.drawn() {
		return ctx, func() {}
	}
	for _, f := range fieldsOf(reflect.TypeFor[I]()) {
		if f.secret {
			inputs = inputs.Delete(f.name)
		}
	}
	r := &rows{table: table, owner: owner, hideDetail: mayBeQuoted(property.New(inputs))}
	// The names of nodes come from these inputs, or from their keys.
	r.hideNode = inputs.Get("nodes").Secret() || inputs.Get("workerPools").Secret() || inputs.Get("name").Secret()
	return context.WithValue(ctx, rowsKey{}, r), r.end
}

// neverQuoted are inputs that are often secret, and whose values no status holds:
// the package redact takes those of patches out of a node's own words.
var neverQuoted = []string{"patches", "controlPlanePatches", "workerPatches", "fingerprint", "credentials", "encryptionPassphrase"}

// mayBeQuoted reports whether a value holds a secret that a status may quote, such as an address.
func mayBeQuoted(value property.Value) bool {
	if value.Secret() || !value.IsMap() {
		return value.HasSecrets()
	}
	for key, entry := range value.AsMap().All {
		if !slices.Contains(neverQuoted, key) && mayBeQuoted(entry) {
			return true
		}
	}
	return false
}

func (r *rows) show(line status.Line) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting = &line; r.pause == nil {
		r.sendAndPause()
	}
}

func (r *rows) sendAndPause() {
	r.send()
	r.pause = time.AfterFunc(min(shortestGap+time.Duration(r.table.rows.Load())*gapPerRow, longestGap), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pause = nil; r.waiting != nil {
			r.sendAndPause()
		}
	})
}

func (r *rows) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting != nil {
		r.send()
	}
	if r.last != "" {
		r.table.calls.Add(-1)
	}
}

func (r *rows) send() {
	line := *r.waiting
	r.waiting = nil
	if r.last == "" {
		r.table.calls.Add(1)
	}
	if r.hideNode && line.Node != "" {
		line.Node = "[secret]"
	}
	if r.hideDetail {
		line.Detail = ""
	}
	step := line.Step
	if step == "" {
		step = r.owner.Name()
	} else if r.table.calls.Load() > 1 {
		step = tail(r.owner.Name(), mostInOwner) + " " + step
	}
	step = clip(step, mostInType-1-min(len(line.Node), leastInNode))
	step = strings.TrimSpace(step + " " + tail(line.Node, min(mostInType-1-utf8.RuneCountInString(step), mostInNode)))
	if short := [2]string{inType.Replace(step), clip(line.Detail, mostInName)}; short != r.shown || r.last == "" {
		// The number makes a status that comes back a new row. It is not drawn.
		parent := tokens.Type(fmt.Sprintf("%s$status-%d", r.owner.QualifiedType(), r.table.rows.Add(1)))
		r.shown, r.last = short, resource.NewURN(r.owner.Stack(), r.owner.Project(), parent, tokens.Type(short[0]), short[1])
	}
	r.table.send(r.last, "["+r.owner.Name()+"] "+line.Text)
}

// inType replaces what would end a type within a URN.
var inType = strings.NewReplacer("$", "_", ": ", ": ", ":", "_")

// clip puts a text on one line of so many characters at most.
func clip(text string, most int) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) <= most {
		return string(runes)
	}
	return strings.TrimRight(string(runes[:most-3]), " .,:;(") + "..."
}

// tail shortens a name from its start, since those of servers and of clusters differ at their ends.
func tail(name string, most int) string {
	runes := []rune(name)
	if len(runes) <= most {
		return name
	}
	return "..." + string(runes[len(runes)-most+3:])
}
