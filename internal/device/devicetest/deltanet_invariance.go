package devicetest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
)

// SameRecurrentBits is [SameBits] for recurrent layers. Each step also saves states at random
// tokens, and a sequence may go on from any of them, as it does after a rejected draft.
func SameRecurrentBits(t *testing.T, reference, dev device.Device, dtypes []device.DType) {
	const sequences = 3
	for seed, c := range []struct {
		shape   device.DeltaShape
		longest int
	}{
		{oddDeltaShape, 80}, {device.DeltaShape{KeySize: 16, ValueSize: 72, Values: 1, Taps: 3}, 40}, {realDeltaShape, 3},
	} {
		dtype := dtypes[seed%len(dtypes)]
		t.Run(fmt.Sprintf("%s/%+v", dtype, c.shape), func(t *testing.T) {
			alone, f := newFixture(t, reference, dtype, uint64(seed)), newFixture(t, dev, dtype, uint64(seed))
			layer := recurrentLayers[seed]
			ofReference, d := alone.randomDeltaNet(layer, 2, c.shape), f.randomDeltaNet(layer, 2, c.shape)
			pool, referencePool := f.statePool(d, 2*sequences, 8<<seed, 8<<seed), alone.statePool(d, 1, 64, 16)
			runs := make([]*deltaRun, sequences)
			for i := range runs {
				runs[i] = &deltaRun{rows: f.deltaRows(d, c.longest-i), state: pool.take(), spare: pool.take()}
			}
			f.recurInChunks(pool, d, runs)

			state := referencePool.take()
			for i, run := range runs {
				whole := deltaChunk{rows: run.rows, saves: []device.StateSave{{Tokens: run.rows.tokens, Blocks: state}}}
				f.identical(fmt.Sprint("sequence ", i), run.outputs, alone.recur(referencePool, ofReference, whole))
				f.identical(fmt.Sprint("the state of sequence ", i), f.readState(pool, d, run.state), alone.readState(referencePool, ofReference, state))
			}
		})
	}
}

// A deltaRun is a sequence of which done tokens have been computed.
type deltaRun struct {
	rows         deltaRows
	done         int
	state, spare []device.BlockID
	outputs      []float32
}

func (f *fixture) recurInChunks(p *statePool, d deltaNet, runs []*deltaRun) {
	width := d.heads * d.Outputs()
	for left := slices.Clone(runs); len(left) > 0; {
		f.random.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
		chunks, most := make([]deltaChunk, len(left)), 1<<f.random.IntN(7)
		for i, run := range left {
			tokens := min(1+f.random.IntN(most), run.rows.tokens-run.done)
			// The earlier of the two saves may be the one that overwrites the state.
			targets := [][]device.BlockID{run.state, run.spare}
			f.random.Shuffle(2, func(i, j int) { targets[i], targets[j] = targets[j], targets[i] })
			chunks[i] = deltaChunk{rows: run.rows.slice(run.done, run.done+tokens), start: run.done, state: run.state, saves: []device.StateSave{
				{Tokens: run.done + f.random.IntN(tokens+1), Blocks: targets[0]}, {Tokens: run.done + tokens, Blocks: targets[1]},
			}}
		}
		outputs := f.recur(p, d, chunks...)
		for i, run := range left {
			saves, kept := chunks[i].saves, min(f.random.IntN(3), 1)
			run.outputs, outputs = append(run.outputs, outputs[:(saves[kept].Tokens-run.done)*width]...), outputs[chunks[i].rows.tokens*width:]
			run.done, run.state, run.spare = saves[kept].Tokens, saves[kept].Blocks, saves[1-kept].Blocks
		}
		left = slices.DeleteFunc(left, func(run *deltaRun) bool { return run.done == run.rows.tokens })
	}
}
