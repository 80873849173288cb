package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/comparison"
)

const (
	growthFactor = 10
	usualPairs   = 4
	heldTokens   = 6
	// tokenEvery is the mean gap between the tokens of all held streams together.
	tokenEvery = 100 * time.Microsecond
	// movingAtOnce bounds the streams that open or finish together. It keeps within the
	// kernel's queue of connections, and leaves the stand-ins time to report that they live.
	movingAtOnce = 128
)

// grew compares a figure at ten times the work with that at the usual work.
func grew(work, unit, figure string, large, usual series) comparison.Row {
	return comparison.Compare(work, "a tenth of it", unit, large[figure], usual[figure], comparison.Target{AtMost: growthFactor})
}

// inFreshProxy starts a process for each measurement, so that its peak memory is that measurement's.
func (b *bench) inFreshProxy(ctx context.Context, r rig, measure func(*front) (figures, error)) side {
	return func() (figures, error) {
		p, err := b.startGRPCProxy(ctx, r.core, r.fleet)
		if err != nil {
			return nil, err
		}
		defer transport.CloseIdleConnections()
		defer p.stop()
		return measure(p)
	}
}

// proxyGrowth makes prompts ten times as long, and the fleet ten times as large.
func (b *bench) proxyGrowth(ctx context.Context) ([]comparison.Row, error) {
	return withRig(ctx, usualPairs, func(usual rig) ([]comparison.Row, error) {
		ctx, end := context.WithCancel(ctx)
		defer end()
		many, err := startFleet(ctx, growthFactor*usualPairs)
		if err != nil {
			return nil, err
		}
		loaded := func(r rig, promptBytes int) side {
			requests := textCompletions(promptBytes, usualTokens)
			return b.inFreshProxy(ctx, r, func(p *front) (figures, error) { return p.saturate(ctx, requests, usualClients, b.loadTime) })
		}
		const promptBytes = 4 * usualPromptBytes
		all, err := b.alternate(loaded(usual, promptBytes), loaded(usual, growthFactor*promptBytes), loaded(rig{usual.core, many}, promptBytes))
		if err != nil {
			return nil, err
		}
		long, wide := "Proxy, prompts of 40 KB: ", fmt.Sprintf("Proxy, %d workers: ", len(many.grpc))
		return []comparison.Row{
			grew(long+"CPU time a request", "µs", "cost", all[1], all[0]), grew(long+"memory above idle", "MB", "added memory", all[1], all[0]),
			grew(wide+"CPU time a request", "µs", "cost", all[2], all[0]), grew(wide+"memory above idle", "MB", "added memory", all[2], all[0]),
		}, nil
	})
}

// openStreams fails if any stream is dropped.
func (b *bench) openStreams(ctx context.Context) ([]comparison.Row, error) {
	return withRig(ctx, 1, func(r rig) ([]comparison.Row, error) {
		holding := func(streams int) side {
			return b.inFreshProxy(ctx, r, func(p *front) (figures, error) {
				return p.account(func() (int64, error) { return int64(streams), p.hold(ctx, streams) })
			})
		}
		all, err := b.alternate(holding(b.streams), holding(b.streams/growthFactor))
		if err != nil {
			return nil, err
		}
		work := fmt.Sprintf("Proxy, %d open streams, none dropped: ", b.streams)
		return []comparison.Row{
			comparison.Alone(work+"peak memory", "MB", all[0]["memory"], comparison.Target{AtMost: 1000}),
			grew(work+"memory above idle", "MB", "added memory", all[0], all[1]), grew(work+"CPU time", "ms", "cpu", all[0], all[1]),
		}, nil
	})
}

// hold lets no stream have its second token until all have had their first. Then
// all flow at once, each as slowly as keeps the sum to one token in tokenEvery.
func (p *front) hold(ctx context.Context, streams int) error {
	var unopened sync.WaitGroup
	unopened.Add(streams)
	finishing := make(chan struct{}, movingAtOnce)
	p.fleet.pause.Store(new(func(position int) {
		unopened.Wait()
		if position == heldTokens-1 {
			finishing <- struct{}{}
		} else {
			time.Sleep(rand.N(2 * time.Duration(streams) * tokenEvery))
		}
	}))
	defer p.fleet.pace(0)
	requests, opening := textCompletions(usualPromptBytes, heldTokens), make(chan struct{}, movingAtOnce)
	group, ctx := errgroup.WithContext(ctx)
	for i := range streams {
		opening <- struct{}{}
		group.Go(func() error {
			opened := sync.OnceFunc(func() { <-opening; unopened.Done() })
			defer opened()
			_, err := requests[i%len(requests)].stream(ctx, p.url, opened)
			if err == nil {
				<-finishing
			}
			return err
		})
	}
	return group.Wait()
}
