package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// aimTime is how long a fault waits for its target to have work.
const aimTime = time.Second

// inject causes the fault, undoes it, and waits until the proxies have recovered.
func (s *injector) inject(ctx context.Context, f *fault) error {
	target := s.named(f.Targets[0])
	f.Hit = s.awaitBusy(ctx, target)
	f.Start = time.Since(s.began)
	var err error
	switch link, _ := f.Kind.link(); {
	case f.Kind.ofProxy():
		return s.faultProxy(ctx, f, target)
	case len(f.Targets) > 1:
		return s.faultSeveral(ctx, f)
	case f.Kind == smallWorker:
		return s.addSmallWorker(ctx, f)
	case f.Kind == blockLog:
		return s.faultLog(ctx, f, target)
	case link == "":
		err = s.faultWorker(ctx, f, target)
	default:
		s.faultLink(ctx, f, target)
		if link != grpcLink {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return s.awaitReady(ctx, target)
}

// awaitBusy reports whether the target has work in flight. It also saves its counters.
func (s *injector) awaitBusy(ctx context.Context, target *server) bool {
	return s.awaitMetrics(ctx, target.process.Load(), aimTime, func(series clusterapi.Series) bool { return rig.Work(series) != "" })
}

// awaitMetrics reports whether a process's metrics come to show something within limit.
func (s *injector) awaitMetrics(ctx context.Context, p *rig.Process, limit time.Duration, show func(clusterapi.Series) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return rig.Await(ctx, poll, func(ctx context.Context) error {
		series, err := s.counterTotals.read(ctx, p)
		if err == nil && !show(series) {
			err = errors.New("not yet")
		}
		return err
	}) == nil
}

func (s *injector) faultWorker(ctx context.Context, f *fault, w *server) error {
	switch f.Kind {
	case pause:
		pauseFor(ctx, f.hold, w)
		return nil
	case killLender:
		return s.killLender(ctx, f, w)
	case freeze:
		return s.freeze(ctx, f, w)
	case closeLog:
		// It must still drain in good order, and its successor has a log again.
		if err := s.faultLog(ctx, f, w); err != nil {
			return err
		}
		return s.replace(ctx, f, w)
	case switchRole:
		other := map[string]string{"prefill": "decode", "decode": "prefill"}[w.role]
		return s.changeFor(ctx, w, f.hold, clusterapi.Change{Role: []string{other, other, "both"}[f.seed%3]}, clusterapi.Change{Role: w.role})
	case cordon:
		return s.changeFor(ctx, w, f.hold, clusterapi.Change{Cordoned: new(true)}, clusterapi.Change{Cordoned: new(false)})
	case drainTimeout:
		return s.drainWithShortTimeout(ctx, f, w)
	default:
		return s.replace(ctx, f, w)
	}
}

func (s *injector) changeFor(ctx context.Context, w *server, hold time.Duration, change, undo clusterapi.Change) error {
	if err := s.change(ctx, w, change); err != nil {
		return err
	}
	rig.Sleep(ctx, hold)
	return s.change(ctx, w, undo)
}

// replace kills or drains a server, and starts another on its address, half the time at once.
func (s *injector) replace(ctx context.Context, f *fault, target *server, flags ...string) error {
	if process := target.process.Load(); f.Kind == kill || f.Kind == killProxy {
		process.Kill()
	} else if err := process.Drain(); err != nil {
		return err
	}
	if f.seed%2 == 0 {
		rig.Sleep(ctx, f.hold)
	}
	return s.start(ctx, target, flags...)
}

// drainWithShortTimeout takes two drains, since a worker is given its timeout when it starts.
func (s *injector) drainWithShortTimeout(ctx context.Context, f *fault, w *server) error {
	if err := s.replace(ctx, f, w, "--drain-timeout", "1ms"); err != nil {
		return err
	}
	if err := s.awaitReady(ctx, w); err != nil {
		return err
	}
	s.awaitBusy(ctx, w)
	hasty := w.process.Load()
	err := s.replace(ctx, f, w)
	f.Hit = hasty.Logged("the drain timed out")
	return err
}

func (s *injector) awaitGivenUp(ctx context.Context, w *server) error {
	return rig.Await(ctx, 4*poll, func(ctx context.Context) error {
		for _, proxy := range s.proxies {
			view, err := s.describe(ctx, proxy)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(view.Workers, func(row clusterapi.Worker) bool { return row.HTTPAddress == w.http }) {
				return fmt.Errorf("%s has not given up on it", proxy.name)
			}
		}
		return nil
	})
}

func (s *injector) faultProxy(ctx context.Context, f *fault, proxy *server) error {
	if f.Kind == pauseProxy {
		pauseFor(ctx, f.hold, proxy)
		return nil
	}
	proxy.away.Store(true)
	defer proxy.away.Store(false)
	if err := s.replace(ctx, f, proxy); err != nil {
		return err
	}
	// A worker that has a fault of its own is waited for there.
	return rig.Await(ctx, poll, func(ctx context.Context) error {
		for _, w := range s.workers {
			if s.isTaken(w.name) {
				continue
			}
			if err := s.checkReady(ctx, proxy, w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *injector) faultLink(ctx context.Context, f *fault, w *server) {
	link, h := f.Kind.link()
	relays := map[string][]*relay{
		kvLink: {w.kv}, discoveryLink: {w.discovery},
		grpcLink: [][]*relay{w.grpc, w.grpc[:1], w.grpc[1:]}[f.seed%3],
	}[link]
	for _, r := range relays {
		r.inject(h, f.seed)
	}
	rig.Sleep(ctx, f.hold)
	met := false
	for _, r := range relays {
		met = r.restore(h == blackhole && f.seed%2 == 0) || met
	}
	f.Hit = f.Hit && met
}
