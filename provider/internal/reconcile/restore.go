package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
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

// verifySnapshot never falls back on an older file: that would lose writes unasked.
func (e *executor) verifySnapshot(ctx context.Context, choice *plan.Choice) error {
	restore, secrets := e.job.Spec.Restore, e.job.Secrets.Bundle()
	origin, err := backup.ParseOrigin(restore.From, restore.AgeIdentity)
	if err != nil {
		return &finalError{reason: "restore: " + err.Error()}
	}
	const correct = "Correct restore.from or restore.ageIdentity. The snapshot must be of the cluster that has this secretsYaml."
	key, why := choice.Key, "with which it began"
	if key == "" {
		why = "the newest there"
		if key, err = e.store().Newest(ctx, origin.File, cmp.Or(e.job.Spec.Name, e.job.Record.Pins.ClusterName, e.job.DefaultName)); err != nil {
			return fetchError("", err, correct)
		}
	}
	subject, remedy := "", correct
	if key != "" {
		origin.File = origin.File.Beside(key)
		subject, remedy = path.Base(key)+": ", correct+" To take another file of the folder, give its URL."
		e.env.Report.Info(fmt.Sprintf("The restore takes the snapshot %s, %s.", origin.File, why))
	}
	verified, err := e.store().Fetch(ctx, origin, backup.Owner{KubernetesCA: secrets.Certs.K8s.Crt, AggregatorCA: secrets.Certs.K8sAggregator.Crt, BootstrapToken: secrets.Secrets.BootstrapToken})
	if err != nil {
		return fetchError(subject, err, remedy)
	}
	e.snapshot.hold(verified)
	choice.Key = key
	return nil
}

func fetchError(subject string, err error, ifUnusable string) error {
	if errors.As(err, new(*backup.UnusableError)) {
		return &finalError{subject + err.Error(), ifUnusable}
	}
	return &finalError{subject + dial.Explain(err), "Check restore.from, the storage and its credentials."}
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
