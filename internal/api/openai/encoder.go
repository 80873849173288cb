package openai

import (
	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// encoder is the generate.Encoder of both routes.
type encoder struct {
	object, chunkObject string
	// addChoice puts a span of one choice into a reply or a chunk.
	addChoice                     func(*envelope, *generate.Reply, *generate.Span)
	includeUsage, continuousUsage bool
	// ranked has the scores of each prompt, made once for all its choices.
	ranked map[*generate.Prompt][]map[int32]rankedLogprob
}

// envelope is the outer object of a plain reply and of a chunk.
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

func newEnvelope(r *generate.Reply, object string) *envelope {
	return &envelope{ID: r.ID, Object: object, Created: r.Arrived.Unix(), Model: r.Model.Names[0], Choices: []any{}, Handoff: r.Handoff()}
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	PromptDetails    struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	// CompletionDetails is there if the model reasons.
	CompletionDetails *completionDetails `json:"completion_tokens_details,omitempty"`
}

type completionDetails struct {
	ReasoningTokens int `json:"reasoning_tokens"`
}

func newUsage(r *generate.Reply, counted generate.Usage) *usage {
	u := &usage{PromptTokens: counted.Prompt, CompletionTokens: counted.Output, TotalTokens: counted.Prompt + counted.Output}
	u.PromptDetails.CachedTokens = counted.Cached
	if counted.Reasoning > 0 || r.Model.Text.Format.Reasons() {
		u.CompletionDetails = &completionDetails{counted.Reasoning}
	}
	return u
}

func (e *encoder) Whole(r *generate.Reply, choices []generate.Span) any {
	whole := newEnvelope(r, e.object)
	for i := range choices {
		e.addChoice(whole, r, &choices[i])
	}
	whole.Usage = newUsage(r, r.Usage())
	return whole
}

func (e *encoder) Chunk(r *generate.Reply, s *generate.Span) error {
	chunk := newEnvelope(r, e.chunkObject)
	e.addChoice(chunk, r, s)
	if e.continuousUsage {
		chunk.Usage = newUsage(r, r.UsageOf(s.Index)) // as in vLLM, this counts the chunk's own choice
	}
	return r.Exchange.QueueEvent(chunk)
}

func (e *encoder) End(r *generate.Reply) error {
	if !e.includeUsage {
		return nil
	}
	chunk := newEnvelope(r, e.chunkObject)
	chunk.Usage = newUsage(r, r.Usage())
	return r.Exchange.QueueEvent(chunk)
}

func (*encoder) Abort(*generate.Reply, *exchange.Error) {}

// choiceCommon is what a choice has on both routes.
type choiceCommon struct {
	Index        int                   `json:"index"`
	FinishReason *request.FinishReason `json:"finish_reason"`
	StopReason   any                   `json:"stop_reason"`
	TokenIDs     []int32               `json:"token_ids,omitempty"`
}

func newChoiceCommon(r *generate.Reply, s *generate.Span) choiceCommon {
	c := choiceCommon{Index: s.Index, StopReason: s.StopReason}
	if s.Finish != request.NotFinished {
		c.FinishReason = &s.Finish
	}
	if r.ReturnTokenIDs {
		for _, d := range s.Draws {
			c.TokenIDs = append(c.TokenIDs, d.Token)
		}
	}
	return c
}

// promptTokenIDs returns the prompt if it belongs beside s: once, and on request.
func promptTokenIDs(r *generate.Reply, s *generate.Span) []int32 {
	if r.ReturnTokenIDs && s.First {
		return r.PromptOf(s.Index).Tokens
	}
	return nil
}

// rankedLogprob is an entry of prompt_logprobs.
type rankedLogprob struct {
	Logprob float32 `json:"logprob"`
	Rank    int     `json:"rank"`
	Token   string  `json:"decoded_token"`
}

// promptLogprobs returns prompt_logprobs for the choice at index, if the reply has them. The first entry is null.
func (e *encoder) promptLogprobs(r *generate.Reply, index int) []map[int32]rankedLogprob {
	if r.PromptLogprobs == nil || r.Stream {
		return nil
	}
	return oncePerPrompt(&e.ranked, r.PromptOf(index), func(p *generate.Prompt) []map[int32]rankedLogprob {
		ranked, label := make([]map[int32]rankedLogprob, len(p.Tokens)), r.Model.Text.TokenLabel
		for i, score := range p.Scores {
			token := p.Tokens[i+1]
			entry := map[int32]rankedLogprob{token: {score.Logprob, score.Rank, label(token)}}
			for place, other := range score.Top {
				entry[other.Token] = rankedLogprob{other.Logprob, place + 1, label(other.Token)}
			}
			ranked[i+1] = entry
		}
		return ranked
	})
}

// oncePerPrompt lets the choices of a prompt share what they show of it.
func oncePerPrompt[V any](made *map[*generate.Prompt]V, p *generate.Prompt, build func(*generate.Prompt) V) V {
	if *made == nil {
		*made = map[*generate.Prompt]V{}
	}
	if _, found := (*made)[p]; !found {
		(*made)[p] = build(p)
	}
	return (*made)[p]
}
