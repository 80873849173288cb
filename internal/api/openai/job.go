package openai

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/request"
)

// api is what differs between completions and chat.
type api struct {
	idPrefix, object, chunkObject string
	// defaultMaxTokens is cut to the room that the prompt leaves.
	defaultMaxTokens func(*Text) int
	// echoesPrompt says that echo shows the whole prompt, with its logprobs.
	echoesPrompt bool
	readLogprobs func(*fields) (wanted bool, top int)
	readTools    func(*fields, *Text) toolUse
	readPrompts  func(*fields, *job) []prompt
	// addChoice puts a span of one choice into a reply or a chunk.
	addChoice func(*envelope, *job, *span)
}

// job is a request that has passed every check that needs no worker.
type job struct {
	options
	api     *api
	model   *Model
	id      string
	arrived time.Time
	// maxReply is the limit on a reply that is sent whole, in bytes.
	maxReply int
	prompts  []prompt
	// requests has prompt p's choice c at index p*n + c.
	requests []*request.Request
}

func newJob(x *exchange.Exchange, api *api, model *Model, body *fields, maxReply int) (*job, error) {
	j := &job{options: readOptions(body, x.Request.Header, api, model), api: api, model: model, id: api.idPrefix + x.ID.String(), arrived: x.Arrived, maxReply: maxReply}
	if err := body.err(); err != nil {
		return nil, err // before the cost of tokenizing
	}
	if err := j.format.check(x.Request.Context(), model.Text); err != nil {
		return nil, err
	}
	prompts := api.readPrompts(body, j)
	if len(prompts)*j.n > maxChoices {
		body.invalid("n", "times the number of prompts is %d; the limit is %d choices", len(prompts)*j.n, maxChoices)
	}
	if j.transfer != nil && len(prompts) > 1 {
		body.invalid(transferField, "hands off one prompt, but the request has %d", len(prompts))
	}
	j.prompts = prompts
	if size := j.fanOutBytes(); size > maxFanOutBytes {
		body.invalid("n", "and the prompts make %d choices, each with a copy of its prompt, the schemas and logit_bias: "+
			"%d MiB in all, and the limit is %d", len(prompts)*j.n, size>>20, maxFanOutBytes>>20)
	}
	if err := body.err(); err != nil {
		return nil, err
	}
	for _, prompt := range prompts {
		if err := j.addPrompt(x, prompt.tokens); err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (j *job) promptOf(index int) *prompt { return &j.prompts[index/j.n] }

func (j *job) addPrompt(x *exchange.Exchange, prompt []int32) error {
	common := request.Request{
		ID:          x.ID,
		Prompt:      prompt,
		Family:      &request.Family{},
		MaxTokens:   j.maxTokensAfter(len(prompt)),
		StopTokens:  j.stopTokens,
		MinTokens:   j.minTokens,
		Priority:    j.priority,
		Sampling:    j.sampling,
		Grammar:     j.format.spec,
		CacheSalt:   j.cacheSalt,
		Arrived:     j.arrived,
		Traceparent: x.Request.Header.Get("Traceparent"),
	}
	if j.transfer != nil && j.transfer.DoRemoteDecode {
		// Routers cut this leg to one token, and not all of them cut min_tokens too.
		common.MinTokens = min(common.MinTokens, 1)
	}
	if !j.seeded {
		// A seed for each prompt, so that a prompt given twice gets two samples.
		common.Sampling.Seed = rand.Int64()
	}
	if err := j.model.Limits.Check(&common); err != nil {
		return err
	}
	for choice := range j.n {
		req := common
		req.Name = j.id + "-" + strconv.Itoa(len(j.requests))
		req.Choice = choice
		if choice == 0 {
			// A transfer id is good for one claim; the others find its blocks in the prefix cache.
			req.Transfer = j.transfer
			req.PromptLogprobs = j.promptLogprobs
		}
		j.requests = append(j.requests, &req)
	}
	return nil
}

func (j *job) maxTokensAfter(promptTokens int) int {
	switch {
	case j.transfer != nil && j.transfer.DoRemoteDecode:
		return 1
	case j.maxTokens > 0:
		return j.maxTokens
	default:
		// At least 1, so that a prompt with no room is refused for its length.
		return max(1, min(j.api.defaultMaxTokens(j.model.Text), j.model.room(promptTokens)))
	}
}
