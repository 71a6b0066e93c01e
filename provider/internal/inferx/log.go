package inferx

import (
	"context"

	p "github.com/pulumi/pulumi-go-provider"
)

// Logger writes to the row and the diagnostics of the resource in a call.
type Logger struct{ engine p.Logger }

// Log gives the Logger of a call. It outlasts cancellation, when there is most to say.
func Log(ctx context.Context) Logger { return Logger{p.GetLogger(context.WithoutCancel(ctx))} }

// Status replaces the text on the resource's row. It is not kept.
func (l Logger) Status(message string) { l.engine.InfoStatus(message) }

// Info adds a message to the diagnostics.
func (l Logger) Info(message string) { l.engine.Info(message) }

// Warn adds a warning to the diagnostics.
func (l Logger) Warn(message string) { l.engine.Warning(message) }
