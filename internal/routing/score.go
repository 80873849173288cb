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
)

// uncached is at least 1, since the last token is always computed.
func uncached(w *Worker, req Request) int { return max(1, req.Known-w.Prefixes.Match(req.Prefix)) }

// prefillCost is in tokens: those queued ahead, and those of this prompt that the worker lacks.
func prefillCost(w *Worker, req Request) float64 {
	return float64(w.Load.PromptTokens + reuseWeight*uncached(w, req))
}

// decodeCost is the worker's streams over the share of its pool that would stay free.
func decodeCost(w *Worker, req Request) float64 {
	room := max(leastRoom, float64(w.Load.FreeTokens-req.Known)/float64(w.PoolTokens))
	held := float64(w.Prefixes.Match(req.Prefix)) / float64(max(1, req.Known))
	return float64(w.Load.Requests+1) / room * (1 - heldDiscount*held)
}

func wholeCost(w *Worker, req Request) float64 {
	return prefillCost(w, req) + float64(streamTokens*w.Load.Requests)
}

// handOffIsFaster compares the delay that each way causes, summed over requests: a
// prompt computed on decode also holds up every stream there. With nothing
// measured it says yes, since that is how measurements come.
func handOffIsFaster(prefill, decode *Worker, link Link, req Request) bool {
	there := prefill.Load.SecondsPerToken
	if link.Tokens == 0 || there == 0 {
		return true
	}
	here, lacking := cmp.Or(decode.Load.SecondsPerToken, there), uncached(decode, req)
	stay := here * float64(decode.Load.PromptTokens+lacking*(1+decode.Load.Requests))
	// One measurement cannot tell fixed cost from cost per token, so take the larger.
	overhead := link.Overhead.Seconds() * max(1, float64(lacking)/float64(link.Tokens))
	return there*float64(prefill.Load.PromptTokens+uncached(prefill, req))+overhead < stay
}
