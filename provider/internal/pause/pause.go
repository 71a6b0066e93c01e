// Package pause has the one way in which the provider sleeps.
package pause

import (
	"context"
	"time"
)

// For waits, and reports why if it could not.
func For(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
