package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-serving/baton/bench/internal/rig"
	"github.com/baton-serving/baton/internal/cluster/clusterapi"
)

// secondChances bounds the rounds of faults that make up for what timing has kept from a run.
const secondChances = 6

// trial is one run.
type trial struct {
	opts     options
	cluster  *cluster
	load     *load
	injector *injector
	idle     []idleServer
	disks    diskFaults
}

// run returns an error only if it could not begin. All else is in the report.
func run(ctx context.Context, r *rig.Rig, model servedModel, opts options) (*report, error) {
	began := time.Now()
	cases, err := prepareCases(ctx, r, model, opts.seed)
	if err != nil {
		return nil, err
	}
	c := &cluster{rig: r, model: model}
	defer c.close()
	if err := c.open(ctx); err != nil {
		return nil, err
	}
	t := &trial{
		opts: opts, cluster: c, injector: &injector{cluster: c, began: began, taken: map[string]bool{}},
		load: &load{cases: cases, seed: opts.seed, began: began, target: c.balance},
	}
	t.injector.load = t.load
	watched, stopWatching := watchForCrashes(ctx, r)
	err = t.play(watched)
	err = cmp.Or(context.Cause(watched), err)
	stopWatching()
	if err != nil {
		c.readCounters()
	}

	result := &report{FormatVersion: formatVersion, Seed: opts.seed, Keyless: opts.keyless, Began: began, Idle: t.idle, Disks: t.disks, Counters: c.counterTotals.counters()}
	result.Faults = slices.SortedFunc(slices.Values(t.injector.log), func(a, b fault) int { return cmp.Compare(a.Start, b.Start) })
	for i := range result.Idle {
		result.Idle[i].Outlived = outlived(result.Idle[i].Name, result.Faults)
	}
	result.Requests, result.Problems = judgeRequests(t.load.outcomes, result.Faults)
	if err != nil {
		result.Problems = slices.Insert(result.Problems, 0, err.Error())
	} else {
		result.Problems = append(result.Problems, judgeCoverage(result, opts)...)
	}
	result.Passed, result.Seconds = len(result.Problems) == 0, time.Since(began).Seconds()
	return result, nil
}

func (t *trial) play(ctx context.Context) (err error) {
	if err := t.useEveryLink(ctx); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	if t.idle, err = t.cluster.measureBefore(ctx); err != nil {
		return err
	}
	if err := t.underLoad(ctx, t.injectFaults); err != nil {
		return err
	}
	if err := t.useEveryLink(ctx); err != nil {
		return fmt.Errorf("after the faults: %w", err)
	}
	if err := t.cluster.measureAfter(ctx, t.idle); err != nil {
		return err
	}
	for _, p := range t.cluster.processes() {
		err = errors.Join(err, p.Drain())
	}
	return errors.Join(err, checkSharedMemory(t.cluster.rig.Started()))
}

// underLoad then waits until no server holds a request, a transfer or a block.
func (t *trial) underLoad(ctx context.Context, do func(context.Context) error) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	finish := t.load.start(ctx)
	err := do(ctx)
	if err != nil {
		abandon()
	}
	finish()
	if err != nil {
		return err
	}
	return rig.AwaitFree(ctx, t.cluster.processes()...)
}

func (t *trial) injectFaults(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	planned, end := context.WithCancel(ctx)
	both.Go(func() error {
		defer end()
		return t.runPlan(ctx)
	})
	both.Go(func() (err error) {
		t.disks, err = t.cluster.faultDisks(planned, t.opts.seed)
		return err
	})
	return both.Wait()
}

// runPlan goes on until the run has all that it was asked for.
func (t *trial) runPlan(ctx context.Context) error {
	planner := newPlanner(t.opts.seed, t.opts.keyless)
	faults := planner.plan(t.opts.faults)
	for round := 0; len(faults) > 0 && round <= secondChances; round++ {
		if err := t.injector.run(ctx, faults); err != nil {
			return err
		}
		if err := t.awaitAnswers(ctx); err != nil {
			return err
		}
		kinds, err := t.lacking(ctx, planner.kinds)
		if err != nil {
			return err
		}
		faults = nil
		for _, k := range kinds {
			faults = append(faults, planner.draw(k))
		}
	}
	return nil
}

func (t *trial) awaitAnswers(ctx context.Context) error {
	for answered := int64(0); answered < int64(t.opts.requests); answered = t.load.answered.Load() {
		err := rig.Await(ctx, poll, func(context.Context) error {
			if t.load.answered.Load() == answered {
				return errors.New("no request is answered any more")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return rig.Await(ctx, poll, t.load.checkStalled)
}

// lacking returns the kinds of fault for another round. No fault is under way.
func (t *trial) lacking(ctx context.Context, all []kind) ([]kind, error) {
	for _, p := range t.cluster.processes() {
		if _, err := t.cluster.counterTotals.read(ctx, p); err != nil {
			return nil, err
		}
	}
	requests, _ := judgeRequests(t.load.soFar(), t.injector.log) // the report will have the problems
	return stillToTry(all, t.injector.log, requests, t.cluster.counterTotals.counters()), nil
}

// useEveryLink has each worker hand off to each other one. That shows that
// every link works, and makes the processes' footprints comparable.
func (t *trial) useEveryLink(ctx context.Context) error {
	c := t.cluster
	before, err := c.transfersByLink(ctx)
	for _, w := range c.workers {
		err = cmp.Or(err, c.change(ctx, w, clusterapi.Change{Role: "both"}))
	}
	if err != nil {
		return err
	}
	err = t.underLoad(ctx, func(ctx context.Context) error {
		return rig.Await(ctx, 4*poll, func(ctx context.Context) error {
			now, err := c.transfersByLink(ctx)
			for _, from := range c.workers {
				for _, to := range c.workers {
					if link := [2]string{from.http, to.http}; err == nil && from != to && now[link] <= before[link] {
						err = fmt.Errorf("no KV moves from %s to %s", from.name, to.name)
					}
				}
			}
			return err
		})
	})
	for _, w := range c.workers {
		err = cmp.Or(err, c.change(ctx, w, clusterapi.Change{Role: w.role}))
	}
	return err
}

func (c *cluster) transfersByLink(ctx context.Context) (map[[2]string]int64, error) {
	transfers := map[[2]string]int64{}
	for _, proxy := range c.proxies {
		view, err := c.describe(ctx, proxy)
		if err != nil {
			return nil, err
		}
		for _, link := range view.Links {
			transfers[[2]string{link.Prefill, link.Decode}] += link.Transfers
		}
	}
	return transfers, nil
}

// balance picks a proxy that is not being replaced.
func (c *cluster) balance(random *rand.Rand) (name, url string) {
	i := random.IntN(len(c.proxies))
	if c.proxies[i].away.Load() {
		i = (i + 1) % len(c.proxies)
	}
	return c.proxies[i].name, "http://" + c.proxies[i].http
}

// watchForCrashes returns a context that ends when a process dies by itself.
func watchForCrashes(ctx context.Context, r *rig.Rig) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for rig.Sleep(ctx, poll) {
			for _, p := range r.Started() {
				if p.Crashed() {
					cancel(fmt.Errorf("%s died by itself; see %s", p.Name, p.LogFile))
				}
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
