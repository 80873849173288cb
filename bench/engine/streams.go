package main

import (
	"errors"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

// A stream has a block table, and the blocks of its recurrent state if the model has one.
type stream struct{ table, state []device.BlockID }

func (s stream) sequence(tokens []int32, start int) model.Sequence {
	return model.Sequence{Tokens: tokens, Start: start, Blocks: s.table, State: s.state}.SavingInPlace()
}

func (s stream) blocksOf(layout *device.KVLayout, page int) []device.BlockID {
	if layout.HoldsState(page) {
		return s.state
	}
	return s.table
}

// newStreams makes a cache for count streams of so many tokens. Their blocks are interleaved, as in a pool that has been in use.
func newStreams(m *model.Model, count, length int) (device.KVCache, []stream, error) {
	layout, err := m.KVShape(1, blockSize).Layout()
	if err != nil {
		return nil, nil, err
	}
	if len(layout.Groups) > 1 {
		return nil, nil, errors.New("only models whose layers of attention are alike can be timed")
	}
	streams, inTable := make([]stream, count), (length+blockSize-1)/blockSize
	for i := range streams {
		own := make([]device.BlockID, inTable+layout.State.Blocks)
		for j := range own {
			own[j] = device.BlockID(j*count + i)
		}
		streams[i] = stream{own[:inTable], own[inTable:]}
	}
	kv, err := m.NewKVCache(count*(inTable+layout.State.Blocks), blockSize)
	return kv, streams, err
}

// giveContext computes the context once, and gives each stream its own copy.
func giveContext(m *model.Model, kv device.KVCache, streams []stream, tokens []int32) error {
	if _, err := m.Logits(kv, &model.Batch{Sequences: []model.Sequence{streams[0].sequence(tokens, 0)}}); err != nil {
		return err
	}
	layout := kv.Layout()
	for page := range layout.Pages {
		blocks := streams[0].blocksOf(layout, page)
		data := make([]byte, len(blocks)*layout.PageBytes)
		if err := kv.ReadBlocks(page, blocks, len(tokens), data); err != nil {
			return err
		}
		for _, s := range streams {
			if err := kv.WriteBlocks(page, s.blocksOf(layout, page), data); err != nil {
				return err
			}
		}
	}
	return nil
}
