package generate

import (
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// mostQueuedBytes bounds the events that wait to share a write.
const mostQueuedBytes = 16 << 10

// Encoder spells one reply in a dialect. It is never called concurrently.
type Encoder interface {
	// Whole returns a reply that is not streamed, from the span of each choice.
	Whole(r *Reply, choices []Span) any
	// Chunk queues the events for one token. It must not keep the span.
	Chunk(r *Reply, s *Span) error
	// End queues a stream's last events, once every choice has ended.
	End(r *Reply) error
	// Abort queues what goes before the error event of a stream that has failed.
	Abort(r *Reply, failure *exchange.Error)
}

// Usage counts tokens. Cached ones are among Prompt, and Reasoning among Output.
type Usage struct{ Prompt, Cached, Output, Reasoning int }

// Reply sends a job's tokens as they come, or keeps them to send whole.
type Reply struct {
	*Job
	Exchange *exchange.Exchange

	encoder    Encoder
	memory     *membudget.Budget
	handoff    *kvconnector.Params
	unfinished int
	usage      []Usage // by choice
	unsent     []Span  // by choice
	// size is that of a whole reply so far.
	size int
}

// NewReply claims the memory that the job is expected to need, so that a refusal comes before any work.
// That takes the place of the claim for the body.
func NewReply(x *exchange.Exchange, memory *membudget.Budget, j *Job, encoder Encoder) (*Reply, error) {
	choices := len(j.requests)
	r := &Reply{Job: j, Exchange: x, encoder: encoder, memory: memory, unfinished: choices, usage: make([]Usage, choices), unsent: make([]Span, choices)}
	expected := 0
	if j.keepsReply() {
		r.size, expected = j.replyBytes()
	}
	if err := j.checkReplySize(expected); err != nil {
		return nil, err
	}
	return r, x.Reclaim(j.runningBytes(), expected)
}

// Run serves the job. It leaves it to the caller to tell the client of an error.
func (r *Reply) Run() error {
	err := fanOut(r.Exchange.Request.Context(), r)
	if err == nil {
		err = r.finish()
	}
	if err != nil && r.Stream && r.Exchange.Replied() {
		r.encoder.Abort(r, exchange.Describe(err))
	}
	return err
}

// Handoff returns what a prefill leg gives as kv_transfer_params, once every choice has ended.
func (r *Reply) Handoff() *kvconnector.Params {
	if r.unfinished > 0 {
		return nil
	}
	return r.handoff
}

// UsageOf counts the tokens of the choice at index so far, with its prompt.
func (r *Reply) UsageOf(index int) Usage {
	usage := r.usage[index]
	usage.Prompt, usage.Cached = len(r.PromptOf(index).Tokens), r.usage[index-index%r.N].Cached
	return usage
}

// Usage counts each prompt once, however many choices it has.
func (r *Reply) Usage() (total Usage) {
	for index := range r.usage {
		usage := r.UsageOf(index)
		total.Output += usage.Output
		total.Reasoning += usage.Reasoning
		if index%r.N == 0 {
			total.Prompt += usage.Prompt
			total.Cached += usage.Cached
		}
	}
	return total
}

// setRoute has no effect on headers that were sent already.
func (r *Reply) setRoute(route request.Route) {
	r.handoff = route.Handoff
	for name, value := range map[string]string{
		"X-Baton-Transfer-Id":        route.TransferID.String(),
		"X-Baton-Prefill-Request-Id": route.PrefillRequestID,
		"X-Baton-Decode-Request-Id":  route.DecodeRequestID,
	} {
		if value == "" {
			r.Exchange.Header().Del(name)
		} else {
			r.Exchange.Header().Set(name, value)
		}
	}
}

func (r *Reply) count(p *piece) {
	usage := &r.usage[p.index]
	usage.Output++
	if p.reasons {
		usage.Reasoning++
	}
	if p.first {
		usage.Cached = p.event.CachedTokens
	}
	if p.Finish != request.NotFinished {
		r.unfinished--
	}
}

// add takes a piece. With more, another follows at once, and the two share a write.
func (r *Reply) add(p piece, more bool) error {
	x, unsent := r.Exchange, &r.unsent[p.index]
	r.count(&p)
	unsent.add(r.Job, &p)
	if r.keepsReply() {
		r.size += r.pieceBytes(&p)
		if err := r.checkReplySize(r.size); err != nil {
			return err
		}
		if err := x.MakeReplyRoom(r.size); err != nil || !r.Stream {
			return err
		}
	}
	defer unsent.clear()
	if err := r.encoder.Chunk(r, unsent); err != nil {
		return err
	}
	// After a stop string, the end of the reply may wait for workers to let go.
	endFollows := r.unfinished == 0 && p.event.Finish != request.NotFinished
	if !p.first && x.QueuedBytes() < mostQueuedBytes && (more || endFollows) {
		return nil
	}
	return x.Flush()
}

// finish completes the reply once every choice has ended.
func (r *Reply) finish() error {
	if r.Stream {
		if err := r.encoder.End(r); err != nil {
			return err
		}
		return r.Exchange.EndEvents()
	}
	parts, err := r.encodeWhole()
	if err != nil {
		return err
	}
	return r.Exchange.SendEncoded(http.StatusOK, parts...)
}

func (r *Reply) encodeWhole() ([][]byte, error) {
	// For each byte, encoding takes about an eighth of the memory that parsing can.
	done, err := r.memory.Turn(r.Exchange.Request.Context(), r.size/8)
	if err != nil {
		return nil, err
	}
	defer done()
	return r.Exchange.EncodeWhole(r.encoder.Whole(r, r.unsent))
}
