package engine

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

// PromptKV is blocks as a connector sees them.
type PromptKV interface {
	kvconnector.Source
	kvconnector.Sink
}

// Segment is blocks of the pool that a Store fills.
type Segment struct {
	*scheduler.Segment
	// TimeLimit is how long its load is given.
	TimeLimit time.Duration

	kv device.KVCache
}

func (e *Engine) segment(blocks *scheduler.Segment) Segment {
	return Segment{Segment: blocks, kv: e.cfg.KV}
}

// KV returns the segment as the end of a prompt of so many runs.
func (s Segment) KV(end int) PromptKV {
	return newPromptKV(s.kv, s.Table(end), s.State, end*s.kv.Layout().BlockSize)
}

func newPromptKV(kv device.KVCache, table, state []device.BlockID, tokens int) *promptKV {
	view := &promptKV{kv: kv, layout: kv.Layout(), tokens: tokens}
	groups := len(view.layout.Groups)
	for i, group := range view.layout.Groups {
		// What lies before the last token's window is given up while the transfer runs.
		blocks := slices.Repeat([]device.BlockID{device.NoBlock}, len(table)/groups)
		for run := group.FirstSeen(tokens-1) / view.layout.BlockSize; run < len(blocks); run++ {
			blocks[run] = table[run*groups+i]
		}
		view.addGroup(blocks)
	}
	if len(state) > 0 {
		view.addGroup(slices.Clone(state))
	}
	return view
}

func (p *promptKV) addGroup(blocks []device.BlockID) {
	ids := make([]int32, len(blocks))
	for i, block := range blocks {
		ids[i] = int32(block)
	}
	p.blocks, p.ids = append(p.blocks, blocks), append(p.ids, ids)
}

// promptKV numbers blocks from the start of their prompt. A connector's layer is a page of the cache.
type promptKV struct {
	kv     device.KVCache
	layout *device.KVLayout
	// blocks and ids are [group][run]. A recurrent state is the last group, with all its blocks in order.
	blocks [][]device.BlockID
	ids    [][]int32
	tokens int
}

func (p *promptKV) BlockIDs() []int32               { return p.ids[0] }
func (p *promptKV) GroupBlockIDs(group int) []int32 { return p.ids[group] }

func (p *promptKV) ReadBlocks(layer, first, count int, dst []byte) error {
	live := min(count*p.layout.BlockSize, p.tokens-first*p.layout.BlockSize)
	return p.kv.ReadBlocks(layer, p.blocksOf(layer)[first:first+count], live, dst)
}

func (p *promptKV) WriteBlocks(layer, first, count int, src []byte) error {
	return p.kv.WriteBlocks(layer, p.blocksOf(layer)[first:first+count], src)
}

func (p *promptKV) blocksOf(page int) []device.BlockID { return p.blocks[p.layout.Pages[page].Group] }
