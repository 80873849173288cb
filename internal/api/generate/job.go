package generate

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/internal/text/grammar"
	"github.com/baton-serving/baton/internal/text/output"
)

// Limits on one request, set well above real use. docs/api.md lists them.
const (
	maxChoices = 4096
	// maxFanOutBytes bounds what a request becomes once each choice has its own
	// copy of its prompt, its grammar and its biases.
	maxFanOutBytes = 128 << 20
)

// Job is a request that has passed every check that needs no worker. Its Input is gone.
type Job struct {
	Request
	Model *Model
	// ID names the reply.
	ID      string
	Arrived time.Time
	Prompts []Prompt
	// Omission, if set, names a part of a schema that cannot be enforced and that outputs leave out. It quotes the client.
	Omission error

	// chat says that the input was a conversation.
	chat bool
	// maxReply is the limit on a reply that is sent whole, in bytes.
	maxReply int
	// plan is nil unless the input was a conversation.
	plan *output.Plan
	// grammar is what the whole output must match, if anything.
	grammar grammar.Spec
	// requests has prompt p's choice c at index p*N + c.
	requests []*request.Request
}

// NewJob returns the client's error if model cannot serve req. maxReply is in bytes.
func NewJob(x *exchange.Exchange, model *Model, req Request, maxReply int) (*Job, error) {
	in := req.Input
	req.Input = Input{}
	j := &Job{Request: req, Model: model, ID: req.IDPrefix + x.ID.String(), Arrived: x.Arrived, chat: in.Conversation != nil, maxReply: maxReply}
	prepare := j.preparePrompts
	if j.chat {
		prepare = j.prepareChat
	}
	if err := prepare(x.Request.Context(), in); err != nil {
		return nil, err
	}
	if size := j.fanOutBytes(); size > maxFanOutBytes {
		return nil, request.Invalid("n", "n and the prompts make %d choices, each with a copy of its prompt, the schemas and logit_bias: "+
			"%d MiB in all, and the limit is %d", len(j.Prompts)*j.N, size>>20, maxFanOutBytes>>20)
	}
	// Nothing else can follow an output that its grammar has completed.
	if !j.IgnoreEOS || j.grammar != "" {
		j.StopTokens = slices.Concat(j.StopTokens, model.Text.EOS)
	}
	for _, prompt := range j.Prompts {
		if err := j.addRequests(x, prompt.Tokens); err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (j *Job) preparePrompts(ctx context.Context, in Input) error {
	switch choices := len(in.Prompts) * j.N; {
	case choices > maxChoices:
		return request.Invalid("n", "n times the number of prompts is %d; the limit is %d choices", choices, maxChoices)
	case j.Transfer != nil && len(in.Prompts) > 1:
		return request.Invalid("kv_transfer_params", "kv_transfer_params hands off one prompt, but the request has %d", len(in.Prompts))
	}
	if err := j.constrain(ctx, j.Format); err != nil {
		return err // before the cost of tokenizing
	}
	j.Prompts = make([]Prompt, len(in.Prompts))
	for i, raw := range in.Prompts {
		if raw.Tokens != nil {
			j.Prompts[i].Tokens = j.truncate(raw.Tokens, 0, 0)
			continue
		}
		var err error
		if j.Prompts[i], err = j.encodePrompt("prompt", modeltext.Prompt{Text: raw.Text}, in.AddSpecial); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) prepareChat(ctx context.Context, in Input) error {
	c, text, limit := in.Conversation, j.Model.Text, j.Model.mostTokenizeBytes()
	// Rendering and tokenizing would take far longer to come to the same refusals.
	if size := c.TextBytes(); size > limit && limit > 0 {
		return j.Model.BeyondContext(size, "bytes")
	}
	var echoed string
	if j.Echo {
		echoed = c.OpenTurn()
		if err := j.checkReplySize(j.N * quotedBytes(echoed)); err != nil {
			return err
		}
	}
	source, err := text.Render(c, limit)
	if err != nil {
		return err
	}
	if err := j.planOutput(ctx, c, source.Text); err != nil {
		return err
	}
	prompt, err := j.encodePrompt(c.Param, source, in.AddSpecial)
	prompt.text = echoed
	j.Prompts = []Prompt{prompt}
	return err
}

// planOutput decides how a chat's output is constrained and parsed.
func (j *Job) planOutput(ctx context.Context, c *modeltext.Conversation, prompt string) error {
	functions, err := j.Tools.callable(j.Model.Text.Format)
	if err != nil {
		return err
	}
	wanted := output.Request{
		Functions: functions, Forced: j.Tools.Choice == MustCall, Parallel: !j.Tools.Single,
		Restricted: len(functions) < len(j.Tools.Functions), Answer: j.Format.Spec, ThinkingBudget: j.ThinkingBudget,
	}
	switch c.Ending {
	case modeltext.NewTurn:
		wanted.Prompt = prompt
	case modeltext.Continue:
		wanted.Prompt, wanted.Continued = prompt, c.OpenTurn()
	case modeltext.Closed: // the prompt may end with a user's text, which opens no reasoning
	}
	if c.Effort == modeltext.NoEffort {
		wanted.ThinkingBudget = 0 // for a template that has no switch
	}
	j.plan = j.Model.Text.Format.Plan(ctx, wanted)
	param := "thinking_token_budget"
	switch {
	case j.Format.Spec != "" && !wanted.Forced:
		param = j.Format.Param
	case len(functions) > 0:
		param = "tools"
	}
	return j.constrain(ctx, Format{param, j.plan.Grammar()})
}

// constrain sets the output's grammar. It compiles it, so that no worker sees a bad one.
func (j *Job) constrain(ctx context.Context, f Format) error {
	j.grammar = f.Spec
	if f.Spec == "" {
		return nil
	}
	if err := j.Model.Text.NeedTokenizer(f.Param); err != nil {
		return err
	}
	if len(j.Model.Text.EOS) == 0 {
		return request.Invalid(f.Param, "%s needs an end-of-sequence token, and this model names none", f.Param)
	}
	compiled, err := grammar.Compile(ctx, f.Spec)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return request.Invalid(f.Param, "%s cannot be enforced: %.500s", f.Param, err)
	}
	j.Omission = compiled.Omission()
	return nil
}

// PromptOf returns the prompt of the choice at index.
func (j *Job) PromptOf(index int) *Prompt { return &j.Prompts[index/j.N] }

// FillsContext reports whether it is the context that bounds the first prompt's output, and not the request.
func (j *Job) FillsContext() bool {
	room := j.Model.room(len(j.Prompts[0].Tokens))
	return j.MaxTokens == 0 && room < j.DefaultMaxTokens && room == j.requests[0].MaxTokens
}

func (j *Job) addRequests(x *exchange.Exchange, prompt []int32) error {
	common := request.Request{
		ID:          x.ID,
		Prompt:      prompt,
		Family:      &request.Family{},
		MaxTokens:   j.maxTokensAfter(len(prompt)),
		StopTokens:  j.StopTokens,
		MinTokens:   j.MinTokens,
		Priority:    j.Priority,
		Sampling:    j.Sampling,
		Grammar:     j.grammar,
		CacheSalt:   exchange.TenantOf(x.Request.Context()).Scope(j.CacheSalt),
		Arrived:     j.Arrived,
		Traceparent: x.Request.Header.Get("Traceparent"),
	}
	if j.Transfer != nil && j.Transfer.DoRemoteDecode {
		// Routers cut this leg to one token, and not all of them cut min_tokens too.
		common.MinTokens = min(common.MinTokens, 1)
	}
	if !j.Seeded {
		// A seed for each prompt, so that a prompt given twice gets two samples.
		common.Sampling.Seed = rand.Int64()
	}
	if err := j.Model.Limits.Check(&common); err != nil {
		return err
	}
	for choice := range j.N {
		req := common
		req.Name = j.ID + "-" + strconv.Itoa(len(j.requests))
		req.Choice = choice
		if choice == 0 {
			// A transfer id is good for one claim; the others find its blocks in the prefix cache.
			req.Transfer = j.Transfer
			req.PromptLogprobs = j.PromptLogprobs
		}
		j.requests = append(j.requests, &req)
	}
	return nil
}

func (j *Job) maxTokensAfter(promptTokens int) int {
	if j.Transfer != nil && j.Transfer.DoRemoteDecode {
		return 1
	}
	// At least 1, so that a prompt with no room is refused for its length.
	fitting := max(1, min(j.DefaultMaxTokens, j.Model.room(promptTokens)))
	return min(cmp.Or(j.MaxTokens, fitting), j.Model.Text.Defaults.MostTokens)
}
