package routing

import "cmp"

const (
	// reuseWeight is above 1 because computing a prefix a second time also delays
	// those who come next, and takes cache room from another.
	reuseWeight = 4
	// streamTokens is the prompt work that one running stream is taken to be worth.
	streamTokens = 64
	// leastRoom keeps the cost of a full pool finite, so that load still ranks full workers.
	leastRoom = 0.01
	// heldDiscount is what a decode worker gains by holding the whole prompt already.
	heldDiscount = 0.25
	// heldStreams is how many more streams it may have, if it has reported the prompt.
	// All the KV that it lacks must be sent to it, at every turn of a conversation.
	heldStreams = 1
	// Loading a token is taken to cost these shares of computing it. They only rank
	// workers: each decides by its own measurements whether to load.
	hostCost, diskCost, peerCost = 0.03, 0.08, 0.1
	// fetchTokens is what setting up a fetch is taken to cost, in computed tokens.
	fetchTokens = 64
)

// uncached is at least 1, since the last token is always computed.
func (c *choice) uncached(h held) int { return max(1, c.req.Known-h.own-h.peer) }

// loadCost is in computed tokens.
func loadCost(h held) float64 {
	peer := float64(h.peer)
	return hostCost*float64(h.host) + diskCost*float64(h.disk) + min(peer, fetchTokens+peerCost*peer)
}

// promptCost is the work that the prompt is for a worker, in computed tokens.
func (c *choice) promptCost(w *Worker) float64 {
	h := c.held(w)
	return float64(c.uncached(h)) + loadCost(h)
}

// prefillCost is in tokens: those queued ahead, and those of this prompt that the worker lacks.
func (c *choice) prefillCost(w *Worker) float64 {
	return float64(w.Load.PromptTokens) + reuseWeight*c.promptCost(w)
}

// decodeCost is the worker's streams over the share of its pool that would stay free.
// A hand-off sends all that the pool lacks, so tiers and peers count for nothing.
func (c *choice) decodeCost(w *Worker) float64 {
	room := max(leastRoom, float64(w.Load.FreeTokens-c.req.Known)/float64(w.PoolTokens))
	share := float64(c.held(w).importable()) / float64(max(1, c.req.Known))
	streams := float64(w.Load.Requests + 1)
	if w.Holder != nil {
		streams -= heldStreams * share
	}
	return streams / room * (1 - heldDiscount*share)
}

func (c *choice) wholeCost(w *Worker) float64 {
	return c.prefillCost(w) + float64(streamTokens*w.Load.Requests)
}

// handOffIsFaster compares the delay that each way causes, summed over requests: a
// prompt computed on decode also holds up every stream there. With nothing
// measured it says yes, since that is how measurements come.
func (c *choice) handOffIsFaster(prefill, decode *Worker, link Link) bool {
	there := prefill.Load.SecondsPerToken
	if link.Tokens == 0 || there == 0 {
		return true
	}
	here, lacking := cmp.Or(decode.Load.SecondsPerToken, there), max(1, c.req.Known-c.held(decode).importable())
	stay := here * (float64(decode.Load.PromptTokens) + c.promptCost(decode)*float64(1+decode.Load.Requests))
	// One measurement cannot tell fixed cost from cost per token, so take the larger.
	overhead := link.Overhead.Seconds() * max(1, float64(lacking)/float64(link.Tokens))
	return there*(float64(prefill.Load.PromptTokens)+c.promptCost(prefill))+overhead < stay
}
