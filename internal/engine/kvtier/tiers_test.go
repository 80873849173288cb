package kvtier

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/blockname"
)

func TestEachTierKeepsItsShareOfHitsWhenConversationsTakeTurns(t *testing.T) {
	const capacity, length = 200, 10
	for _, conversations := range []int{26, 60} {
		for name, cfg := range map[string]Config{"host": {HostBytes: capacity * blockBytes}, "disk": diskOf(t.TempDir(), capacity*7/6)} {
			w := newStepped(t, cfg)
			for turn := range 6 {
				hits := 0
				for id := range conversations {
					hits += w.prefix(conversation(id, length))
					w.serve(conversation(id, length))
				}
				assert.Check(t, turn < 2 || hits >= capacity*8/10, "%s: turn %d of %d conversations has %d hits", name, turn, conversations, hits)
			}
			w.checkObserver()
		}
	}
}

func TestAPromptLongerThanTheHostTierLeavesItsStart(t *testing.T) {
	w := newStepped(t, Config{HostBytes: 8 * blockBytes})
	w.serve(conversation(1, 8))
	w.serve(conversation(2, 20))
	assert.Equal(t, w.prefix(conversation(2, 20)), 8)
}

func TestABlockThatIsDamagedInMemoryComesFromDisk(t *testing.T) {
	cfg := diskOf(t.TempDir(), 100)
	cfg.HostBytes = 8 * blockBytes
	w, names := newStepped(t, cfg), conversation(1, 1)
	w.serve(names)
	w.tiers[0].store.(*host).memory.data[5]++
	assert.NilError(t, w.read(names[0]))
	medium, _ := w.Locate(names[0])
	assert.Equal(t, medium, blockname.Disk)
	assert.Equal(t, w.Stats()[0].Damaged, int64(1))
	w.checkObserver()
}

func TestOnlyTheWindowsThatMayBeReusedAreCopied(t *testing.T) {
	w, names := newStepped(t, Config{HostBytes: 8 * blockBytes}, 16), conversation(1, 2)
	w.pool.ReleaseCold(w.publish(blockname.Block{Prefix: names[0], Group: 1}))
	w.pool.Release(w.publish(blockname.Block{Prefix: names[1]}), w.publish(blockname.Block{Prefix: names[1], Group: 1}))
	w.settle()
	assert.ErrorIs(t, w.read(names[0].In(1)), ErrMissing)
	assert.Equal(t, w.prefix([]blockname.Name{names[1], names[1].In(1)}), 2)
}

func TestACopyOfABlockThatWasOverwrittenIsThrownAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newStepped(t, Config{HostBytes: 100 * blockBytes})
		w.compute(conversation(1, poolBlocks))
		began := time.Now()
		w.kv.beforeRead = func() {
			w.kv.beforeRead = nil
			w.compute(conversation(2, poolBlocks))
		}
		w.settle()
		assert.Assert(t, time.Since(began) < 2*maxWait, "the pool waited %v for a copier that was stuck", time.Since(began))
		assert.Equal(t, w.readable(conversation(1, poolBlocks)), 0)
		assert.Assert(t, w.Stats()[0].Skipped >= poolBlocks)
	})
}

func TestABlockThatIsEvictedAtOnceIsCopiedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorker(t, Config{HostBytes: 1000 * blockBytes})
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- w.Run(ctx) }()
		for id := range 10 {
			w.compute(conversation(id, poolBlocks))
		}
		stop()
		assert.NilError(t, <-ended)
		for id := range 10 {
			assert.Equal(t, w.prefix(conversation(id, poolBlocks)), poolBlocks)
		}
	})
}

func TestReadsThatRaceWithEvictionAreNeverWrong(t *testing.T) {
	w, done := newStepped(t, Config{HostBytes: 4 * blockBytes}), make(chan struct{})
	go func() {
		defer close(done)
		for i := range 2000 {
			w.serve(conversation(i%3, 4))
		}
	}()
	for i := range 2000 {
		w.readable(conversation(i%3, 4))
	}
	<-done
	assert.Equal(t, w.Stats()[0].Damaged, int64(0))
}

func TestASlowTierIsTriedAgainLater(t *testing.T) {
	c, now := newCost(1e6, 1e9), time.Now()
	c.observe(now, now.Add(time.Second), false)
	assert.Assert(t, c.estimate(now.Add(time.Second)) > 50*time.Millisecond)
	assert.Assert(t, c.estimate(now.Add(2*time.Minute)) < 2*time.Millisecond)
}
