package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/baton-serving/baton/bench/internal/rig"
)

// recompute asks the prefill worker itself for one token after as many as a moved stream has.
func (c *cluster) recompute(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	answer := rig.Call{URL: c.workers[0].API.URL, Body: rig.Body{"prompt": c.prompt, "max_tokens": 1}}.Ask(ctx)
	return time.Since(began), answer.Err
}

// disturb has harm done to a stream's decode worker. It fails unless the stream
// moves and is still right, and returns the gaps between its tokens, shortest first.
func (c *cluster) disturb(ctx context.Context, harm func(worker int) error) (gaps []time.Duration, err error) {
	before, err := c.retries(ctx)
	if err != nil {
		return nil, err
	}
	var last time.Time
	harmed, due := make(chan error, 1), make(chan struct{})
	go func() {
		select {
		case <-due:
		case <-ctx.Done():
			return
		}
		worker, err := c.busyDecode(ctx)
		if err == nil {
			err = harm(worker)
		}
		harmed <- err
	}()
	answer := c.stream(ctx, outputTokens, func(count int) {
		if count > 1 {
			gaps = append(gaps, time.Since(last))
		}
		last = time.Now()
		if count == faultAt {
			close(due)
		}
	})
	if err := cmp.Or(answer.Err, answer.Contradicts(c.reference)); err != nil {
		return nil, err
	}
	if err := <-harmed; err != nil {
		return nil, err
	}
	after, err := c.retries(ctx)
	if err == nil && after == before {
		err = errors.New("the stream ended before the fault; the model is too fast")
	}
	slices.Sort(gaps)
	return gaps, err
}

// pauseAfterKill adds up the two longest gaps, as a stream waits once for
// prefill's token and once more for its new decode worker's first.
func (c *cluster) pauseAfterKill(ctx context.Context) (time.Duration, error) {
	var killed int
	gaps, err := c.disturb(ctx, func(worker int) error {
		killed = worker
		c.workers[worker].Kill()
		return nil
	})
	if err != nil {
		return 0, err
	}
	return gaps[len(gaps)-1] + gaps[len(gaps)-2], c.startWorker(ctx, killed)
}

func (c *cluster) giveUpFrozen(ctx context.Context) (took time.Duration, err error) {
	_, err = c.disturb(ctx, func(worker int) error {
		began := time.Now()
		c.workers[worker].Signal(syscall.SIGSTOP)
		defer c.workers[worker].Signal(syscall.SIGCONT)
		err := c.proxy.AwaitFleet(ctx, len(c.workers)-1)
		took = time.Since(began)
		return err
	})
	if err != nil {
		return 0, err
	}
	return took, nil
}

// timeProxyRestart restarts the proxy at a random moment between two heartbeats.
func (c *cluster) timeProxyRestart(ctx context.Context) (time.Duration, error) {
	if err := c.restartProxy(ctx, rand.N(time.Second)); err != nil {
		return 0, err
	}
	began := time.Now()
	err := c.proxy.AwaitFleet(ctx, len(c.workers))
	return time.Since(began), err
}

// freeInPrefill hangs up as soon as decode has the request, with most of the prompt still to compute.
func (c *cluster) freeInPrefill(ctx context.Context) (time.Duration, error) {
	return c.hangUpWhen(ctx, func(ctx context.Context, _ <-chan struct{}) error {
		return rig.Await(ctx, 10*time.Millisecond, func(ctx context.Context) error {
			_, err := c.busyDecode(ctx)
			return err
		})
	})
}

func (c *cluster) freeInDecode(ctx context.Context) (time.Duration, error) {
	return c.hangUpWhen(ctx, func(ctx context.Context, streaming <-chan struct{}) error {
		select {
		case <-streaming:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// hangUpWhen asks for a stream that would go on for many seconds.
func (c *cluster) hangUpWhen(ctx context.Context, await func(ctx context.Context, streaming <-chan struct{}) error) (time.Duration, error) {
	wanted, hangUp := context.WithCancel(ctx)
	defer hangUp()
	streaming, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- c.stream(wanted, 1500, func(count int) {
			if count == faultAt {
				close(streaming)
			}
		}).Err
	}()
	if err := await(ctx, streaming); err != nil {
		return 0, err
	}
	began := time.Now()
	hangUp()
	if !errors.Is(<-ended, context.Canceled) {
		return 0, errors.New("the stream ended before the hang-up")
	}
	err := rig.AwaitFree(ctx, c.workers[:]...)
	return time.Since(began), err
}
