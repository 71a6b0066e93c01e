package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"
)

// watchdog ends a context once no reader that it watches has moved for a while.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

func (s Store) watch(ctx context.Context) (context.Context, *watchdog) {
	w := &watchdog{timeout: cmp.Or(s.Stall, 5*time.Minute)}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(w.timeout, func() { w.cancel(fmt.Errorf("no data moved for %s", w.timeout)) })
	return w.ctx, w
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// withCause puts the reason why the context ended in the place of its effect.
func (w *watchdog) withCause(err error) error {
	if err != nil && w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return err
}

func (w *watchdog) reader(r io.Reader) *watchedReader { return &watchedReader{reader: r, dog: w} }

// watchedReader keeps its error, by which a copy's failure is laid on one side.
type watchedReader struct {
	reader io.Reader
	dog    *watchdog
	err    error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.reader.Read(p)
	if n > 0 {
		r.dog.timer.Reset(r.dog.timeout)
	}
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}
