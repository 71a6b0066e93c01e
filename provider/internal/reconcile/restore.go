package reconcile

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/talos-native/pulumi-talos-native/provider/internal/backup"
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

func (w *worker) verifySnapshot(ctx context.Context) error {
	restore, secrets := w.job.Spec.Restore, w.job.Secrets.Bundle()
	origin, err := backup.ParseOrigin(restore.From, restore.AgeIdentity)
	if err != nil {
		return &finalError{reason: "restore: " + err.Error()}
	}
	verified, err := w.store().Fetch(ctx, origin, backup.Owner{KubernetesCA: secrets.Certs.K8s.Crt, BootstrapToken: secrets.Secrets.BootstrapToken})
	switch unusable := new(backup.UnusableError); {
	case errors.As(err, &unusable):
		return &finalError{err.Error(), "Correct restore.from or restore.ageIdentity. The snapshot must be of the cluster that has this secretsYaml."}
	case err != nil:
		return &finalError{err.Error(), "Check restore.from, the storage and its credentials."}
	}
	w.snapshot.hold(verified)
	return nil
}

// recover can be repeated: Talos refuses once the machine holds data.
func (w *worker) recover(ctx context.Context, step plan.Step) error {
	return w.transfer(ctx, step.Machine, func(c *talos.Client) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		patience := w.store().Stall
		stalled := time.AfterFunc(patience, cancel)
		defer stalled.Stop()
		return c.Recover(ctx, io.TeeReader(w.snapshot.reader(), progressFunc(func() { stalled.Reset(patience) })))
	})
}

// progressFunc is called at each write.
type progressFunc func()

func (f progressFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
