package openai

import (
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/membudget"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// mostQueuedBytes bounds the events that wait to share a write.
const mostQueuedBytes = 16 << 10

// envelope is the outer object of a plain reply and of a chunk, in both APIs.
type envelope struct {
	ID             string                    `json:"id"`
	Object         string                    `json:"object"`
	Created        int64                     `json:"created"`
	Model          string                    `json:"model"`
	Choices        []any                     `json:"choices"`
	Usage          *usage                    `json:"usage,omitempty"`
	PromptTokenIDs []int32                   `json:"prompt_token_ids,omitempty"`
	PromptLogprobs []map[int32]rankedLogprob `json:"prompt_logprobs,omitempty"`
	Handoff        *kvconnector.Params       `json:"kv_transfer_params,omitempty"`
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	PromptDetails    struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func (u *usage) add(prompt, cached, completion int) {
	u.PromptTokens += prompt
	u.PromptDetails.CachedTokens += cached
	u.CompletionTokens += completion
	u.TotalTokens += prompt + completion
}

// choiceCommon is what a choice has in both APIs.
type choiceCommon struct {
	Index        int                   `json:"index"`
	FinishReason *request.FinishReason `json:"finish_reason"`
	StopReason   any                   `json:"stop_reason"`
	TokenIDs     []int32               `json:"token_ids,omitempty"`
}

func newChoiceCommon(j *job, s *span) choiceCommon {
	c := choiceCommon{Index: s.index, StopReason: s.stopReason}
	if s.finish != request.NotFinished {
		c.FinishReason = &s.finish
	}
	if j.returnTokenIDs {
		for _, d := range s.draws {
			c.TokenIDs = append(c.TokenIDs, d.token)
		}
	}
	return c
}

// promptTokenIDs returns the prompt if it belongs beside s: once, and on request.
func (j *job) promptTokenIDs(s *span) []int32 {
	if j.returnTokenIDs && s.first {
		return j.requests[s.index].Prompt
	}
	return nil
}

// reply sends pieces as they come, or keeps them to send whole.
type reply struct {
	x          *exchange.Exchange
	memory     *membudget.Budget
	job        *job
	handoff    *kvconnector.Params
	unfinished int
	cached     []int  // by prompt
	generated  []int  // by choice
	unsent     []span // by choice
	// size is that of a whole reply so far.
	size int
}

// newReply claims the memory that the job is expected to need, so that a refusal comes before any work.
// That takes the place of the claim for the body, to which a job must keep no reference.
func newReply(x *exchange.Exchange, memory *membudget.Budget, j *job) (*reply, error) {
	choices := len(j.requests)
	r := &reply{
		x: x, memory: memory, job: j, unfinished: choices,
		cached: make([]int, choices/j.n), generated: make([]int, choices), unsent: make([]span, choices),
	}
	expected := 0
	if !j.stream {
		r.size, expected = j.replyBytes()
	}
	if err := r.job.checkReplySize(expected); err != nil {
		return nil, err
	}
	return r, x.Reclaim(j.runningBytes(), expected)
}

// setRoute has no effect on headers that were sent already.
func (r *reply) setRoute(route request.Route) {
	r.handoff = route.Handoff
	for name, value := range map[string]string{
		"X-Baton-Transfer-Id":        route.TransferID.String(),
		"X-Baton-Prefill-Request-Id": route.PrefillRequestID,
		"X-Baton-Decode-Request-Id":  route.DecodeRequestID,
	} {
		if value == "" {
			r.x.Header().Del(name)
		} else {
			r.x.Header().Set(name, value)
		}
	}
}

// add takes a piece. With more, another follows at once, and the two share a write.
func (r *reply) add(p piece, more bool) error {
	req, prompt := r.job.requests[p.index], p.index/r.job.n
	r.generated[p.index]++
	if p.first && req.Choice == 0 {
		r.cached[prompt] = p.event.CachedTokens
	}
	if p.finish != request.NotFinished {
		r.unfinished--
	}
	unsent := &r.unsent[p.index]
	unsent.add(r.job, &p)
	if !r.job.stream {
		r.size += r.job.pieceBytes(&p)
		if err := r.job.checkReplySize(r.size); err != nil {
			return err
		}
		return r.x.MakeReplyRoom(r.size)
	}
	defer unsent.clear()
	chunk := r.envelope(r.job.api.chunkObject)
	r.job.api.addChoice(chunk, r.job, unsent)
	if r.job.continuousUsage {
		// As in vLLM, this counts the chunk's own choice.
		chunk.Usage = new(usage)
		chunk.Usage.add(len(req.Prompt), r.cached[prompt], r.generated[p.index])
	}
	if err := r.x.QueueEvent(chunk); err != nil {
		return err
	}
	// After a stop string, the end of the reply may wait for workers to let go.
	endFollows := r.unfinished == 0 && p.event.Finish != request.NotFinished
	if !p.first && r.x.QueuedBytes() < mostQueuedBytes && (more || endFollows) {
		return nil
	}
	return r.x.Flush()
}

// finish completes the reply once every choice has ended.
func (r *reply) finish() error {
	if !r.job.stream {
		parts, err := r.encodeWhole()
		if err != nil {
			return err
		}
		return r.x.SendEncoded(http.StatusOK, parts...)
	}
	if r.job.includeUsage {
		chunk := r.envelope(r.job.api.chunkObject)
		chunk.Usage = r.totalUsage()
		if err := r.x.QueueEvent(chunk); err != nil {
			return err
		}
	}
	return r.x.EndEvents()
}

func (r *reply) encodeWhole() ([][]byte, error) {
	// For each byte, encoding takes about an eighth of the memory that parsing can.
	done, err := r.memory.Turn(r.x.Request.Context(), r.size/8)
	if err != nil {
		return nil, err
	}
	defer done()
	whole := r.envelope(r.job.api.object)
	for i := range r.unsent {
		r.job.api.addChoice(whole, r.job, &r.unsent[i])
	}
	whole.Usage = r.totalUsage()
	return r.x.EncodeWhole(whole)
}

func (r *reply) envelope(object string) *envelope {
	e := &envelope{ID: r.job.id, Object: object, Created: r.job.arrived.Unix(), Model: r.job.model.Names[0], Choices: []any{}}
	if r.unfinished == 0 {
		e.Handoff = r.handoff
	}
	return e
}

// totalUsage counts each prompt once, however many choices it has.
func (r *reply) totalUsage() *usage {
	total := new(usage)
	for prompt, cached := range r.cached {
		total.add(len(r.job.requests[prompt*r.job.n].Prompt), cached, 0)
	}
	for _, generated := range r.generated {
		total.add(0, 0, generated)
	}
	return total
}
