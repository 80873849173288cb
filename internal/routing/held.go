package routing

import (
	"cmp"
	"slices"
	"unique"
)

const (
	// maxLenders is how many peers a worker is told of.
	maxLenders = 3
	// unreportedTokens is above what a large fleet has been sent and has yet to compute.
	unreportedTokens = 1 << 22
)

// FetchClass is equal for workers that can fetch KV from each other.
type FetchClass unique.Handle[any]

// NoFetch is the class of workers that neither fetch nor lend.
var NoFetch FetchClass

// ClassOf returns the class of all workers with equal terms.
func ClassOf[T comparable](terms T) FetchClass { return FetchClass(unique.Make[any](terms)) }

// held is how many tokens from the start of a prompt a worker need not compute.
type held struct {
	// own are on the worker. Of those, host and disk are in its tiers.
	own, host, disk int
	// peer follow them, and could be fetched.
	peer int
	// stateless is as in [kvindex.Match].
	stateless int
}

// importable is how many tokens a hand-off to the worker need not send.
func (h held) importable() int { return max(h.stateless, h.own-h.host-h.disk) }

// longestPrefix is the longest match that any lender in a class has reported.
type longestPrefix struct {
	class  FetchClass
	tokens int
}

func longestPrefixes(lenders []*Worker, req *Request) (all []longestPrefix) {
	for _, w := range lenders {
		tokens := req.reported(w)
		if tokens == 0 || w.Class == NoFetch {
			continue
		}
		if i := slices.IndexFunc(all, func(l longestPrefix) bool { return l.class == w.Class }); i >= 0 {
			all[i].tokens = max(all[i].tokens, tokens)
		} else {
			all = append(all, longestPrefix{w.Class, tokens})
		}
	}
	return all
}

func (r *Request) reported(w *Worker) int { return int(r.Matches.Of(w.Holder).Tokens) }

// held joins the two sources: what a worker has reported, and beyond that what it was sent.
func (c *choice) held(w *Worker) held {
	match := c.req.Matches.Of(w.Holder)
	h := held{own: int(match.Tokens), host: int(match.Host), disk: int(match.Disk), stateless: int(match.Stateless)}
	if w.Holder == nil || c.unreported.goesOn(c.req.Prefix, h.own) {
		h.own = w.Sent.Match(c.req.Prefix, h.own)
	}
	for _, l := range c.longest {
		if l.class == w.Class {
			h.peer = max(0, l.tokens-h.own)
		}
	}
	return h
}

// noteSent adds to the guess. A worker that reports needs it only for the requests that it still has.
func (r *Router) noteSent(w *Worker, req *Request) {
	capacity := w.PoolTokens
	if w.Holder != nil {
		capacity -= max(0, w.Load.FreeTokens)
		r.unreported.Add(req.Prefix, req.reported(w), unreportedTokens)
	}
	w.Sent.Add(req.Prefix, req.reported(w), capacity)
}

// Lender is a worker that has reported the first Tokens of a prompt.
type Lender struct {
	// Index is its place in Fleet.Lenders.
	Index, Tokens int
}

// LendersTo returns the few best workers for borrower to fetch from, among those that
// canPair allows: first by the length of the prefix, then by its media, then by load.
func (f Fleet) LendersTo(borrower *Worker, req *Request, canPair func(lender int) bool) []Lender {
	type offer struct {
		Lender
		load     float64
		requests int
	}
	better := func(a, b offer) int {
		return cmp.Or(cmp.Compare(b.Tokens, a.Tokens), cmp.Compare(a.load, b.load), cmp.Compare(a.requests, b.requests))
	}
	best := make([]offer, 0, maxLenders+1)
	for i, w := range f.Lenders {
		match := req.Matches.Of(w.Holder)
		if match.Tokens == 0 || w == borrower || w.Class != borrower.Class || w.Class == NoFetch {
			continue
		}
		o := offer{Lender{i, int(match.Tokens)}, loadCost(held{host: int(match.Host), disk: int(match.Disk)}), w.Load.Requests}
		if (len(best) == maxLenders && better(o, best[maxLenders-1]) >= 0) || !canPair(i) {
			continue
		}
		place, _ := slices.BinarySearchFunc(best, o, better)
		best = slices.Insert(best, place, o)[:min(len(best)+1, maxLenders)]
	}
	lenders := make([]Lender, len(best))
	for i, o := range best {
		lenders[i] = o.Lender
	}
	return lenders
}
