package model_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

// The last layer of this model is recurrent, and the prompt's step wants no logits.
func TestAStateCanBeHandedOffAsItsLayersAreAnnounced(t *testing.T) {
	const blockSize = 16
	m, tokens := load(t, tiny("qwen3_5"), openCPU(t, 2), model.Options{}), readJSON[[]int32](t, tiny("qwen3_5"), "tokens.json")
	table, last := blockRange(0, blocksFor(t, m, len(tokens), blockSize)), len(tokens)-1
	state := blockRange(len(table), stateBlocks(t, m, blockSize))
	producer, consumer := newCache(t, m, len(table)+len(state), blockSize), newCache(t, m, len(table)+len(state), blockSize)
	layout := producer.Layout()
	_, err := m.Logits(producer, &model.Batch{
		Sequences: []model.Sequence{{Tokens: tokens, Blocks: table, Saves: []device.StateSave{{Tokens: last, Blocks: state}}}},
		LayerDone: func(layer int) {
			page, blocks := layout.Places[layer].Page, table
			if layout.HoldsState(page) {
				blocks = state[layout.Places[layer].FirstBlock:][:layout.State.Pieces]
			}
			data := make([]byte, len(blocks)*layout.PageBytes)
			check(t, producer.ReadBlocks(page, blocks, last, data))
			check(t, consumer.WriteBlocks(page, blocks, data))
		},
	})
	check(t, err)

	want := allLogits(t, m, tokens)[last*m.Config().VocabSize:]
	decode := &model.Batch{Sequences: []model.Sequence{model.Sequence{Tokens: tokens[last:], Start: last, Blocks: table, State: state, LogitRows: 1}.SavingInPlace()}}
	got, err := m.Logits(consumer, decode)
	check(t, err)
	if !sameBits(got, want) {
		t.Error("the imported state gives other logits")
	}
	// Other tests count on this model to show a state that is one token off.
	stale, err := m.Logits(consumer, decode)
	check(t, err)
	if off := relativeError(stale, want); !(off > 0.01) {
		t.Errorf("a state that has seen the last token already changes the logits by only %g", off)
	}
}

func TestAStateStaysInFloat32WhateverTheKVType(t *testing.T) {
	dev, tokens := openCPU(t, 1), []int32{3, 1, 4, 1, 5}
	var firstLayers [][]byte
	for _, opts := range []model.Options{{}, {KVDType: "fp8"}} {
		m := load(t, tiny("qwen3_5"), dev, opts)
		blockSize := 32 / m.KVShape(1, 8).Stored().Size() // for pages of one size
		state := blockRange(1, stateBlocks(t, m, blockSize))
		kv := newCache(t, m, 1+len(state), blockSize)
		_, err := m.Logits(kv, &model.Batch{Sequences: []model.Sequence{model.Sequence{Tokens: tokens, Blocks: blockRange(0, 1), State: state}.SavingInPlace()}})
		check(t, err)
		layout := kv.Layout()
		data := make([]byte, layout.State.Pieces*layout.PageBytes)
		check(t, kv.ReadBlocks(layout.Places[0].Page, state[:layout.State.Pieces], 0, data))
		firstLayers = append(firstLayers, data)
	}
	if !bytes.Equal(firstLayers[0], firstLayers[1]) || slices.Max(firstLayers[0]) == 0 {
		t.Error("the first layer's state is empty, or depends on the type of the keys and values")
	}
}
