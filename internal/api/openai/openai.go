// Package openai is the dialect of OpenAI's completions and chat, with vLLM's extensions.
// It only parses requests and encodes replies; package generate does the rest.
package openai

import (
	"math"
	"net/http"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/options"
	"github.com/baton-serving/baton/internal/request"
)

const maxN = 128

// readShared reads the fields that completions and chat spell alike.
func readShared(f *fields.Reader, header http.Header, model *generate.Model) (generate.Request, *encoder) {
	req := options.Read(f, header, model)
	req.N = int(f.Integer("n", 1, 1, maxN))
	req.Echo = f.Boolean("echo", false)
	req.ReturnTokenIDs = f.Boolean("return_token_ids", false)
	req.StopStrings = options.StopStrings(f, "stop", model.Text)
	req.Format = options.Format(f, generate.Format{Param: "response_format", Spec: options.TypedFormat(f.Object("response_format"), "json_schema")})
	f.Refuse(fields.Only("best_of", 1.0, float64(req.N)))

	streamOptions := f.Object("stream_options")
	e := &encoder{includeUsage: streamOptions.Boolean("include_usage", false)}
	e.continuousUsage = streamOptions.Boolean("continuous_usage_stats", false) && e.includeUsage
	if e.includeUsage && !req.Stream {
		f.Invalid("stream_options", "needs stream to be true")
	}
	return req, e
}

func readMaxTokens(f *fields.Reader, req *generate.Request, mayBeZero bool) {
	least := int64(1)
	if mayBeZero {
		least = 0
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		if f.Has(name) {
			asked := int(f.Integer(name, 1, least, math.MaxInt32))
			req.MaxTokens, req.EchoOnly = max(1, asked), asked == 0
		}
	}
}

// readPromptLogprobs takes whether the reply can show the logprobs of an echoed prompt.
func readPromptLogprobs(f *fields.Reader, req *generate.Request, showsEchoed bool) {
	top := int(f.Integer("prompt_logprobs", 0, 0, request.MaxTopLogprobs))
	if top > 0 && req.Stream {
		f.Invalid("prompt_logprobs", "is not available when stream is true")
	}
	switch {
	case f.Has("prompt_logprobs") && !req.Stream:
		req.PromptLogprobs = &top
	case req.Echo && req.Sampling.Logprobs && showsEchoed:
		req.PromptLogprobs = new(req.Sampling.TopLogprobs)
	}
}
