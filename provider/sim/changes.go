package sim

import (
	"context"
	"slices"
	"time"
)

// update changes a machine's state, and then brings all that follows from it up
// to date. A change to a control plane concerns everyone.
func (m *Machine) update(change func()) {
	s := m.sim
	s.mu.Lock()
	defer s.mu.Unlock()

	before := m.boot
	change()

	m.settle()
	if m.boot != nil && m.boot.controlPlane && !slices.Contains(s.controlPlanes, m.boot) {
		s.controlPlanes = append(s.controlPlanes, m.boot)
	}
	if (before != nil && before.controlPlane) || (m.boot != nil && m.boot.controlPlane) {
		s.settle()
	}
}

// update is Machine.update, unless this boot has ended: its goroutines and
// handlers may still be on their way out.
func (b *boot) update(change func()) {
	b.m.update(func() {
		if b.m.boot == b {
			change()
		}
	})
}

// update changes state that no one machine owns.
func (s *Simulator) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.settle()
}

func (m *Machine) settle() {
	if m.boot != nil {
		m.boot.settle()
	}
	wake(&m.changed)
}

func (s *Simulator) settle() {
	s.controlPlanes = slices.DeleteFunc(s.controlPlanes, func(b *boot) bool { return b.m.boot != b })
	s.moveVIPs()

	wake(&s.changed)
	for _, m := range s.machines {
		wake(&m.changed)
	}
}

func wake(changed *chan struct{}) {
	close(*changed)
	*changed = make(chan struct{})
}

// An awaiter blocks until a condition, evaluated under the lock, holds. It
// returns false if ctx ends first.
type awaiter func(ctx context.Context, condition func() bool) bool

func (m *Machine) await(ctx context.Context, condition func() bool) bool {
	return m.sim.awaitOn(ctx, &m.changed, condition)
}

func (s *Simulator) await(ctx context.Context, condition func() bool) bool {
	return s.awaitOn(ctx, &s.changed, condition)
}

func (s *Simulator) awaitOn(ctx context.Context, changed *chan struct{}, condition func() bool) bool {
	for {
		s.mu.Lock()
		// A boot's ctx is cancelled under this lock, so no condition of its is
		// evaluated once it has ended.
		holds, next := ctx.Err() == nil && condition(), *changed
		s.mu.Unlock()
		if holds {
			return true
		}

		select {
		case <-next:
		case <-ctx.Done():
			return false
		}
	}
}

// supervise keeps run going while wanted says so, and starts it over whenever
// the key changes. A run that returns early is not repeated for the same key.
func supervise[K comparable](ctx context.Context, await awaiter, wanted func() (K, bool), run func(context.Context, K)) {
	for {
		var key K
		if !await(ctx, func() (ok bool) { key, ok = wanted(); return ok }) {
			return
		}

		runCtx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			run(runCtx, key)
		}()

		await(ctx, func() bool { now, ok := wanted(); return !ok || now != key })
		cancel()
		<-done
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
