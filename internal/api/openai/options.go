package openai

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

const (
	transferField  = "kv_transfer_params"
	priorityHeader = "X-Vllm-Priority"
	// unseeded is the seed that asks for a random one, as in vLLM.
	unseeded = -1
)

// options are a request's settings, which hold for all of its prompts.
type options struct {
	n int
	// maxTokens is 0 if the client named none.
	maxTokens int
	minTokens int
	priority  int32
	sampling  request.Sampling
	seeded    bool
	cacheSalt string
	transfer  *kvconnector.Params

	stopStrings []string
	// stopTokens are the client's and, unless it ignores them, the model's.
	stopTokens  []int32
	includeStop bool

	format format
	tools  toolUse

	echo bool
	// echoOnly hides the one token that max_tokens 0 is served by.
	echoOnly bool
	// promptLogprobs is nil if the prompt is not to be scored.
	promptLogprobs *int
	truncation     truncation

	skipSpecial    bool
	returnTokenIDs bool

	stream          bool
	includeUsage    bool
	continuousUsage bool
}

func readOptions(f *fields, header http.Header, api *api, model *Model) options {
	o := options{
		n:              int(f.integer("n", 1, 1, maxN)),
		minTokens:      int(f.integer("min_tokens", 0, 0, math.MaxInt32)),
		priority:       readPriority(f, header),
		echo:           f.boolean("echo", false),
		truncation:     readTruncation(f),
		sampling:       readSampling(f, model.Text.defaults.sampling),
		cacheSalt:      readCacheSalt(f),
		transfer:       readTransfer(f),
		stopStrings:    readStopStrings(f, model.Text),
		stopTokens:     f.tokens("stop_token_ids", maxStopTokens, model.Limits),
		includeStop:    f.boolean("include_stop_str_in_output", false),
		tools:          api.readTools(f, model.Text),
		returnTokenIDs: f.boolean("return_token_ids", false),
		stream:         f.boolean("stream", false),
	}
	o.seeded = o.sampling.Seed != unseeded
	o.sampling.Logprobs, o.sampling.TopLogprobs = api.readLogprobs(f)
	o.readMaxTokens(f, o.echo && api.echoesPrompt)
	o.readPromptLogprobs(f, api)
	o.format = o.tools.constrain(readFormat(f), model.Text)
	// Some tokenizers count the tags around a call as special.
	o.skipSpecial = f.boolean("skip_special_tokens", model.Text.defaults.skipSpecial) && len(o.tools.functions) == 0
	// Nothing else can follow an output that its grammar has completed.
	if !f.boolean("ignore_eos", false) || o.format.spec != "" {
		o.stopTokens = append(o.stopTokens, model.Text.eos...)
	}

	streamOptions := f.object("stream_options")
	o.includeUsage = streamOptions.boolean("include_usage", false)
	o.continuousUsage = streamOptions.boolean("continuous_usage_stats", false) && o.includeUsage
	if o.includeUsage && !o.stream {
		f.invalid("stream_options", "needs stream to be true")
	}

	refuseUnsupported(f, unsupportedFields...)
	refuseUnsupported(f, unsupportedField{"best_of", []any{1.0, float64(o.n)}})
	return o
}

// readPriority lets a gateway's header overrule the body. As in vLLM, the header is ignored unless it is a number.
func readPriority(f *fields, header http.Header) int32 {
	priority, err := strconv.ParseInt(header.Get(priorityHeader), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		f.invalid("priority", "must be a whole number from %d to %d, got %.40s", math.MinInt32, math.MaxInt32, header.Get(priorityHeader))
	} else if err != nil {
		priority = f.integer("priority", 0, math.MinInt32, math.MaxInt32)
	}
	return int32(priority)
}

func (o *options) readMaxTokens(f *fields, mayBeZero bool) {
	least := int64(1)
	if mayBeZero {
		least = 0
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		if f.has(name) {
			asked := int(f.integer(name, 1, least, math.MaxInt32))
			o.maxTokens, o.echoOnly = max(1, asked), asked == 0
		}
	}
}

func (o *options) readPromptLogprobs(f *fields, api *api) {
	top := int(f.integer("prompt_logprobs", 0, 0, request.MaxTopLogprobs))
	if top > 0 && o.stream {
		f.invalid("prompt_logprobs", "is not available when stream is true")
	}
	switch {
	case f.has("prompt_logprobs") && !o.stream:
		o.promptLogprobs = &top
	case o.echo && o.sampling.Logprobs && (api.echoesPrompt || !o.stream):
		o.promptLogprobs = new(o.sampling.TopLogprobs)
	}
}

// readSampling reads the fields that both APIs spell alike.
func readSampling(f *fields, defaults request.Sampling) request.Sampling {
	s := request.Sampling{
		Temperature:       f.number("temperature", defaults.Temperature),
		TopK:              int(max(0, f.integer("top_k", int64(defaults.TopK), -1, math.MaxInt32))),
		TopP:              f.number("top_p", defaults.TopP),
		MinP:              f.number("min_p", defaults.MinP),
		LogitBias:         readLogitBias(f),
		Seed:              f.integer("seed", unseeded, math.MinInt64, math.MaxInt64),
		RepetitionPenalty: f.number("repetition_penalty", defaults.RepetitionPenalty),
		FrequencyPenalty:  f.number("frequency_penalty", defaults.FrequencyPenalty),
		PresencePenalty:   f.number("presence_penalty", defaults.PresencePenalty),
	}
	f.fail(s.Validate())
	return s
}

// readLogitBias cuts values to their range, as vLLM does.
func readLogitBias(f *fields) []request.TokenBias {
	biases := f.object("logit_bias")
	if f.err() != nil {
		return nil
	}
	var list []request.TokenBias
	for _, key := range slices.Sorted(maps.Keys(biases.values)) {
		token, err := strconv.ParseInt(key, 10, 32)
		if err != nil || strconv.FormatInt(token, 10) != key {
			f.invalid("logit_bias", "has the key %.40q, which is not a token id", key)
			return nil
		}
		bias := max(-request.MaxLogitBias, min(biases.number(key, 0), request.MaxLogitBias))
		list = append(list, request.TokenBias{Token: int32(token), Bias: float32(bias)})
	}
	return list
}

func readCacheSalt(f *fields) string {
	salt := f.text("cache_salt")
	// An empty salt would quietly share the unsalted cache.
	if f.has("cache_salt") && (salt == "" || utf8.RuneCountInString(salt) > maxCacheSaltChars) {
		f.invalid("cache_salt", "must have 1 to %d characters", maxCacheSaltChars)
	}
	return salt
}

func readStopStrings(f *fields, text *Text) []string {
	var stops []string
	if f.kind("stop") == jsonArray {
		stops = f.texts("stop", maxStopStrings)
	} else if f.has("stop") {
		stops = []string{f.text("stop")}
	}
	if slices.ContainsFunc(stops, func(stop string) bool { return stop == "" || len(stop) > maxStopBytes }) {
		f.invalid("stop", "strings must have 1 to %d bytes", maxStopBytes)
	}
	if len(stops) > 0 {
		f.fail(text.needTokenizer("stop"))
	}
	return stops
}

func readTransfer(f *fields) *kvconnector.Params {
	raw := f.typed(transferField, jsonObject)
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
		f.invalid(transferField, "is not valid: %v", err)
		return nil
	}
	return &params
}
