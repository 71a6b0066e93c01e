package reconcile

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/plan"
	"github.com/talos-native/pulumi-talos-native/provider/internal/talos"
)

// heldSnapshot keeps the verified snapshot until the run ends. What is restored is
// then what was verified, even if the storage goes away once the machines are wiped.
type heldSnapshot struct {
	mu       sync.Mutex
	verified *backup.Verified
}

func (h *heldSnapshot) hold(verified *backup.Verified) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.verified != nil {
		h.verified.Close()
	}
	h.verified = verified
}

func (h *heldSnapshot) reader() io.Reader {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.verified.Reader()
}

func (e *executor) verifySnapshot(ctx context.Context) error {
	restore, secrets := e.job.Spec.Restore, e.job.Secrets.Bundle()
	origin, err := backup.ParseOrigin(restore.From, restore.AgeIdentity)
	if err != nil {
		return &finalError{reason: "restore: " + err.Error()}
	}
	verified, err := e.store().Fetch(ctx, origin, backup.Owner{KubernetesCA: secrets.Certs.K8s.Crt, BootstrapToken: secrets.Secrets.BootstrapToken})
	switch unusable := new(backup.UnusableError); {
	case errors.As(err, &unusable):
		return &finalError{err.Error(), "Correct restore.from or restore.ageIdentity. The snapshot must be of the cluster that has this secretsYaml."}
	case err != nil:
		return &finalError{dial.Explain(err), "Check restore.from, the storage and its credentials."}
	}
	e.snapshot.hold(verified)
	return nil
}

// recover can be repeated: Talos refuses once the machine holds data.
func (e *executor) recover(ctx context.Context, step plan.Step) error {
	return e.transfer(ctx, step.Machine, func(c *talos.Client) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		limit := e.store().Stall
		stalled := time.AfterFunc(limit, cancel)
		defer stalled.Stop()
		return c.Recover(ctx, io.TeeReader(e.snapshot.reader(), progressFunc(func() { stalled.Reset(limit) })))
	})
}

// progressFunc is called at each write.
type progressFunc func()

func (f progressFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
