package speculate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
	"github.com/baton-serving/baton/internal/sampler"
)

const plainStep = 10 * time.Millisecond

// A hardware gives a step's time, as a multiple of the same step's without drafts.
type hardware func(streams, drafts int) float64

func memoryBound(_, drafts int) float64        { return 1 + 0.05*float64(drafts) }
func computeBound(streams, drafts int) float64 { return 1 + float64(drafts)/float64(streams) }

// tiled has a kernel for four rows at a time, and graphed loses its graph to the first draft.
func tiled(streams, drafts int) float64 { return float64((streams + drafts + 3) / 4) }
func graphed(_, drafts int) float64     { return 1.8 + 0.01*float64(drafts) }

// text has a prompt, and then an output that copies a passage of it at about so many of its positions.
func text(random *rand.Rand, prompt, output int, copied float64) (tokens []int32) {
	const passage = 40
	for len(tokens) < prompt+output {
		if from := random.IntN(prompt - passage); len(tokens) >= prompt && random.Float64() < copied {
			tokens = append(tokens, tokens[from:][:passage]...)
			continue
		}
		for range passage {
			tokens = append(tokens, random.Int32N(300))
		}
	}
	return tokens[:prompt+output]
}

// outcome is what came of decoding some texts together, until the first of them ended.
type outcome struct {
	speedup          float64
	drafts, accepted int
	longestStep      time.Duration
}

// decode runs on a fake clock, on which each step is up to a tenth longer than it should be, and a few are far longer.
func decode(t *testing.T, s *Speculator, cost hardware, prompt int, texts ...[]int32) (o outcome) {
	noise, streams := rand.New(rand.NewPCG(1, 1)), make([]*Stream, len(texts))
	for i := range streams {
		streams[i] = &Stream{Tokens: texts[i][:prompt]}
		defer s.Forget(streams[i])
	}
	tokens, spent := 0, time.Duration(0)
	for {
		step, began := Step{Streams: len(streams)}, time.Now()
		for i, stream := range streams {
			stream.Remaining, stream.Limit = len(texts[i])-len(stream.Tokens), 100
			if stream.Remaining == 0 {
				o.speedup = float64(tokens) / float64(len(streams)) * float64(plainStep) / float64(spent)
				return o
			}
			stream.Draw = func(drafts []int32) (sampler.Input, bool) {
				return sampler.Input{Choice: i, Output: texts[i][:len(stream.Tokens)+len(drafts)]}, true
			}
		}
		if err := s.Propose(streams, MaxRows); err != nil {
			t.Fatal(err)
		}
		for i, stream := range streams {
			rest, right := texts[i][len(stream.Tokens):], 0
			for right < len(stream.Drafts) && stream.Drafts[right] == rest[right] {
				right++
			}
			step.Context, step.Drafts = step.Context+len(stream.Tokens), step.Drafts+len(stream.Drafts)
			stream.Tokens, tokens, o.accepted = texts[i][:len(stream.Tokens)+right+1], tokens+right+1, o.accepted+right
		}
		took := plainStep
		if step.Drafts > 0 {
			took = time.Duration(float64(plainStep) * cost(step.Streams, step.Drafts))
		}
		o.drafts, o.longestStep, spent = o.drafts+step.Drafts, max(o.longestStep, time.Since(began)+took), spent+time.Since(began)+took
		step.Took = time.Duration(float64(took) * (1 + 0.1*noise.Float64() + 3*float64(noise.IntN(50)/49)))
		s.Observe(step)
	}
}

func texts(streams, prompt, output int, copied float64) (all [][]int32) {
	random := rand.New(rand.NewPCG(2, 2))
	for range streams {
		all = append(all, text(random, prompt, output, copied))
	}
	return all
}

func TestTheNumberOfDraftsFollowsAcceptanceAndCost(t *testing.T) {
	for name, c := range map[string]struct {
		cost            hardware
		streams         int
		copied, atLeast float64
	}{
		"copying":                      {memoryBound, 1, 1, 5},
		"copying on tiles":             {tiled, 1, 1, 3},
		"copying without a graph":      {graphed, 1, 1, 4},
		"copying with no time to gain": {computeBound, 16, 1, 0.97},
		"some copying":                 {memoryBound, 4, 0.3, 1.15},
		"free text":                    {memoryBound, 1, 0, 0.98},
		"free text without a graph":    {graphed, 1, 0, 0.98},
		"free text in a batch":         {computeBound, 16, 0, 0.98},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := decode(t, New(Config{MaxDrafts: 15, MinMatch: 1}), c.cost, 200, texts(c.streams, 200, 600, c.copied)...)
			if o.speedup < c.atLeast {
				t.Errorf("%s: %+v, want a speed-up of %v", name, o, c.atLeast)
			}
		})
	}
}

func TestDraftsComeBackWhenTheyGetCheap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, copying := New(Config{MaxDrafts: 15, MinMatch: 1}), texts(1, 200, 6000, 1)
		decode(t, s, func(_, drafts int) float64 { return float64(3 + drafts) }, 200, copying[0][:600])
		if o := decode(t, s, memoryBound, 200, copying...); o.speedup < 2 {
			t.Errorf("%+v", o)
		}
	})
}

func TestNGramsGoOnFromTheLongestMatch(t *testing.T) {
	for _, c := range []struct {
		minMatch     int
		tokens, want []int32
	}{
		{1, []int32{1, 2, 3, 4, 5, 6, 9, 4, 7, 8, 1, 2, 3, 4}, []int32{5, 6, 9}},
		{1, []int32{9, 1, 2, 1, 2, 1, 2}, []int32{1, 2, 1}},
		{2, []int32{1, 2, 3, 9, 1, 2}, []int32{3, 9, 1}},
		{3, []int32{1, 2, 3, 9, 1, 2}, nil},
		{1, []int32{1}, nil},
	} {
		stream := &Stream{Tokens: c.tokens, Limit: 3}
		if err := (&ngramDrafter{minMatch: c.minMatch}).draft(&batch{streams: []*Stream{stream}}); err != nil || !slices.Equal(stream.Drafts, c.want) {
			t.Errorf("%v from %d tokens on: got %v, %v; want %v", c.tokens, c.minMatch, stream.Drafts, err, c.want)
		}
	}
}

func TestBucketsCoverEveryCountInOrder(t *testing.T) {
	for n := 1; n <= MaxRows; n++ {
		if rise := bucket(n) - bucket(n-1); rise < 0 || rise > 1 {
			t.Fatalf("%d is in bucket %d, and the number before it in %d", n, bucket(n), bucket(n-1))
		}
	}
	if bucket(MaxRows) != buckets-1 {
		t.Errorf("the last bucket is %d", bucket(MaxRows))
	}
}

// scriptedModel knows the texts, and errs now and then, when it is also less sure. It keeps each token
// in its slot and their sum in its state, and fails the test if a step finds others there.
type scriptedModel struct {
	device.KVCache
	t         *testing.T
	layout    device.KVLayout
	texts     [][]int32
	agreement float64
	stepCost  time.Duration
	random    *rand.Rand
	slots     []int32
}

func (m *scriptedModel) Layout() *device.KVLayout { return &m.layout }

type drawnStep struct {
	sampler.Logits
	drawn []sampler.Drawn
}

func (s drawnStep) Wait() ([]sampler.Drawn, error) { return s.drawn, nil }

func (m *scriptedModel) Launch(_ device.KVCache, batch *model.Batch) (device.Pending, error) {
	time.Sleep(m.stepCost)
	var step drawnStep
	for i, sequence := range batch.Sequences {
		time.Sleep(time.Duration(len(sequence.Tokens)) * m.stepCost / 8)
		seen := m.compute(sequence)
		if batch.Draws == nil {
			continue
		}
		draw := batch.Draws[i]
		drawn := sampler.Result{Token: m.texts[draw.Choice][len(draw.Output)], Logprob: -0.1}
		// Only after a wrong draft may the model see anything but the text's latest tokens, and those end with 999.
		if want := draw.Output[len(draw.Output)-len(seen):]; !slices.Equal(seen, want) && !slices.Contains(seen[max(0, len(seen)-8):], 999) {
			m.t.Fatalf("the draft model sees %v, want %v", seen, want)
		}
		if m.random.Float64() >= m.agreement {
			drawn = sampler.Result{Token: 999, Logprob: -0.1 - float32(m.random.IntN(2))}
		}
		step.drawn = append(step.drawn, sampler.Drawn{Result: drawn})
	}
	return step, nil
}

func (m *scriptedModel) compute(sequence model.Sequence) (seen []int32) {
	size, sum := m.layout.BlockSize, int32(0)
	for position := range sequence.Start + len(sequence.Tokens) {
		if position == sequence.Start && position > 0 && len(sequence.State) > 0 && m.slots[int(sequence.State[0])*size] != sum {
			m.t.Fatalf("the state is not that after %d tokens", position)
		}
		slot := &m.slots[int(sequence.Blocks[position/size])*size+position%size]
		if position >= sequence.Start {
			*slot = sequence.Tokens[position-sequence.Start]
		}
		seen, sum = append(seen, *slot), sum+*slot
	}
	for _, save := range sequence.Saves {
		m.slots[int(save.Blocks[0])*size] = sum
	}
	return seen
}

func TestADraftModelIsUsedAsFarAsItPays(t *testing.T) {
	for name, c := range map[string]struct {
		streams, prompt, window, stateBlocks int
		agreement                            float64
		stepCost                             time.Duration
		atLeast                              float64
	}{
		"good and quick":           {1, 80, 1024, 0, 0.8, plainStep / 10, 1.8},
		"recurrent":                {2, 80, 1024, 1, 0.8, plainStep / 10, 1.4},
		"with a short window":      {2, 80, 64, 1, 0.8, plainStep / 20, 1.4},
		"after a long prompt":      {1, 1000, 2048, 0, 0.8, plainStep / 10, 1.6},
		"with room for only a few": {6, 80, 1024, 0, 0.9, plainStep / 20, 1.1},
		"never right":              {1, 80, 1024, 0, 0, plainStep / 10, 0.96},
		"as slow as the served":    {1, 80, 1024, 0, 0.9, plainStep, 0.96},
	} {
		synctest.Test(t, func(t *testing.T) {
			const blocks, blockSize = 128, 16
			small := &scriptedModel{
				t: t, texts: texts(c.streams, c.prompt, 600, 0), agreement: c.agreement, stepCost: c.stepCost, random: rand.New(rand.NewPCG(3, 3)),
				slots: make([]int32, blocks*blockSize), layout: device.KVLayout{
					KVShape: device.KVShape{Blocks: blocks, BlockSize: blockSize}, Groups: make([]device.KVGroup, 1), State: device.StateGroup{Blocks: c.stateBlocks},
				},
			}
			s := New(Config{MaxDrafts: 8, Model: &Model{Runner: small, KV: small, Window: c.window}})
			o := decode(t, s, memoryBound, c.prompt, small.texts...)
			if o.speedup < c.atLeast || o.longestStep > 5*plainStep+2*c.stepCost {
				t.Errorf("%s: %+v, want a speed-up of %v and no long step", name, o, c.atLeast)
			}
			if free := len(s.drafter.(*modelDrafter).pool.free); free != blocks {
				t.Errorf("%s: %d of %d blocks are free at the end", name, free, blocks)
			}
		})
	}
}
