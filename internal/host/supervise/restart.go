package supervise

import (
	"context"
	"log/slog"
	"time"
)

const (
	restartDelay    = time.Second
	maxRestartDelay = time.Minute
	// steadyLife is how long a worker must serve for its earlier failures to be forgotten.
	steadyLife = 10 * time.Second
)

// keepRunning runs a worker until ctx ends, and calls started when it is first
// ready. A first start that fails is a mistake in the settings, and an error. A
// later one may be a broken GPU, which must not end the other workers: it is
// tried again, ever less often.
func keepRunning(ctx context.Context, spec Spec, leastDelay time.Duration, log *slog.Logger, started func()) error {
	served, exit, err := runOnce(ctx, spec, started)
	if err != nil && ctx.Err() == nil {
		return err
	}
	for delay := leastDelay; ctx.Err() == nil; delay = min(2*delay, maxRestartDelay) {
		if served >= steadyLife {
			delay = leastDelay
		}
		log.Warn("a worker ended; starting it again", "worker", spec.Name, "exit", exit, "after", delay)
		select {
		case <-time.After(delay):
			if served, exit, err = runOnce(ctx, spec, func() {}); err != nil {
				exit = err
			}
		case <-ctx.Done():
		}
	}
	return nil
}

// runOnce returns how long a worker served and how it exited, or err if it never was ready.
func runOnce(ctx context.Context, spec Spec, ready func()) (served time.Duration, exit, err error) {
	worker, err := Start(spec)
	if err != nil {
		return 0, nil, err
	}
	if _, err := worker.AwaitReady(ctx); err != nil {
		return 0, worker.Stop(), err
	}
	ready()
	since := time.Now()
	select {
	case <-worker.Exited():
	case <-ctx.Done():
	}
	return time.Since(since), worker.Stop(), nil
}
