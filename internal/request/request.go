// Package request owns the tokens-in, tokens-out vocabulary that the OpenAI
// front end, the proxy and the engine share. It is a leaf: it does no I/O and
// knows nothing of models or devices.
//
// A caller hands a Request to a Generator, reads Events from the Stream until
// one has a Finish reason or Next fails, and always closes the Stream.
package request

import (
	"context"
	"time"

	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/kvconnector"
)

// Request asks for one choice of one prompt. It is not changed once submitted.
type Request struct {
	ID ExternalID
	// Name is the response id and the choice's index in the response, as in
	// "cmpl-abc-0". Each engine makes its own request id from it.
	Name string
	// Choice is the index among the prompt's n choices; it enters the sampler.
	Choice int
	// Family, if set, is the same for all of those choices. It does not leave the process.
	Family *Family
	Prompt []int32
	// Output is what was generated so far, so that a leg can start again elsewhere.
	Output []int32
	// MaxTokens bounds the whole output, Output included.
	MaxTokens int
	// StopTokens end the output with FinishStop. The token itself is emitted.
	StopTokens []int32
	// MinTokens keeps stop tokens from being drawn until the output is this long.
	MinTokens int
	Sampling  Sampling
	// Grammar, if set, is what the output must match. Stop tokens may be drawn
	// where it is complete.
	Grammar grammar.Spec
	// PromptLogprobs, if set, asks for Event.Prompt with this many alternatives.
	PromptLogprobs *int
	// Priority orders the queue and preemption. Lower goes first.
	Priority int32
	// CacheSalt keeps this request's prefix apart from those with another salt.
	CacheSalt string
	// Transfer is set on a leg of a hand-off.
	Transfer *kvconnector.Params
	// Holders are other workers from which a prefix may be fetched, the longest first.
	Holders []Holder
	// Traceparent is the W3C header of the span that the work belongs under, if any.
	Traceparent string
	// Arrived is when this process first saw the request.
	Arrived time.Time
}

// Holder is a worker that has reported a prefix of a request's prompt and output.
type Holder struct {
	// Address is that of its gRPC API, as host:port.
	Address string
	Tokens  int
}

// PromptSources counts the tokens that a request starts with by where their KV came from.
type PromptSources struct {
	Computed int
	// Cache is the pool's prefix cache, and Host and Disk are the tiers under it.
	Cache, Host, Disk int
	// Peer was fetched from a Holder, and Transfer was handed off by the prefill leg.
	Peer, Transfer int
}

// Reused counts the tokens that no worker computed for this request.
func (p PromptSources) Reused() int { return p.Cache + p.Host + p.Disk + p.Peer }

// Total counts the tokens from all sources.
func (p PromptSources) Total() int { return p.Computed + p.Reused() + p.Transfer }

// FinishReason says why an output ended. Its values are vLLM's.
type FinishReason string

// The reasons. Clients see only stop and length.
const (
	NotFinished  FinishReason = ""
	FinishStop   FinishReason = "stop"
	FinishLength FinishReason = "length"
	FinishAbort  FinishReason = "abort"
	FinishError  FinishReason = "error"
)

// TokenLogprob is a token and its log probability under the model, before
// penalties and temperature.
type TokenLogprob struct {
	Token   int32
	Logprob float32
}

// PromptLogprob says how well the model foresaw one token of a prompt.
type PromptLogprob struct {
	Logprob float32
	// Rank is 1 for the likeliest token.
	Rank int
	// Top is in falling order.
	Top []TokenLogprob
}

// Event is one generated token.
type Event struct {
	// Position is the token's index in the output.
	Position int
	Token    int32
	// Logprob and Top are set if the request asked for them. Top is in falling order.
	Logprob float32
	Top     []TokenLogprob
	// Finish is set on the last event.
	Finish FinishReason
	// CachedTokens is how much of the prompt was reused. It is meaningful at position 0.
	CachedTokens int
	// Sources is set on the first event from each worker.
	Sources *PromptSources
	// Prompt is set at position 0, on request. It leaves out the prompt's first
	// token, which nothing foresees.
	Prompt []PromptLogprob
}

// Route says how a request is being served. Fields that do not apply are zero.
type Route struct {
	TransferID       kvconnector.TransferID
	PrefillRequestID string
	DecodeRequestID  string
	// Handoff is what a prefill leg returns as kv_transfer_params: the
	// parameters of the decode leg that can claim its KV.
	Handoff *kvconnector.Params
}

// Stream is one request's output. One goroutine uses it at a time.
type Stream interface {
	// Route describes the request as it was accepted.
	Route() Route
	// Next waits for the next token. It fails once the context given to Generate
	// ends, and is not called after an error or an event with a Finish reason.
	Next() (Event, error)
	// Close releases the request. If it is still running, reason is recorded:
	// FinishStop for a stop string, FinishAbort when nobody wants the rest.
	Close(reason FinishReason)
}

// Generator turns prompts into tokens. It is safe for concurrent use.
type Generator interface {
	// Generate returns once the request is accepted, without waiting for a
	// token, so that a refusal can still become an HTTP status.
	Generate(ctx context.Context, req *Request) (Stream, error)
}
