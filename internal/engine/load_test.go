package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/metrics"
	"github.com/baton-serving/baton/internal/request"
)

// lazyKV is the slots of a lazyDevice as a cache of one page.
type lazyKV struct {
	device.KVCache
	*lazyDevice
}

func (lazyKV) Layout() *device.KVLayout {
	layout := &device.KVLayout{Groups: []device.KVGroup{{Pages: 1}}, Depth: 1, PageBytes: 4 * blockSize, Pages: []device.KVPage{{}}, Places: []device.KVPlace{{}}}
	layout.BlockSize, layout.Whole = blockSize, layout
	return layout
}

func (kv lazyKV) WriteBlocks(_ int, ids []device.BlockID, src []byte) (err error) {
	for i, id := range ids {
		_, err = binary.Decode(src[4*blockSize*i:], binary.LittleEndian, kv.block(id))
	}
	return err
}

func (kv lazyKV) ReadBlocks(_ int, ids []device.BlockID, _ int, dst []byte) (err error) {
	for i, id := range ids {
		_, err = binary.Encode(dst[4*blockSize*i:], binary.LittleEndian, kv.block(id))
	}
	return err
}

// promptTiers has the blocks of one prompt: two in host memory, and the rest on disk.
type promptTiers struct {
	prompt []int32
	cost   time.Duration
	// read is called for each run that is read, and may fail it.
	read func(ctx context.Context, run int) error
}

func (p promptTiers) runOf(name blockname.Name) int {
	prefix := blockname.Root([32]byte{}, "")
	for run := range len(p.prompt) / blockSize {
		prefix = prefix.Extend(p.prompt[run*blockSize:][:blockSize])
		if prefix == name {
			return run
		}
	}
	return -1
}

func (p promptTiers) Cost(blockname.Medium) time.Duration { return p.cost }

func (p promptTiers) Locate(name blockname.Name) (blockname.Medium, bool) {
	run := p.runOf(name)
	return map[bool]blockname.Medium{true: blockname.Host, false: blockname.Disk}[run < 2], run >= 0
}

func (p promptTiers) Read(ctx context.Context, name blockname.Name, dst []byte) error {
	run := p.runOf(name)
	if err := p.read(ctx, run); err != nil {
		return err
	}
	_, err := binary.Encode(dst, binary.LittleEndian, p.prompt[run*blockSize:][:blockSize])
	return err
}

func startWithTiers(t *testing.T, tiers promptTiers) (*Engine, *Job) {
	runner := &lazyDevice{}
	for token := range int32(22) {
		tiers.prompt = append(tiers.prompt, 10+token)
	}
	e, stop := startEngine(t, runner, func(cfg *Config) { cfg.KV, cfg.Tiers = lazyKV{lazyDevice: runner}, tiers })
	t.Cleanup(func() { _ = stop() })
	job, err := e.Submit(&request.Request{Name: "r", Prompt: tiers.prompt, MaxTokens: 1, Sampling: request.DefaultSampling()})
	if err != nil {
		t.Fatal(err)
	}
	return e, job
}

func TestWhatATierDoesNotBringIsComputed(t *testing.T) {
	from := func(bad int, fault func(context.Context) error) func(context.Context, int) error {
		return func(ctx context.Context, run int) error {
			if run != bad {
				return nil
			}
			return fault(ctx)
		}
	}
	damaged := func(context.Context) error { return errors.New("damaged") }
	hangs := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	for name, test := range map[string]struct {
		tiers    promptTiers
		want     request.PromptSources
		outcomes []metrics.LoadOutcome
	}{
		"all is well":        {promptTiers{read: from(-1, nil)}, request.PromptSources{Host: 8, Disk: 12, Computed: 2}, []metrics.LoadOutcome{metrics.LoadOK}},
		"a block is damaged": {promptTiers{read: from(3, damaged)}, request.PromptSources{Host: 8, Disk: 4, Computed: 10}, []metrics.LoadOutcome{metrics.LoadFailed}},
		"the disk hangs":     {promptTiers{read: from(2, hangs)}, request.PromptSources{Host: 8, Computed: 14}, []metrics.LoadOutcome{metrics.LoadExpired}},
		"it has been slow":   {promptTiers{cost: time.Second}, request.PromptSources{Computed: 22}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			_, job := startWithTiers(t, test.tiers)
			got, err := job.Next(t.Context())
			if err != nil || got.Token != follows(job.req.Prompt, 0) || *got.Sources != test.want || got.CachedTokens != test.want.Reused() {
				t.Fatalf("got %+v from %+v, and %v", got, got.Sources, err)
			}
			var outcomes []metrics.LoadOutcome
			for _, load := range job.Loads() {
				outcomes = append(outcomes, load.Outcome)
			}
			if !slices.Equal(outcomes, test.outcomes) {
				t.Errorf("the loads ended as %v, want %v", outcomes, test.outcomes)
			}
		})
	}
}

func TestACancelledLoadKeepsItsBlocksUntilItHasStopped(t *testing.T) {
	reading, cancelled, proceed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	e, job := startWithTiers(t, promptTiers{read: func(ctx context.Context, run int) error {
		if run > 0 {
			return nil
		}
		close(reading)
		<-ctx.Done()
		close(cancelled)
		<-proceed
		return ctx.Err()
	}})
	held := func() (blocks int) {
		if err := e.call(t.Context(), func() { blocks = e.scheduler.Load().Blocks.Held }); err != nil {
			t.Fatal(err)
		}
		return blocks
	}
	<-reading
	job.Cancel(request.FinishAbort)
	<-job.Done()
	<-cancelled
	if blocks := held(); blocks != 6 {
		t.Errorf("%d blocks are held while the load may write them, want 6", blocks)
	}
	close(proceed)
	for deadline := time.Now().Add(time.Minute); held() > 0; {
		if time.Now().After(deadline) {
			t.Fatal("the blocks were never freed")
		}
	}
}
