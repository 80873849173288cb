package model_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

func sameBits(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Float32bits(x) == math.Float32bits(y) })
}

// readKV reads the blocks of a table, and those of a recurrent state.
func readKV(t *testing.T, kv device.KVCache, table []device.BlockID, tokens int, state ...device.BlockID) (data []byte) {
	t.Helper()
	layout := kv.Layout()
	for page, p := range layout.Pages {
		blocks := state
		if !layout.HoldsState(page) {
			blocks = nil
			for run := range slices.Chunk(table, len(layout.Groups)) {
				blocks = append(blocks, run[p.Group])
			}
		}
		read := make([]byte, len(blocks)*layout.PageBytes)
		check(t, kv.ReadBlocks(page, blocks, tokens, read))
		data = append(data, read...)
	}
	return data
}

// scatteredSequences fills a cache with NaN and deals its blocks out at random.
func scatteredSequences(t *testing.T, m *model.Model, random *rand.Rand, blockSize int) (device.KVCache, []model.Sequence) {
	const count, longest = 5, 160
	config := m.Config()
	inTable := blocksFor(t, m, longest, blockSize)
	blocksEach := inTable + stateBlocks(t, m, blockSize)
	pool := blockRange(0, count*blocksEach)
	kv := newCache(t, m, len(pool), blockSize)
	for page := range kv.Layout().Pages {
		check(t, kv.WriteBlocks(page, pool, bytes.Repeat([]byte{0xff}, len(pool)*kv.Layout().PageBytes)))
	}
	random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })

	sequences := make([]model.Sequence, count)
	for i := range sequences {
		own := pool[i*blocksEach:][:blocksEach]
		sequences[i].Blocks, sequences[i].State = own[:inTable], own[inTable:]
		for range 1 + random.IntN(longest) {
			sequences[i].Tokens = append(sequences[i].Tokens, random.Int32N(int32(config.VocabSize)))
		}
		sequences[i] = sequences[i].SavingInPlace()
	}
	return kv, sequences
}

func TestBatchInvariance(t *testing.T) {
	devices := []device.Device{openCPU(t, 1), openCPU(t, 2), openCPU(t, 5)}
	formats := []model.Options{{DType: "bfloat16"}, {DType: "float16"}, {DType: "float32"}, {KVDType: "fp8"}}
	for seed := range len(formats) * len(tinyModels) {
		name, opts := tinyModels[seed/len(formats)], formats[seed%len(formats)]
		t.Run(fmt.Sprintf("%s/%s%s/seed %d", name, opts.DType, opts.KVDType, seed), func(t *testing.T) {
			random, blockSize := rand.New(rand.NewPCG(uint64(seed), 0)), 8<<(seed%5)
			alone := load(t, tiny(name), devices[0], opts)
			m := load(t, tiny(name), devices[random.IntN(len(devices))], opts)
			kv, whole := scatteredSequences(t, m, random, blockSize)
			var want [][]float32
			for _, s := range whole {
				want = append(want, allLogits(t, alone, s.Tokens))
			}

			checkInRandomSteps(t, m, kv, random, whole, want)

			for i, s := range whole {
				blocks, state := blockRange(0, len(s.Blocks)), blockRange(len(s.Blocks), len(s.State))
				own := newCache(t, alone, len(blocks)+len(state), blockSize)
				_, err := alone.Logits(own, &model.Batch{Sequences: []model.Sequence{model.Sequence{Tokens: s.Tokens, Blocks: blocks, State: state}.SavingInPlace()}})
				check(t, err)
				if !bytes.Equal(readKV(t, kv, s.Blocks, len(s.Tokens), s.State...), readKV(t, own, blocks, len(s.Tokens), state...)) {
					t.Errorf("sequence %d: the KV differs", i)
				}
			}
		})
	}
}

// checkInRandomSteps computes the sequences in random chunks, batches and orders,
// and compares whichever logits it asks for with want.
func checkInRandomSteps(t *testing.T, m *model.Model, kv device.KVCache, random *rand.Rand, whole []model.Sequence, want [][]float32) {
	vocab, left := m.Config().VocabSize, slices.Clone(whole)
	for slices.ContainsFunc(left, func(s model.Sequence) bool { return len(s.Tokens) > 0 }) {
		var batch model.Batch
		var expected []float32
		most := 1 << random.IntN(7)
		for _, i := range random.Perm(len(left))[:1+random.IntN(len(left))] {
			chunk := left[i]
			size := min(1+random.IntN(most), len(chunk.Tokens))
			end := chunk.Start + size
			left[i].Tokens, left[i].Start = chunk.Tokens[size:], end
			chunk.Tokens, chunk.LogitRows = chunk.Tokens[:size], random.IntN(size+1)
			batch.Sequences = append(batch.Sequences, chunk.SavingInPlace())
			expected = append(expected, want[i][(end-chunk.LogitRows)*vocab:end*vocab]...)
		}
		got, err := m.Logits(kv, &batch)
		check(t, err)
		if !sameBits(got, expected) {
			t.Fatalf("the logits differ in the step %+v", batch.Sequences)
		}
	}
}
