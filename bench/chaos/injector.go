package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/rig"
)

// injector runs faults in their order, each as soon as its target is free, so that they overlap.
type injector struct {
	*cluster
	load  *load
	began time.Time

	mu    sync.Mutex
	taken map[string]bool
	log   []fault
}

// run returns when the cluster has got over every fault, or has failed to get over one.
func (s *injector) run(ctx context.Context, faults []fault) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, f := range faults {
		for wait := f.gap; rig.Sleep(ctx, wait) && !s.claim(f); {
			wait = poll
		}
		if ctx.Err() != nil {
			break
		}
		running.Go(func() error {
			err := s.inject(ctx, &f)
			s.release(f)
			if err != nil {
				return fmt.Errorf("%s of %v at %.1f s: %w", f.Kind, f.Targets, f.Start.Seconds(), err)
			}
			return nil
		})
	}
	return running.Wait()
}

// claim leaves one worker and one proxy alone at all times, but for the faults that are meant to take all.
func (s *injector) claim(f fault) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	claims := f.claims()
	wouldTakeAll := func(names []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !s.taken[name] && !slices.Contains(claims, name) })
	}
	takesAll := wouldTakeAll(proxyNames) || (wouldTakeAll(workerNames) && slices.Contains(workerNames, claims[0]))
	if slices.ContainsFunc(claims, func(name string) bool { return s.taken[name] }) || (takesAll && f.Kind != outage && f.Kind != pauseHost) {
		return false
	}
	for _, name := range claims {
		s.taken[name] = true
	}
	return true
}

func (s *injector) release(f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range f.claims() {
		delete(s.taken, name)
	}
	f.End = time.Since(s.began)
	s.log = append(s.log, f)
}

func (s *injector) isTaken(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken[name]
}
