package handoff

import (
	"slices"
	"strconv"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/kvconnector"
)

// route is how a request's legs are sent.
type route int

const (
	// byProxy sends both in either order, and passes on prefill's token.
	byProxy route = iota
	// byRouter sends both in either order, and decode samples for itself.
	byRouter
	// inTurn sends decode's leg when prefill has answered.
	inTurn
	colocated
)

// simRequest plays a client and its router.
type simRequest struct {
	*world
	id       string
	route    route
	from, to int
	// tokens are the prompt and then the answer, and prefixes has a hash of each one's past.
	tokens       []int32
	prefixes     []uint32
	promptTokens int
	root         blockname.Name
	priority     int32
	noFallback   bool

	prefill, decode         *simLeg
	owesPrefill, owesDecode bool
	supplied, over          bool
}

func (w *world) newRequest(index, from, to, poolTokens int) *simRequest {
	r := &simRequest{
		world: w, id: strconv.Itoa(index), from: from, to: to, priority: w.Int32N(4) / 3, noFallback: w.oneIn(8),
		route: []route{byProxy, byProxy, byProxy, byRouter, inTurn, colocated}[w.IntN(6)], promptTokens: 1 + w.IntN(poolTokens-2),
	}
	r.owesPrefill, r.owesDecode = r.route != colocated, true
	r.root[0] = byte(w.IntN(8) / 7) // a cache salt
	prefix := uint32(r.root[0])
	for range r.promptTokens + 2 + w.IntN(min(poolTokens-r.promptTokens-1, 5)) {
		token := w.Int32N(6) / 5 // mostly alike, so that prefixes are shared
		prefix = prefix*1_000_003 + uint32(token) + 2
		r.tokens, r.prefixes = append(r.tokens, token), append(r.prefixes, prefix)
	}
	w.add(r)
	return r
}

// kv returns the value that spells a layer, a position and all the tokens up to it.
func (r *simRequest) kv(layer, position int) uint64 {
	return uint64(r.prefixes[position])<<32 | uint64(layer+1)<<16 | uint64(position)
}

// state returns the value that spells a layer, a slot of its recurrent state and the tokens that it sums up.
func (r *simRequest) state(layer, slot, tokens int) uint64 {
	if tokens == 0 {
		return 0
	}
	return r.kv(layer, tokens-1) | uint64(slot+1)<<24
}

func (r *simRequest) prompt() kvconnector.Prompt {
	return kvconnector.Prompt{Digest: r.root.Extend(r.tokens[:r.promptTokens]), Tokens: r.promptTokens}
}

func (r *simRequest) canStartPrefill() bool { return r.owesPrefill && r.workers[r.from].running() }

func (r *simRequest) canStartDecode() bool {
	return r.owesDecode && r.workers[r.to].running() && (r.route != inTurn || r.prefill != nil && r.prefill.sampled)
}

func (r *simRequest) canSupply() bool {
	return r.route == byProxy && !r.supplied && r.decode != nil && r.prefill != nil && r.prefill.sampled
}

func (r *simRequest) ready() bool {
	return !r.over && (r.canStartPrefill() || r.canStartDecode() || r.canSupply() || r.decode != nil && r.decode.finished)
}

func (r *simRequest) act() {
	switch {
	case r.canStartPrefill() && (!r.canStartDecode() || r.oneIn(2)):
		r.owesPrefill, r.prefill = false, r.workers[r.from].start(r, scheduler.Compute, scheduler.Export)
	case r.canStartDecode() && r.route == colocated:
		r.owesDecode, r.decode = false, r.workers[r.to].start(r, scheduler.Compute, scheduler.Local)
	case r.canStartDecode():
		r.owesDecode, r.decode = false, r.workers[r.to].start(r, scheduler.Import, scheduler.Local)
	case r.canSupply():
		r.supplied = true
		r.decode.engine.commands.post(func() { r.decode.engine.scheduler.Supply(r.decode.seq, r.tokens[r.promptTokens]) })
	default:
		r.require(slices.Equal(r.decode.seq.Tokens, r.tokens), "a request ended with tokens lost or repeated")
		r.counts[answered]++
		r.end()
	}
}

func (r *simRequest) end() {
	r.over = true
	r.remove(r)
}

// cancel is a client that hangs up. Each leg hears of it in its own time.
func (r *simRequest) cancel() {
	if !r.over && (r.prefill != nil || r.decode != nil) {
		r.counts[cancelled]++
		r.abandon()
	}
}

func (r *simRequest) abandon() {
	for _, leg := range []*simLeg{r.prefill, r.decode} {
		if leg != nil && !r.over {
			r.add(&simCancel{leg})
		}
	}
	r.end()
}

// loseALeg is a router that sends one leg only, and leaves that one to a deadline.
func (r *simRequest) loseALeg() bool {
	switch {
	case r.over:
		return false
	case r.route == byRouter && r.owesPrefill:
		r.owesPrefill = false
	case r.owesDecode && r.prefill != nil:
		r.end()
	default:
		return false
	}
	r.counts[lostLeg]++
	return true
}
