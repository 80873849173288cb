// Package options reads the parts of a request that several dialects spell alike:
// sampling, vLLM's extensions, tools, and the variables of the chat template.
// Like the fields.Reader that they take, its functions record a fault and carry on.
package options

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/api/fields"
	"github.com/baton-serving/baton/internal/api/generate"
	"github.com/baton-serving/baton/internal/api/modeltext"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

// Limits on one request, set well above real use. docs/api.md lists them.
const (
	maxStopStrings    = 128
	maxStopBytes      = 1024
	maxStopTokens     = 1024
	maxCacheSaltChars = 1024
)

const (
	// TransferField makes a request one leg of a hand-off.
	TransferField  = "kv_transfer_params"
	priorityHeader = "X-Vllm-Priority"
	// unseeded is the seed that asks for a random one, as in vLLM.
	unseeded = -1
)

// Read returns a request for one choice, with the fields that every generating route takes.
func Read(f *fields.Reader, header http.Header, model *generate.Model) generate.Request {
	defaults := model.Text.Defaults
	req := generate.Request{
		N:                1,
		DefaultMaxTokens: defaults.MaxTokens,
		MinTokens:        int(f.Integer("min_tokens", 0, 0, math.MaxInt32)),
		Priority:         readPriority(f, header),
		Sampling:         readSampling(f, defaults.Sampling),
		CacheSalt:        readCacheSalt(f),
		Transfer:         Transfer(f),
		Truncation:       readTruncation(f),
		StopTokens:       f.Tokens("stop_token_ids", maxStopTokens, model.Limits),
		IgnoreEOS:        f.Boolean("ignore_eos", false),
		IncludeStop:      f.Boolean("include_stop_str_in_output", false),
		SkipSpecial:      f.Boolean("skip_special_tokens", defaults.SkipSpecial),
		ThinkingBudget:   int(f.Integer("thinking_token_budget", -1, -1, math.MaxInt32)),
		HideReasoning:    !f.Boolean("include_reasoning", true),
		Stream:           f.Boolean("stream", false),
	}
	req.Seeded = req.Sampling.Seed != unseeded
	f.Refuse(Unsupported...)
	return req
}

func readTruncation(f *fields.Reader) generate.Truncation {
	const name = "truncate_prompt_tokens"
	tokens := int(f.Integer(name, 0, -1, math.MaxInt32))
	if f.Has(name) && tokens == 0 {
		f.Invalid(name, "must be -1, or 1 or more")
	}
	return generate.Truncation{Tokens: tokens, KeepStart: f.OneOf("truncation_side", "left", "right", "") == "right"}
}

// readPriority lets a gateway's header overrule the body. As in vLLM, the header is ignored unless it is a number.
func readPriority(f *fields.Reader, header http.Header) int32 {
	priority, err := strconv.ParseInt(header.Get(priorityHeader), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		f.Invalid("priority", "must be a whole number from %d to %d, got %.40s", math.MinInt32, math.MaxInt32, header.Get(priorityHeader))
	} else if err != nil {
		priority = f.Integer("priority", 0, math.MinInt32, math.MaxInt32)
	}
	return int32(priority)
}

func readSampling(f *fields.Reader, defaults request.Sampling) request.Sampling {
	s := request.Sampling{
		Temperature:       f.Number("temperature", defaults.Temperature),
		TopK:              int(max(0, f.Integer("top_k", int64(defaults.TopK), -1, math.MaxInt32))),
		TopP:              f.Number("top_p", defaults.TopP),
		MinP:              f.Number("min_p", defaults.MinP),
		LogitBias:         readLogitBias(f),
		Seed:              f.Integer("seed", unseeded, math.MinInt64, math.MaxInt64),
		RepetitionPenalty: f.Number("repetition_penalty", defaults.RepetitionPenalty),
		FrequencyPenalty:  f.Number("frequency_penalty", defaults.FrequencyPenalty),
		PresencePenalty:   f.Number("presence_penalty", defaults.PresencePenalty),
	}
	f.Fail(s.Validate())
	return s
}

// readLogitBias cuts values to their range, as vLLM does.
func readLogitBias(f *fields.Reader) []request.TokenBias {
	biases := f.Object("logit_bias")
	if f.Err() != nil {
		return nil
	}
	var list []request.TokenBias
	for _, key := range slices.Sorted(maps.Keys(biases.Members())) {
		token, err := strconv.ParseInt(key, 10, 32)
		if err != nil || strconv.FormatInt(token, 10) != key {
			f.Invalid("logit_bias", "has the key %.40q, which is not a token id", key)
			return nil
		}
		bias := max(-request.MaxLogitBias, min(biases.Number(key, 0), request.MaxLogitBias))
		list = append(list, request.TokenBias{Token: int32(token), Bias: float32(bias)})
	}
	return list
}

func readCacheSalt(f *fields.Reader) string {
	salt := f.Text("cache_salt")
	// An empty salt would quietly share the unsalted cache.
	if f.Has("cache_salt") && (salt == "" || utf8.RuneCountInString(salt) > maxCacheSaltChars) {
		f.Invalid("cache_salt", "must have 1 to %d characters", maxCacheSaltChars)
	}
	return salt
}

// StopStrings reads one string or an array of them from the field name.
func StopStrings(f *fields.Reader, name string, text *modeltext.Text) []string {
	var stops []string
	if f.Kind(name) == fields.Array {
		stops = f.Texts(name, maxStopStrings)
	} else if f.Has(name) {
		stops = []string{f.Text(name)}
	}
	if slices.ContainsFunc(stops, func(stop string) bool { return stop == "" || len(stop) > maxStopBytes }) {
		f.Invalid(name, "strings must have 1 to %d bytes", maxStopBytes)
	}
	if len(stops) > 0 {
		f.Fail(text.NeedTokenizer(name))
	}
	return stops
}

// Transfer returns nil unless the request is a leg.
func Transfer(f *fields.Reader) *kvconnector.Params {
	raw := f.Typed(TransferField, fields.Object)
	if raw == nil {
		return nil
	}
	var params kvconnector.Params
	err := json.Unmarshal(raw, &params)
	if err == nil {
		if !params.DoRemoteDecode && !params.DoRemotePrefill {
			return nil
		}
		err = params.Validate()
	}
	if err != nil {
		f.Invalid(TransferField, "is not valid: %v", err)
		return nil
	}
	return &params
}
