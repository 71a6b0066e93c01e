// Package safely turns a panic into an error. A panic that leaves any goroutine
// ends the provider, and with it every call in flight and its unsaved state.
package safely

import (
	"context"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// Call runs a function, and returns its panic as an error.
func Call(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the provider has a bug; please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return run()
}

// Group is an errgroup.Group whose functions run under Call.
type Group struct{ *errgroup.Group }

// NewGroup returns a Group in which an error cancels nothing.
func NewGroup() Group { return Group{new(errgroup.Group)} }

// WithContext is errgroup.WithContext.
func WithContext(ctx context.Context) (Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return Group{group}, ctx
}

// Go starts a function.
func (g Group) Go(run func() error) { g.Group.Go(func() error { return Call(run) }) }
