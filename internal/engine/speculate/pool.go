package speculate

import (
	"github.com/baton-serving/baton/internal/device"
	"github.com/baton-serving/baton/internal/model"
)

// WindowBlocks is the blocks of a draft model's pool that a stream takes for so many tokens.
func WindowBlocks(layout *device.KVLayout, tokens int) int {
	return (tokens+layout.BlockSize-1)/layout.BlockSize*len(layout.Groups) + 2*layout.State.Blocks
}

// draftContext is what a draft model holds of one stream. It sees the tokens from first on, as
// a text of their own, which bounds both its memory and the time to catch up.
type draftContext struct {
	// computed counts the stream's tokens, from its start, up to the end of the KV.
	first, computed int
	blocks          []device.BlockID
	// states is two recurrent states: that after the computed tokens, and that after the latest draft.
	states []device.BlockID
	// guesses followed the first guessedAt tokens, and have yet to be scored.
	guesses   []guess
	guessedAt int
}

// takeKnown returns the work of computing the next count of tokens, and counts it as done.
func (c *draftContext) takeKnown(tokens []int32, count int) model.Sequence {
	known := c.states[:len(c.states)/2]
	sequence := c.sequence(c.computed, tokens[c.computed:][:count], known, known)
	c.computed += count
	return sequence
}

// takeDraft returns the work of computing the last of drafts, after those before it.
func (c *draftContext) takeDraft(drafts []int32) model.Sequence {
	last, half := len(drafts)-1, len(c.states)/2
	from, to := c.states[half:], c.states[half:]
	if last == 0 {
		from = c.states[:half]
	}
	return c.sequence(c.computed+last, drafts[last:], from, to)
}

func (c *draftContext) sequence(position int, tokens []int32, from, to []device.BlockID) model.Sequence {
	sequence := model.Sequence{Tokens: tokens, Start: position - c.first, Blocks: c.blocks, State: from}
	if len(to) > 0 {
		sequence.Saves = []device.StateSave{{Tokens: sequence.Start + len(tokens), Blocks: to}}
	}
	return sequence
}

// draftPool hands out the blocks of a draft model's KV. They are never shared or cached.
// A stream for which there are none gets no drafts, and keeps what it has.
type draftPool struct {
	layout *device.KVLayout
	window int
	free   []device.BlockID
}

func newDraftPool(layout *device.KVLayout, window int) draftPool {
	p := draftPool{layout: layout, window: window}
	for id := layout.Blocks - 1; id >= 0; id-- {
		p.free = append(p.free, device.BlockID(id))
	}
	return p
}

// startsAt returns the first token that the model is to see of a stream with so many tokens
// and drafts. A window that is full starts again from its later half.
func (p *draftPool) startsAt(c *draftContext, tokens, drafts int) int {
	if len(c.blocks) > 0 && tokens+drafts-c.first <= p.window {
		return c.first
	}
	return max(0, tokens-p.window/2)
}

// resumesAt returns the first token that would have to be computed after fit.
func (p *draftPool) resumesAt(c *draftContext, tokens, drafts int) int {
	if first := p.startsAt(c, tokens, drafts); first != c.first {
		return first
	}
	return c.computed
}

// hasRoom asks of a newcomer that it leave the others room to grow.
func (p *draftPool) hasRoom(c *draftContext, tokens, drafts int) bool {
	length := tokens + drafts - p.startsAt(c, tokens, drafts)
	if len(c.blocks) == 0 {
		length = min(length+expectedOutput, p.window)
	}
	return WindowBlocks(p.layout, length) <= len(c.blocks)+len(c.states)+len(p.free)
}

// fit gives a stream blocks for its tokens and drafts, if there is room. drafts is at most half of the window.
func (p *draftPool) fit(c *draftContext, tokens, drafts int) bool {
	if !p.hasRoom(c, tokens, drafts) {
		return false
	}
	c.computed, c.first = p.resumesAt(c, tokens, drafts), p.startsAt(c, tokens, drafts)
	c.states = p.grow(c.states, 2*p.layout.State.Blocks)
	c.blocks = p.grow(c.blocks, WindowBlocks(p.layout, tokens+drafts-c.first)-len(c.states))
	return true
}

func (p *draftPool) grow(blocks []device.BlockID, length int) []device.BlockID {
	rest := len(p.free) - max(0, length-len(blocks))
	blocks, p.free = append(blocks, p.free[rest:]...), p.free[:rest]
	return blocks
}

func (p *draftPool) release(c *draftContext) {
	p.free = append(append(p.free, c.blocks...), c.states...)
	*c = draftContext{}
}
