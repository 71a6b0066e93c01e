package inferx

import (
	"context"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/talos-native/pulumi-talos-native/provider/internal/status"
)

// Logger writes to the row and the diagnostics of the resource in a call.
type Logger struct {
	engine p.Logger
	// rows is nil outside a Create, Update or Delete that a terminal shows.
	rows *rows
}

// Log gives the Logger of a call. It outlasts cancellation, when there is most to say.
func Log(ctx context.Context) Logger {
	rows, _ := ctx.Value(rowsKey{}).(*rows)
	return Logger{p.GetLogger(context.WithoutCancel(ctx)), rows}
}

// Show says what a long call is doing now, where a narrow terminal has it in sight. It is not kept.
func (l Logger) Show(line status.Line) {
	if l.rows == nil {
		l.Status(line.Text)
		return
	}
	l.rows.show(line)
}

// Status replaces the text on the resource's row. It is not kept.
func (l Logger) Status(message string) { l.engine.InfoStatus(message) }

// Info adds a message to the diagnostics.
func (l Logger) Info(message string) { l.engine.Info(message) }

// Warn adds a warning to the diagnostics.
func (l Logger) Warn(message string) { l.engine.Warning(message) }
