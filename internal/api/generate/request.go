// Package generate owns a request to generate text, in no dialect. A typed Request goes in,
// and typed Spans come out to an Encoder, which a dialect provides.
//
// NewJob renders and tokenizes the prompts, and makes every check that needs no worker.
// NewReply claims the memory, and Reply.Run makes one Generate call for each prompt and
// choice. Each token then passes through the detokenizer, the stop strings, and the parser
// of reasoning and tool calls. All of that follows from the tokens alone, so a reply is the
// same whichever workers served it. Every Stream is closed before Run returns.
package generate

import (
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/kvconnector"
)

// Input is what the model is to continue: a conversation, or else prompts.
type Input struct {
	Conversation *modeltext.Conversation
	Prompts      []RawPrompt
	// AddSpecial has the tokenizer add its own tokens, such as BOS.
	AddSpecial bool
}

// RawPrompt is a text, unless it has Tokens.
type RawPrompt struct {
	Text   string
	Tokens []int32
}

// Request is all that a client asks for. Only Input may refer to the request's body, since a job keeps the rest.
type Request struct {
	Input Input
	// IDPrefix goes before the request's id, to name the reply.
	IDPrefix string
	// N is the number of choices for each prompt.
	N int
	// MaxTokens is refused if the context has no room for it. If it is 0, the
	// output may have DefaultMaxTokens or fill the context, whichever is less.
	MaxTokens, DefaultMaxTokens int
	MinTokens                   int
	Priority                    int32
	Sampling                    request.Sampling
	// Seeded says that Sampling.Seed is the client's.
	Seeded     bool
	CacheSalt  string
	Transfer   *kvconnector.Params
	Truncation Truncation

	StopStrings []string
	StopTokens  []int32
	IgnoreEOS   bool
	IncludeStop bool
	SkipSpecial bool

	Format Format
	Tools  Tools
	// ThinkingBudget bounds the tokens of reasoning. It is negative if there is no bound.
	ThinkingBudget int
	HideReasoning  bool

	// Echo shows the prompt, or a conversation's open turn, before the output.
	Echo bool
	// EchoOnly hides the one token that a request for none is served by.
	EchoOnly bool
	// PromptLogprobs is nil if the prompt is not to be scored.
	PromptLogprobs *int
	ReturnTokenIDs bool

	Stream bool
	// StreamRepeats says that a stream ends with the whole reply, which is therefore kept.
	StreamRepeats bool
	// RepeatedBytes is how much of the request the reply repeats, apart from its prompts.
	RepeatedBytes int
}

// Format is a grammar for the answer, and the field that asked for it.
type Format struct {
	Param string
	// Spec is empty if the answer is free.
	Spec grammar.Spec
}
