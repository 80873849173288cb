package engine

import (
	"errors"
	"slices"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

const stateBlocks, statePage = 3, 1

// stateAfter spells a prefix in one block of a state.
func stateAfter(tokens []int32, index int) []int32 {
	sum := int32(index + 1)
	for _, token := range tokens {
		sum = sum*1009 + token + 1
	}
	return slices.Repeat([]int32{sum}, blockSize)
}

// recur fails the device unless a sequence starts from its own state, and writes its saves.
func (d *lazyDevice) recur(seq device.Sequence, known []int32) {
	for index, id := range seq.State {
		if seq.Start > 0 && !slices.Equal(d.block(id), stateAfter(known[:seq.Start], index)) {
			d.failure = errors.New("a step read another's state")
		}
	}
	for _, save := range seq.Saves {
		for index, id := range save.Blocks {
			copy(d.block(id), stateAfter(known[:save.Tokens], index))
		}
	}
}

// recurrentKV is a lazyKV whose second layer is recurrent.
type recurrentKV struct{ lazyKV }

func (kv recurrentKV) Layout() *device.KVLayout {
	layout := kv.lazyKV.Layout()
	layout.State = device.StateGroup{Blocks: stateBlocks, Pages: 1}
	layout.Pages, layout.Places = append(layout.Pages, device.KVPage{Group: 1, LastLayer: 1}), append(layout.Places, device.KVPlace{Page: statePage})
	return layout
}

func startRecurrent(t *testing.T) *Engine {
	runner := &lazyDevice{layers: 2}
	e, stop := startEngine(t, runner, func(cfg *Config) {
		cfg.KV, cfg.Scheduler.StateBlocks = recurrentKV{lazyKV{lazyDevice: runner}}, stateBlocks
	})
	t.Cleanup(func() { assert.NilError(t, stop()) })
	return e
}

// eagerExport copies each page as soon as it is told of it.
type eagerExport struct {
	kvconnector.Export
	source      kvconnector.Source
	pages       [2][]byte
	stateCopies int
	failure     error
}

func (x *eagerExport) Offer(source kvconnector.Source) { x.source = source }
func (x *eagerExport) Flush()                          {}

func (x *eagerExport) Computed(page, tokens int) {
	count := (tokens + blockSize - 1) / blockSize
	if page == statePage {
		count, x.stateCopies = stateBlocks, x.stateCopies+1
	}
	x.pages[page] = make([]byte, 4*blockSize*count)
	x.failure = errors.Join(x.failure, x.source.ReadBlocks(page, 0, count, x.pages[page]))
}

func TestAHandOffCarriesTheStateBeforeTheLastToken(t *testing.T) {
	prefill, decode := startRecurrent(t), startRecurrent(t)
	// A length that comes again starts at a snapshot.
	for round, length := range []int{1, 1, 4, 5, 5, 16, 16, 17, 17, 33, 33, 40, 40} {
		req := &request.Request{Name: "r", MaxTokens: 6, Sampling: request.DefaultSampling()}
		for token := range int32(length) {
			req.Prompt = append(req.Prompt, 10+token)
		}
		export := &eagerExport{}
		first, err := prefill.SubmitExport(req, export)
		assert.NilError(t, err)
		assert.NilError(t, errors.Join(first.Err(), export.failure))
		assert.Equal(t, export.stateCopies, 1)
		first.Unpin()

		second, err := decode.SubmitImport(req, false)
		assert.NilError(t, err)
		<-second.Reserve()
		room, damaged := second.Reservation(), round%3 == 2
		if damaged {
			clear(export.pages[statePage])
		}
		lacking := export.pages[0][4*blockSize*room.First:]
		assert.NilError(t, room.Sink.WriteBlocks(0, room.First, len(lacking)/(4*blockSize), lacking))
		assert.NilError(t, room.Sink.WriteBlocks(statePage, 0, stateBlocks, export.pages[statePage]))
		if damaged {
			second.Unpin()
		} else {
			second.Imported(true)
		}
		known := slices.Clone(req.Prompt)
		for position := range req.MaxTokens {
			got, err := second.Next(t.Context())
			assert.NilError(t, err)
			assert.Equal(t, got.Token, follows(known, position))
			known = append(known, got.Token)
		}
		if got := second.Sources(); got.Total() != length || (damaged && got.Transfer > 0) || (!damaged && got.Computed != 1) {
			t.Errorf("round %d: %d tokens came from %+v", round, length, got)
		}
	}
}
