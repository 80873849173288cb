package simulate

import (
	"slices"
	"time"

	"github.com/baton-serving/baton/internal/blockname"
	"github.com/baton-serving/baton/internal/engine/scheduler"
	"github.com/baton-serving/baton/internal/load/measure"
	"github.com/baton-serving/baton/internal/load/workload"
	"github.com/baton-serving/baton/internal/plan/costmodel"
	"github.com/baton-serving/baton/internal/routing"
)

// answerToken stands for every token that is generated.
const answerToken = 1

// A simulation has one model, and no salts.
var (
	fingerprint [32]byte
	root        = blockname.Root(fingerprint, "")
)

// request is the first of turns. The others follow it.
type request struct {
	turns    []workload.Turn
	outcomes []measure.Outcome
	// history is the earlier turns and their answers.
	history []int32

	// asked is what the router was told.
	asked routing.Request
	// prefill is nil unless the request is split.
	prefill, decode *leg
	// transferred is when the KV will have passed the link, or 0 until decode asks for it.
	transferred time.Duration
	// fullAtFirstToken is a reading of decode's clock.
	fullAtFirstToken fullTime
}

// leg is a request on one worker.
type leg struct {
	*request
	worker *worker
	seq    *scheduler.Sequence
	// waiting and owed are its parts of the worker's counts.
	waiting, owed int
	loads         loads
}

func (r *request) outcome() *measure.Outcome { return &r.outcomes[0] }

func (c *cluster) arrive(r *request) {
	turn := r.turns[0]
	known := len(r.history) + turn.PromptTokens()
	*r.outcome() = measure.Outcome{Start: c.now, PromptTokens: known}
	if known+turn.OutputTokens > c.room {
		for i := range r.turns {
			r.outcomes[i].Start, r.outcomes[i].Err = c.now, "too long for the model or the KV pool"
		}
		c.unfinished -= len(r.turns)
		return
	}
	tokens := slices.Grow(r.history, turn.PromptTokens()+turn.OutputTokens)
	r.asked = routing.Request{Known: known, Total: known + turn.OutputTokens}
	if c.caching {
		for _, span := range turn.Prompt {
			for draw := range span.Draws() {
				tokens = append(tokens, int32(draw))
			}
		}
		r.asked.Prefix, r.asked.Matches = routing.NewPrefix("", tokens), c.index.Lookup(fingerprint, "", tokens)
	} else {
		tokens = tokens[:known] // only a cache reads them
	}
	switch route := c.router.Choose(c.fleet, r.asked); {
	case route.Shape != routing.Split:
		r.decode = c.workers[route.Decode].accept(r, tokens, scheduler.Compute, scheduler.Local, route.Uncached)
	case turn.OutputTokens == 1:
		r.decode = c.workers[route.Prefill].accept(r, tokens, scheduler.Compute, scheduler.Local, route.Uncached)
	default:
		r.prefill = c.workers[route.Prefill].accept(r, tokens, scheduler.Compute, scheduler.Export, route.Uncached)
		r.decode = c.workers[route.Decode].accept(r, tokens, scheduler.ImportWithToken, scheduler.Local, 0)
	}
}

func (w *worker) accept(r *request, tokens []int32, source scheduler.KVSource, destination scheduler.KVDestination, owed int) *leg {
	l := &leg{request: r, worker: w, seq: scheduler.NewSequence(root, tokens, source, destination), waiting: len(tokens), owed: owed}
	if source == scheduler.Compute {
		l.loads.lenders = w.cluster.fleet.LendersTo(&w.routed, &r.asked, func(int) bool { return true })
	}
	w.legs[l.seq] = l
	w.waitingTokens += l.waiting
	w.owedTokens += l.owed
	w.reportLoad()
	// An import does nothing until its export is admitted, and must be there by then.
	delay := time.Duration(0)
	if source == scheduler.Compute {
		delay = duration(w.cost(func(costs *costmodel.Costs) float64 { return costs.PerRequest }))
	}
	w.cluster.at(w.cluster.now+delay, func() { w.post(func() { w.scheduler.Add(l.seq) }) })
	return l
}

// admitted starts a load if there is one. Otherwise it is the offer on prefill, and the request for the KV on decode.
func (l *leg) admitted() {
	w := l.worker
	w.waitingTokens, l.waiting = w.waitingTokens-l.waiting, 0
	switch {
	case l.seq.Phase == scheduler.Loading:
		l.startLoad()
	case l == l.prefill:
		l.decode.worker.post(func() { l.decode.worker.scheduler.Reserve(l.decode.seq) })
	case l.seq.Phase == scheduler.Importing:
		l.transferred = max(w.receive(l.prefill.worker, l.lacking()), 1)
		l.handOff()
	}
}

// lacking counts the prompt's tokens that decode's own cache did not have.
func (r *request) lacking() int { return r.outcome().PromptTokens - r.decode.seq.Computed }

// handOff ends the transfer, once the prompt is computed and decode has asked for it.
// KV is sent as it is computed, so only a link that falls behind adds to the wait. A recurrent state always does.
func (r *request) handOff() {
	o, c := r.outcome(), r.decode.worker.cluster
	if r.transferred == 0 || o.OutputTokens == 0 {
		return
	}
	// Decode had to make room before it asked. That is a wait for decode, and no cost of the link.
	full := r.decode.worker.full.read(c.now)
	forPool, forBatch := full.pool-r.fullAtFirstToken.pool, full.batch-r.fullAtFirstToken.batch
	c.poolWait += forPool.Seconds()
	c.batchWait += forBatch.Seconds()
	from, to := r.prefill.worker, r.decode.worker
	state := max(from.wireTime(to.transferBytes(0)), to.wireTime(to.transferBytes(0)))
	c.at(max(r.transferred, c.now+state+duration(to.hardware.HandOff.At(float64(r.lacking())))), func() {
		c.handOffs++
		c.handingOff += (c.now - o.Start - o.TTFT - forPool - forBatch).Seconds()
		from.post(func() { from.scheduler.Unpin(r.prefill.seq) })
		to.post(func() {
			to.scheduler.Imported(r.decode.seq, true)
			to.scheduler.Supply(r.decode.seq, answerToken)
		})
	})
}

func (l *leg) sampled() {
	w, c, o, wanted := l.worker, l.worker.cluster, l.outcome(), l.turns[0].OutputTokens
	elapsed := c.now - o.Start
	o.OutputTokens++
	if o.OutputTokens == 1 {
		o.TTFT, o.CachedTokens, o.Gaps = elapsed, l.seq.Counts.Reused(), make([]time.Duration, 0, wanted-1)
		c.countSources(l.seq.Counts)
		w.owedTokens -= l.owed
	} else {
		o.Gaps = append(o.Gaps, elapsed-o.E2E)
	}
	o.E2E = elapsed
	if l != l.prefill && o.OutputTokens < wanted {
		w.scheduler.Append(l.seq, answerToken)
		return
	}
	w.scheduler.Finish(l.seq)
	delete(w.legs, l.seq)
	if l == l.prefill {
		l.fullAtFirstToken = l.decode.worker.full.read(c.now)
		l.handOff()
		return
	}
	c.unfinished--
	if len(l.turns) > 1 {
		next := &request{turns: l.turns[1:], outcomes: l.outcomes[1:], history: append(slices.Clone(l.seq.Tokens), answerToken)}
		c.at(c.now+c.thinkTime+next.turns[0].Delay, func() { c.arrive(next) })
	}
}
