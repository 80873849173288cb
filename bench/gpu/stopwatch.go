package main

import (
	"sync"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/sampler"
)

// step is when a batch's tokens were ready, and how many there were.
type step struct {
	ended  time.Time
	tokens int
}

// stopwatch is a runner that notes each step. A stream's reader could not: one
// that wakes late finds all its tokens at once.
type stopwatch struct {
	engine.Runner
	mu    sync.Mutex
	steps []step
}

func (s *stopwatch) Launch(kv device.KVCache, batch *model.Batch) (device.Pending, error) {
	pending, err := s.Runner.Launch(kv, batch)
	return timedStep{pending, s}, err
}

type timedStep struct {
	device.Pending
	watch *stopwatch
}

func (t timedStep) Wait() ([]sampler.Drawn, error) {
	drawn, err := t.Pending.Wait()
	t.watch.mu.Lock()
	defer t.watch.mu.Unlock()
	t.watch.steps = append(t.watch.steps, step{time.Now(), len(drawn)})
	return drawn, err
}

// pause lets no step end until resume is called.
func (s *stopwatch) pause() (resume func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// take returns the steps that have ended since the last call.
func (s *stopwatch) take() (steps []step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	steps, s.steps = s.steps, nil
	return steps
}
