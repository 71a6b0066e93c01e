package inferx

import (
	"context"
)

// Lifecycle is what a resource with the state S does. No change of input
// replaces such a resource: it is updated, or the update is refused.
type Lifecycle[S any] interface {
	// Check records faults on the inputs, beside those of shape that are there
	// already. It runs in previews, so it must not open a connection.
	Check(ctx context.Context, inputs Input)
	// Diff reports whether Update has work to do. It must not open a connection.
	// It is not asked while an input is unknown, and it cannot fail: the engine
	// also asks about changes that will never happen. Refuse from Update.
	Diff(ctx context.Context, req Request[S]) bool
	Create(ctx context.Context, req Request[S]) (Response[S], error)
	Update(ctx context.Context, req Request[S]) (Response[S], error)
	// Read serves `pulumi refresh`. It gets the recorded inputs.
	Read(ctx context.Context, req Request[S]) (Response[S], error)
	// Delete gets the recorded inputs. After a failed update these are the ones
	// from before it, so keep in S whatever must take effect regardless.
	Delete(ctx context.Context, req Request[S]) error
}

// Dependent is a Lifecycle that wants to know when a resource that it depends on
// is about to be deleted, as by a targeted destroy. The engine then asks for a
// Diff in which the inputs that came from that resource are unknown. A preview
// makes the same call for other reasons, but never calls Delete.
type Dependent[S any] interface {
	LosesDependency(ctx context.Context, req Request[S])
}

// Request is a call to a resource.
type Request[S any] struct {
	// Name is the resource's name in the program.
	Name string
	// ParentType is the qualified type of its parent, or empty if it has none.
	ParentType string
	Inputs     Input
	// OldInputs is set in Diff and Update.
	OldInputs Input
	// State is zero in Create.
	State S
	// Preview is set when Create or Update must only say what it would do.
	Preview bool
}

// Response is the outcome of Create, Update or Read.
type Response[S any] struct {
	// ID is set by Create. It is never secret, and defaults to the resource's name.
	ID string
	// State becomes the outputs. In a preview, each one left zero is unknown.
	State S
	// Secret names outputs to make secret. Those tagged `provider:"secret"`, and
	// those named like an input that holds a secret, need not be listed.
	Secret []string
	// Gone is set by a Read that has proof that the thing no longer exists. The
	// resource then leaves state.
	Gone bool
}

// Partial marks an error of Create or Update as one that came after a change.
// The Response is then saved, and the next `pulumi up` calls Update. With any
// other error, state stays as it was.
func Partial(err error) error {
	if err == nil {
		return nil
	}
	return partialError{err}
}

type partialError struct{ error }

func (e partialError) Unwrap() error { return e.error }

// StateOnly gives Read and Delete to a resource that exists only in state.
type StateOnly[S any] struct{}

// Read finds nothing changed.
func (StateOnly[S]) Read(_ context.Context, req Request[S]) (Response[S], error) {
	return Response[S]{State: req.State}, nil
}

// Delete has nothing to remove.
func (StateOnly[S]) Delete(context.Context, Request[S]) error { return nil }
