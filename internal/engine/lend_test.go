package engine

import (
	"context"
	"errors"
	"testing"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/request"
)

// A worker waits for these calls before it exits, also when its device has hung.
func TestPeersCallsDoNotOutwaitAStuckEngine(t *testing.T) {
	runner, prompt := &lazyDevice{}, []int32{1, 2, 3, 4, 5}
	e, stop := startEngine(t, runner, func(cfg *Config) { cfg.KV = lazyKV{lazyDevice: runner} })
	t.Cleanup(func() { _ = stop() })
	job, err := e.Submit(&request.Request{Name: "r", Prompt: prompt, MaxTokens: 1, Sampling: request.DefaultSampling()})
	if err != nil {
		t.Fatal(err)
	}
	<-job.Done()
	cached := []blockname.Name{blockname.Root([32]byte{}, "").Extend(prompt[:blockSize])}

	ctx, giveUp := context.WithCancel(t.Context())
	proceed := make(chan struct{})
	e.post(func() {
		giveUp()
		<-proceed
	})
	_, lendErr := e.Lend(ctx, cached, 0)
	_, listErr := e.RecentPrefixes(ctx, 1)
	_, preloadErr := e.Preload(ctx, nil, []blockname.Name{{1}})
	close(proceed)
	for _, err := range []error{lendErr, listErr, preloadErr} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("a call ended with %v", err)
		}
	}

	var held int
	if err := e.call(t.Context(), func() { held = e.scheduler.Load().Blocks.Held }); err != nil || held != 0 {
		t.Errorf("%d blocks were taken for callers who had left, and %v", held, err)
	}
	if loan, err := e.Lend(t.Context(), cached, 0); err != nil || loan == nil {
		t.Errorf("a caller who waits got %v and %v", loan, err)
	}
}
